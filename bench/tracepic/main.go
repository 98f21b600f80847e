// Tracepic draws a stretch of a trace that Penstock wrote, as SVG for the docs.
//
//	go run ./bench/tracepic -title 'Edges of 1080p frames' trace.json > docs/images/overlap.svg
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"html"
	"log"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"time"
)

// An event is one of the Trace Event Format. Its times are in microseconds.
type event struct {
	Ph, Name string
	Tid      int
	TS, Dur  float64
	Args     struct{ Name string }
}

type settings struct {
	title        string
	rows         *regexp.Regexp
	from, length time.Duration
}

func main() {
	log.SetFlags(0)
	s := settings{rows: regexp.MustCompile("")}
	flag.StringVar(&s.title, "title", "", "a heading")
	flag.TextVar(s.rows, "rows", s.rows, "draw only the rows whose names match this `regexp`")
	flag.DurationVar(&s.from, "from", 0, "where the stretch starts (default: the middle of the work)")
	flag.DurationVar(&s.length, "for", 0, "how long it is (default: twelve items)")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("give one trace file, after any flags")
	}
	trace, err := os.ReadFile(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	svg, err := render(trace, s)
	if err != nil {
		log.Fatalf("%s: %v", flag.Arg(0), err)
	}
	if _, err := os.Stdout.Write(svg); err != nil {
		log.Fatal(err)
	}
}

func render(trace []byte, s settings) ([]byte, error) {
	var file struct{ TraceEvents []event }
	if err := json.Unmarshal(trace, &file); err != nil {
		return nil, err
	}
	names, spans := map[int]string{}, []event{}
	for _, e := range file.TraceEvents {
		if e.Ph == "M" && e.Name == "thread_name" && s.rows.MatchString(e.Args.Name) {
			names[e.Tid] = e.Args.Name
		} else if e.Ph == "X" && names[e.Tid] != "" {
			spans = append(spans, e)
		}
	}
	if len(spans) == 0 {
		return nil, errors.New("no row has a span")
	}
	from, length := stretch(spans, s)
	rows := map[int][]event{}
	for _, e := range spans {
		if e.TS < from+length && e.TS+e.Dur > from {
			rows[e.Tid] = append(rows[e.Tid], e)
		}
	}
	if len(rows) == 0 {
		return nil, errors.New("nothing happens in that stretch")
	}
	p := picture{from: from, length: length, bottom: top + len(rows)*rowHeight}
	p.frame(s.title)
	for i, tid := range slices.Sorted(maps.Keys(rows)) {
		p.row(top+i*rowHeight, names[tid], rows[tid])
	}
	p.WriteString("</svg>\n")
	return p.Bytes(), nil
}

// stretch counts items by their kernels, if the trace has any.
func stretch(spans []event, s settings) (from, length float64) {
	if kernels := slices.DeleteFunc(slices.Clone(spans), func(e event) bool { return e.Name != "kernels" }); len(kernels) > 0 {
		spans = kernels
	}
	slices.SortFunc(spans, func(a, b event) int { return cmp.Compare(a.TS, b.TS) })
	first, last := spans[len(spans)/2], spans[min(len(spans)/2+11, len(spans)-1)]
	return cmp.Or(float64(s.from)/1e3, first.TS), cmp.Or(float64(s.length)/1e3, max(1, last.TS+last.Dur-first.TS))
}

const (
	width, left, right = 960, 250, 940
	top, rowHeight     = 44, 26
	otherColour        = "#8a96a6"
)

var colours = map[string]string{"copy in": "#1677d2", "kernels": "#e08a00", "copy back": "#17915a"}

type picture struct {
	bytes.Buffer
	from, length float64
	bottom       int
}

func (p *picture) x(t float64) float64 {
	return left + (right-left)*min(1, max(0, (t-p.from)/p.length))
}

func (p *picture) text(x float64, y int, attributes, text string) {
	fmt.Fprintf(p, `<text x="%.1f" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

// frame draws the heading, the key and the time axis.
func (p *picture) frame(title string) {
	fmt.Fprintf(p, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#1b2430">`+"\n", width, p.bottom+32)
	p.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	p.text(16, 26, `font-size="14" font-weight="bold"`, title)
	for i, name := range []string{"copy in", "kernels", "copy back", "CPU"} {
		p.text(float64(right-320+i*90), 26, fmt.Sprintf(`fill=%q`, cmp.Or(colours[name], otherColour)), "■ "+name)
	}
	step := math.Pow(10, math.Floor(math.Log10(p.length/2)))
	for _, factor := range []float64{2, 2.5} {
		if p.length/step > 9 {
			step *= factor
		}
	}
	for t := 0.0; t <= p.length; t += step {
		fmt.Fprintf(p, `<path d="M%.1f %dV%d" stroke="#dce1e8"/>`+"\n", p.x(p.from+t), top, p.bottom+4)
		p.text(p.x(p.from+t), p.bottom+18, `text-anchor="middle" fill="#5f6b7a"`, time.Duration(math.Round(t*1e3)).String())
	}
}

func (p *picture) row(y int, name string, spans []event) {
	if runes := []rune(name); len(runes) > 36 {
		name = "…" + string(runes[len(runes)-35:])
	}
	p.text(left-10, y+17, `text-anchor="end"`, name)
	for _, e := range spans {
		// A hairline keeps neighbours apart, and the shortest spans visible.
		fmt.Fprintf(p, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill=%q/>`+"\n",
			p.x(e.TS), y+3, max(0.5, p.x(e.TS+e.Dur)-p.x(e.TS)-0.5), rowHeight-6, cmp.Or(colours[e.Name], otherColour))
	}
}
