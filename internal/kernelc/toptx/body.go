package toptx

import (
	"fmt"
	"strings"

	"github.com/penstock-go/penstock/internal/kernelc/ir"
)

// A writer builds PTX text.
type writer struct {
	strings.Builder
	labels int
}

func (w *writer) line(format string, args ...any) { fmt.Fprintf(w, "\t"+format+";\n", args...) }
func (w *writer) label(name string)               { w.WriteString(name + ":\n") }

func (w *writer) newLabel() string {
	w.labels++
	return fmt.Sprintf("L%d", w.labels)
}

// A body writes one program's instructions. Several can stand in one kernel.
type body struct {
	*writer
	*ir.Program
	part       int // its position among those that were fused
	faultsFrom int // what the numbers of its failures come after

	// These are how instructions name the state spaces of the item and of the parameters, and where the latter lie.
	global, paramSpace, params string

	// previous has the registers with the pixel that the part before has made, if there is one.
	previous []string

	// near has the registers with the addresses of neighbouring lines, and the offsets of neighbouring columns.
	near map[string]string
}

var registerClasses = [...]struct{ letter, declared string }{
	ir.Bool: {"p", "pred"}, ir.I32: {"r", "b32"}, ir.I64: {"rd", "b64"}, ir.F32: {"f", "f32"}, ir.F64: {"fd", "f64"},
}

// newBody declares a program's registers.
func (w *writer) newBody(p *ir.Program, part, faultsFrom int) *body {
	for _, class := range registerClasses[ir.Bool:] {
		w.line(".reg .%s %%k%d%s<%d>", class.declared, part, class.letter, len(p.Code))
	}
	return &body{
		writer: w, Program: p, part: part, faultsFrom: faultsFrom,
		global: ".global", paramSpace: ".param", params: fmt.Sprintf("params%d", part), near: map[string]string{},
	}
}

func (b *body) reg(v ir.Value) string {
	return fmt.Sprintf("%%k%d%s%d", b.part, registerClasses[b.Code[v].Type].letter, v)
}

// suffix returns how an instruction names a type. For an integer, the letter says how it is read: s, u or b.
func suffix(t ir.Type, letter string) string {
	switch {
	case t == ir.Bool:
		return "pred"
	case t.IsFloat():
		letter = "f"
	}
	if t.IsWide() {
		return letter + "64"
	}
	return letter + "32"
}

func immediate(t ir.Type, bits uint64) string {
	switch t {
	case ir.Bool:
		return fmt.Sprint(bits & 1)
	case ir.F32:
		return fmt.Sprintf("0f%08X", bits)
	case ir.F64:
		return fmt.Sprintf("0d%016X", bits)
	case ir.I32:
		return fmt.Sprint(int32(bits))
	default:
		return fmt.Sprintf("0x%XU", bits)
	}
}

func (b *body) move(v ir.Value, from string) {
	b.line("mov.%s %s, %s", suffix(b.Code[v].Type, "b"), b.reg(v), from)
}

// compute writes the instructions. If the element fails, they report that and go to DONE.
func (b *body) compute() {
	if b.Has(ir.Loop) { // Once an item has failed, its other elements need not wait for their own loops to fail.
		b.line("ld.volatile%s.u32 %%t, [%%fault]", b.global)
		b.line("setp.ne.u32 %%q, %%t, 0")
		b.line("@%%q bra DONE")
	}
	for v, in := range b.Code {
		if in.Op == ir.Const {
			b.move(ir.Value(v), immediate(in.Type, in.Imm))
		} else if in.Op == ir.Near && b.previous == nil {
			b.findNeighbour(in)
		}
	}
	escapes := b.Escapes()
	var open []string
	for i, in := range b.Code {
		switch v := ir.Value(i); in.Op {
		case ir.Nop, ir.Const:
		case ir.If, ir.Loop:
			for _, escaping := range escapes[v] {
				b.move(escaping, b.ifSkipped(escaping, in))
			}
			label := b.newLabel()
			if open = append(open, label); in.Op == ir.Loop {
				b.label(label + "_AGAIN")
			}
			b.line("@!%s bra %s", b.reg(in.A), label)
		case ir.EndIf, ir.EndLoop:
			label := open[len(open)-1]
			if open = open[:len(open)-1]; in.Op == ir.EndLoop {
				b.line("bra %s_AGAIN", label)
			}
			b.label(label)
		default:
			b.instruction(v, in)
		}
	}
	if b.Fault != 0 {
		b.line("setp.ne.u32 %%q, %s, 0", b.reg(b.Fault))
		b.line("add.u32 %%t, %s, %d", b.reg(b.Fault), b.faultsFrom)
		b.failIfQ()
	}
}

// ifSkipped returns the 0 that a value has where the If around it is skipped. For a Bool that is the If's own
// condition, because a constant there can crash the assemblers of CUDA 12.1 and 12.2 for sm_90.
func (b *body) ifSkipped(v ir.Value, guard ir.Instr) string {
	if b.Code[v].Type == ir.Bool {
		return b.reg(guard.A)
	}
	return immediate(b.Code[v].Type, 0)
}

// failIfQ reports the failure whose number is in %t, if %q is true.
func (b *body) failIfQ() {
	b.line("@%%q red%s.max.u32 [%%fault], %%t", b.global)
	b.line("@%%q bra DONE")
}

// A form is the name of an op's instruction for integers, with the letter of its type, and that for floats. A rounding
// modifier keeps the assembler from fusing a product with a sum.
type form struct{ integer, letter, float string }

var forms = map[ir.Op]form{
	ir.Copy: {"mov", "b", "mov"}, ir.Var: {"mov", "b", "mov"},
	ir.Add: {"add", "s", "add.rn"}, ir.Sub: {"sub", "s", "sub.rn"}, ir.Mul: {"mul.lo", "s", "mul.rn"},
	ir.Div: {float: "div.rn"}, ir.DivU: {"div", "u", ""}, ir.RemU: {"rem", "u", ""},
	ir.And: {"and", "b", ""}, ir.Or: {"or", "b", ""}, ir.Xor: {"xor", "b", ""},
	ir.Shl: {"shl", "b", ""}, ir.Shr: {"shr", "s", ""}, ir.ShrU: {"shr", "u", ""},
	ir.Min: {"min", "s", "min"}, ir.Max: {"max", "s", "max"}, ir.MinU: {"min", "u", ""}, ir.MaxU: {"max", "u", ""},
	ir.Eq: {"setp.eq", "s", "setp.eq"}, ir.Ne: {"setp.ne", "s", "setp.neu"},
	ir.Lt: {"setp.lt", "s", "setp.lt"}, ir.Le: {"setp.le", "s", "setp.le"}, ir.LtU: {"setp.lt", "u", ""}, ir.LeU: {"setp.le", "u", ""},
	ir.Neg: {float: "neg"}, ir.Abs: {"abs", "s", "abs"}, ir.Sqrt: {float: "sqrt.rn"},
}

var roundings = map[ir.Op]string{ir.Floor: "rmi", ir.Ceil: "rpi", ir.Trunc: "rzi", ir.RoundEven: "rni"}

var positions = map[ir.Op]string{ir.X: "%x", ir.Y: "%y", ir.Width: "%width", ir.Height: "%height"}

func (b *body) instruction(v ir.Value, in ir.Instr) {
	d, t := b.reg(v), b.Code[in.A].Type
	switch in.Op {
	case ir.Set:
		b.move(in.A, b.reg(in.B))
	case ir.Select:
		b.line("selp.%s %s, %s, %s, %s", suffix(in.Type, "b"), d, b.reg(in.B), b.reg(in.C), b.reg(in.A))
	case ir.Floor, ir.Ceil, ir.Trunc, ir.RoundEven:
		b.line("cvt.%s.%v.%v %s, %s", roundings[in.Op], t, t, d, b.reg(in.A))
	case ir.Bits:
		b.line("mov.b%s %s, %s", t.String()[1:], d, b.reg(in.A))
	case ir.Convert, ir.ConvertU:
		b.convert(v, in)
	case ir.Shl, ir.Shr, ir.ShrU:
		b.shift(v, in)
	case ir.X, ir.Y, ir.Width, ir.Height:
		b.move(v, positions[in.Op])
	case ir.Load:
		b.load(v, in)
	case ir.Near, ir.Column, ir.Line, ir.Pixel:
		b.pixel(v, in)
	default:
		args := []string{b.reg(in.A)}
		if in.B != 0 {
			args = append(args, b.reg(in.B))
		}
		b.arithmetic(in.Op, t, d, args...)
	}
}

// arithmetic writes an op that has a form. d may be one of its arguments.
func (w *writer) arithmetic(op ir.Op, t ir.Type, d string, args ...string) {
	name, list := forms[op].integer, strings.Join(args, ", ")
	if t.IsFloat() {
		name = forms[op].float
	}
	prefersNumbers := t.IsFloat() && (op == ir.Min || op == ir.Max) // PTX's do, and Go's give NaN.
	if prefersNumbers {
		w.line("setp.nan.%v %%q, %s", t, list)
	}
	w.line("%s.%s %s, %s", name, suffix(t, forms[op].letter), d, list)
	if prefersNumbers {
		w.line("selp.%v %s, %s, %s, %%q", t, d, map[ir.Type]string{ir.F32: "0f7FC00000", ir.F64: "0d7FF8000000000000"}[t], d)
	}
}

// shift never gives the instruction a count of the width or more. PTX defines such a shift as Go does, but the assembler
// of CUDA 13.0 can drop it when it follows a product.
func (b *body) shift(v ir.Value, in ir.Instr) {
	most := uint32(31)
	if in.Type.IsWide() {
		most = 63
	}
	d, value, count := b.reg(v), b.reg(in.A), b.reg(in.B)
	if known := b.Code[in.B]; known.Op == ir.Const && uint32(known.Imm) <= most {
		b.arithmetic(in.Op, in.Type, d, value, count)
		return
	}
	b.line("min.u32 %%t, %s, %d", count, most)
	b.arithmetic(in.Op, in.Type, d, value, "%t")
	if in.Op != ir.Shr { // A signed number has only its sign left already.
		b.line("setp.gt.u32 %%q, %s, %d", count, most)
		b.line("selp.%s %s, 0, %[2]s, %%q", suffix(in.Type, "b"), d)
	}
}

func (b *body) convert(v ir.Value, in ir.Instr) {
	from, letter, rounding := b.Code[in.A].Type, "s", ""
	if in.Op == ir.ConvertU {
		letter = "u"
	}
	toInteger := from.IsFloat() && !in.Type.IsFloat()
	switch {
	case toInteger:
		rounding = ".rzi"
	case in.Type.IsFloat() && from != ir.F32:
		rounding = ".rn"
	}
	b.line("cvt%s.%s.%s %s, %s", rounding, suffix(in.Type, letter), suffix(from, letter), b.reg(v), b.reg(in.A))
	if toInteger && (from.IsWide() || in.Type.IsWide()) { // These turn NaN into the highest bit, and not into 0.
		b.line("setp.nan.%v %%q, %s, %[2]s", from, b.reg(in.A))
		b.line("selp.%s %s, 0, %[2]s, %%q", suffix(in.Type, "b"), b.reg(v))
	}
}
