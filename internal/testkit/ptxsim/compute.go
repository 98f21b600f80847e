package ptxsim

import (
	"math"
	"math/big"
)

// extend reads the low bits of a register as this type, and extends them to 64.
func (t scalarType) extend(bits uint64) uint64 {
	unused := 64 - t.bits
	if t.class == 's' {
		return uint64(int64(bits<<unused) >> unused)
	}
	return bits << unused >> unused
}

func (t scalarType) float(bits uint64) float64 {
	if t.bits == 32 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// fromFloat rounds to this type. A float64 has enough bits that rounding a float32's sum, product, quotient or root
// twice does no harm. A GPU's NaN differs from a CPU's, and so does this one.
func (t scalarType) fromFloat(f float64) uint64 {
	switch {
	case math.IsNaN(f):
		return 1<<(t.bits-1) - 1
	case t.bits == 32:
		return uint64(math.Float32bits(float32(f)))
	}
	return math.Float64bits(f)
}

func (t scalarType) less(a, b uint64) bool {
	if t.class == 's' {
		return int64(t.extend(a)) < int64(t.extend(b))
	}
	return t.extend(a) < t.extend(b)
}

// compute returns the result of an instruction that only reads registers.
func (in *instruction) compute(a, b, c, d uint64) uint64 {
	t := in.types[0]
	switch {
	case in.name == "mov" || in.name == "cvta": // All spaces share one range of addresses here.
		return t.extend(a)
	case in.name == "selp" && c&1 != 0:
		return t.extend(a)
	case in.name == "selp":
		return t.extend(b)
	case in.name == "setp" && in.compare(a, b):
		return 1
	case in.name == "setp":
		return 0
	case in.name == "cvt":
		return in.convert(a)
	case t.class == 'f':
		return t.fromFloat(in.onFloats(t.float(a), t.float(b)))
	case in.name == "bfi" || in.name == "prmt" || in.name == "dp2a":
		return t.extend(in.onParts(a, b, c, d))
	case in.has("wide"):
		return t.extend(a)*t.extend(b) + c
	}
	return t.extend(in.onIntegers(t.extend(a), b, c))
}

// onParts has the instructions on bits and bytes that only nvcc writes.
func (in *instruction) onParts(a, b, c, d uint64) (result uint64) {
	switch {
	case in.name == "bfi":
		field := (uint64(1)<<uint8(d) - 1) << uint8(c)
		return b&^field | a<<uint8(c)&field
	case in.name == "dp2a" && in.has("lo") && in.types[0].class == 'u' && in.types[1].class == 'u':
		return a&0xffff*(b&0xff) + a>>16&0xffff*(b>>8&0xff) + c
	case in.name == "prmt" && len(in.modifiers) == 0 && c&0x8888 == 0:
		for i := range 4 {
			result |= (b<<32 | a&math.MaxUint32) >> (8 * (c >> (4 * i) & 7)) & 0xff << (8 * i)
		}
		return result
	}
	panic(in.unknown())
}

func (in *instruction) onIntegers(a, b, c uint64) uint64 {
	t := in.types[0]
	count := uint32(b)
	b = t.extend(b)
	switch name := in.name; {
	case name == "add":
		return a + b
	case name == "sub":
		return a - b
	case (name == "mul" || name == "mad") && in.has("lo"):
		return a*b + c
	case (name == "div" || name == "rem") && (b == 0 || t.less(a, 0) || t.less(b, 0)):
		panic("the result depends on the machine: " + in.text)
	case name == "div":
		return a / b
	case name == "rem":
		return a % b
	case name == "abs":
		return uint64(max(int64(a), -int64(a)))
	case (name == "min" || name == "max") && t.less(a, b) == (name == "min"):
		return a
	case name == "min" || name == "max":
		return b
	case name == "and":
		return a & b
	case name == "or":
		return a | b
	case name == "xor":
		return a ^ b
	case name == "not":
		return ^a
	case (name == "shl" || name == "shr") && count >= uint32(t.bits):
		panic("a shift by the width or more, which the assembler of CUDA 13.0 can get wrong")
	case name == "shl":
		return a << count
	case name == "shr" && t.class == 's':
		return uint64(int64(a) >> count)
	case name == "shr":
		return a >> count
	}
	panic(in.unknown())
}

func (in *instruction) onFloats(a, b float64) float64 {
	rounds := len(in.modifiers) == 1 && in.has("rn")
	switch name := in.name; {
	case name == "add" && rounds:
		return a + b
	case name == "sub" && rounds:
		return a - b
	case name == "mul" && rounds:
		return a * b
	case name == "div" && rounds:
		return a / b
	case name == "sqrt" && rounds:
		return math.Sqrt(a)
	case len(in.modifiers) > 0:
	case name == "neg":
		return -a
	case name == "abs":
		return math.Abs(a)
	case (name == "min" || name == "max") && math.IsNaN(a):
		return b
	case (name == "min" || name == "max") && math.IsNaN(b):
		return a
	case name == "min": // -0 is less than 0.
		return math.Min(a, b)
	case name == "max":
		return math.Max(a, b)
	}
	panic(in.unknown())
}

func (in *instruction) compare(a, b uint64) bool {
	t := in.types[0]
	less, greater, unordered := t.less(a, b), t.less(b, a), false
	if t.class == 'f' {
		x, y := t.float(a), t.float(b)
		less, greater, unordered = x < y, x > y, math.IsNaN(x) || math.IsNaN(y)
	}
	switch in.modifiers[0] {
	case "eq":
		return !less && !greater && !unordered
	case "ne":
		return less || greater
	case "neu":
		return less || greater || unordered
	case "lt":
		return less
	case "le":
		return !greater && !unordered
	case "gt":
		return greater
	case "ge":
		return !less && !unordered
	case "nan":
		return unordered
	}
	panic(in.unknown())
}

var toWhole = map[string]func(float64) float64{"rni": math.RoundToEven, "rzi": math.Trunc, "rmi": math.Floor, "rpi": math.Ceil}

func (in *instruction) convert(a uint64) uint64 {
	to, from, rounding := in.types[0], in.types[1], ""
	if len(in.modifiers) > 0 {
		rounding = in.modifiers[0]
	}
	switch whole := toWhole[rounding]; {
	case from.class != 'f' && to.class != 'f' && rounding == "":
		return to.extend(from.extend(a))
	case from.class != 'f' && rounding == "rn":
		exact := new(big.Float).SetUint64(from.extend(a))
		if from.class == 's' {
			exact.SetInt64(int64(from.extend(a)))
		}
		if f, _ := exact.Float32(); to.bits == 32 {
			return to.fromFloat(float64(f))
		}
		f, _ := exact.Float64()
		return to.fromFloat(f)
	case from.class != 'f':
	case to.class != 'f' && whole != nil:
		return to.saturate(whole(from.float(a)), from)
	case to == from && whole != nil:
		return to.fromFloat(whole(from.float(a)))
	case to.class == 'f' && (rounding == "rn") == (to.bits < from.bits):
		return to.fromFloat(from.float(a))
	}
	panic(in.unknown())
}

// saturate converts a whole number to this integer type.
func (t scalarType) saturate(f float64, from scalarType) uint64 {
	highest := uint64(1) << (t.bits - 1)
	least, greatest, limit := uint64(0), 2*highest-1, 2*float64(highest)
	if t.class == 's' {
		least, greatest, limit = -highest, highest-1, float64(highest)
	}
	switch {
	case math.IsNaN(f) && (from.bits == 64 || t.bits == 64):
		return highest
	case math.IsNaN(f):
		return 0
	case f >= limit:
		return greatest
	case f <= float64(int64(least)):
		return least
	case f < 0:
		return uint64(int64(f))
	}
	return uint64(f)
}
