// Package ptx reads what Penstock needs to know from PTX text: the kernels' signatures and the
// driver that the text needs.
package ptx

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Kind is as much of a parameter's type as PTX keeps. Pointers are 8-byte integers.
type Kind uint8

// The kinds of parameter.
const (
	Bits Kind = iota // untyped: a struct, or a scalar of a compiler that does not say
	Integer
	Float
)

// Param is one parameter of a kernel.
type Param struct {
	Kind Kind
	Size int
}

func (p Param) String() string {
	switch {
	case p.Kind == Float:
		return fmt.Sprintf("float%d", p.Size*8)
	case p.Kind == Integer && p.Size == 8:
		return "pointer or int64"
	case p.Kind == Integer:
		return fmt.Sprintf("int%d", p.Size*8)
	}
	return fmt.Sprintf("%d bytes", p.Size)
}

// Accepts reports whether arg may be passed for p.
func (p Param) Accepts(arg Param) bool {
	return p.Size == arg.Size && (p.Kind == arg.Kind || p.Kind == Bits || arg.Kind == Bits)
}

// Each pattern starts with literal text, which lets the matcher skip to it: a module has megabytes.
var (
	entryRE   = regexp.MustCompile(`\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?`)
	funcRE    = regexp.MustCompile(`\.func\s+(?:\([^)]*\)\s*)?([\w$%]+)[^;{]*\{`)
	paramRE   = regexp.MustCompile(`\.([busf])(8|16|32|64|128)\b[^\[]*(?:\[\s*(\d+)\s*\])?`)
	targetRE  = regexp.MustCompile(`\.target\s+sm_(\d+)`)
	versionRE = regexp.MustCompile(`\.version\s+(\d+\.\d+)`)
)

func withoutComments(text string) string {
	var code strings.Builder
	code.Grow(len(text))
	for {
		before, after, found := strings.Cut(text, "/")
		code.WriteString(before)
		switch {
		case !found:
			return code.String()
		case strings.HasPrefix(after, "/"):
			_, text, _ = strings.Cut(after, "\n")
		case strings.HasPrefix(after, "*"):
			_, text, _ = strings.Cut(after[1:], "*/")
		default:
			text = after
		}
		code.WriteByte('\n')
	}
}

// Kernels returns the parameters of each kernel in text, by the kernel's name.
func Kernels(text string) (map[string][]Param, error) {
	kernels := map[string][]Param{}
	for _, entry := range entryRE.FindAllStringSubmatch(withoutComments(text), -1) {
		params := []Param{}
		for decl := range strings.SplitSeq(entry[2], ",") {
			if strings.TrimSpace(decl) == "" {
				continue
			}
			p, ok := parseParam(decl)
			if !ok {
				return nil, fmt.Errorf("kernel %q: cannot read the parameter %q", entry[1], strings.TrimSpace(decl))
			}
			params = append(params, p)
		}
		kernels[entry[1]] = params
	}
	return kernels, nil
}

func parseParam(decl string) (Param, bool) {
	m := paramRE.FindStringSubmatch(decl)
	if m == nil {
		return Param{}, false
	}
	bits, _ := strconv.Atoi(m[2]) // the pattern admits numbers only
	if m[3] != "" {
		n, err := strconv.Atoi(m[3])
		return Param{Bits, n * bits / 8}, err == nil
	}
	return Param{map[string]Kind{"b": Bits, "u": Integer, "s": Integer, "f": Float}[m[1]], bits / 8}, true
}

// Target returns the lowest compute capability that text runs on, such as 70 for 7.0, or 0.
func Target(text string) (capability int) {
	if m := targetRE.FindStringSubmatch(text); m != nil {
		capability, _ = strconv.Atoi(m[1]) // digits
	}
	return capability
}

// Version returns the ISA version that text declares, such as "8.1", or "".
func Version(text string) string {
	if m := versionRE.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

// The first Linux driver that reads each ISA version.
var drivers = map[string]int{
	"7.0": 450, "7.1": 455, "7.2": 460, "7.3": 465, "7.4": 470, "7.5": 495, "7.6": 510, "7.7": 515, "7.8": 520,
	"8.0": 525, "8.1": 530, "8.2": 535, "8.3": 545, "8.4": 550, "8.5": 555, "8.6": 565, "8.7": 570, "8.8": 575,
	"9.0": 580, "9.1": 590,
}

// Driver returns the first driver release that reads an ISA version, or 0 if that is not known.
func Driver(version string) int { return drivers[version] }

// bodies returns the text of each definition that head matches, by name. Compilers close one at the start of a line.
func bodies(text string, head *regexp.Regexp) map[string]string {
	found := map[string]string{}
	for _, m := range head.FindAllStringSubmatchIndex(text, -1) {
		body, _, _ := strings.Cut(text[m[0]:], "\n}")
		found[text[m[2]:m[3]]] = body + "\n}"
	}
	return found
}

// Code returns the text of a kernel, followed by that of every function that it may call.
func Code(text, kernel string) string {
	code, funcs := bodies(text, entryRE)[kernel], bodies(text, funcRE)
	for more := true; more; {
		more = false
		for name, body := range funcs {
			if strings.Contains(code, name) {
				code, more = code+"\n"+body, true
				delete(funcs, name)
			}
		}
	}
	return code
}
