package pixel

import (
	"math"
	"slices"
)

// Filter is how a resize weighs the samples around a point.
type Filter uint8

// The filters.
const (
	Auto Filter = iota
	Nearest
	Linear
	Cubic
	Area
)

// An Axis gives each sample of a row or column of the result as a weighted sum of Taps neighbouring
// samples of the source. The weights of each sum add up to exactly 1<<Shift, so a constant stays constant.
type Axis struct {
	Taps, Shift int
	Start       []int32 // the first source sample of each sum
	Weights     []int16 // Pitch for each sum
}

// Pitch is Taps rounded up to even, because vector code takes weights in pairs.
func (a *Axis) Pitch() int { return a.Taps + a.Taps%2 }

// At returns the weights of sum i, with a zero after an odd number.
func (a *Axis) At(i int) []int16 { return a.Weights[i*a.Pitch():][:a.Pitch()] }

// Span is the part of a row or column that is resized, in pixels.
type Span struct{ Start, Len int }

// ResizeAxis returns the axis that takes src to size pixels, for a plane with one sample to sub pixels.
func ResizeAxis(size int, src Span, sub int, filter Filter) Axis {
	if filter == Auto {
		filter = Linear
		if size < src.Len {
			filter = Area
		}
	}
	first, last := src.Start/sub, (src.Start+src.Len-1)/sub
	starts, sums := make([]int, (size+sub-1)/sub), make([][]float64, (size+sub-1)/sub)
	for i := range sums {
		// Sample i covers from/unit to to/unit. Integers keep the choice of samples exact.
		unit := int64(size * sub)
		from := int64(src.Start)*int64(size) + int64(i*sub)*int64(src.Len)
		start, weights := filter.weights(from, from+int64(sub*src.Len), unit)
		starts[i] = min(max(start, first), last)
		sums[i] = make([]float64, min(max(start+len(weights)-1, first), last)-starts[i]+1)
		for k, w := range weights {
			sums[i][min(max(start+k, first), last)-starts[i]] += w
		}
	}
	return newAxis(starts, sums, last+1)
}

func (f Filter) weights(from, to, unit int64) (start int, weights []float64) {
	// The centre, counted from the centre of sample -1 so that it is positive.
	centre := from + to + unit
	left, t := int(centre/(2*unit))-1, float64(centre%(2*unit))/float64(2*unit)
	switch f {
	case Nearest:
		return int((from + to) / (2 * unit)), []float64{1}
	case Linear:
		return left, []float64{1 - t, t}
	case Cubic:
		return left - 1, []float64{keys(1 + t), keys(t), keys(1 - t), keys(2 - t)}
	default:
		for at := from / unit * unit; at < to; at += unit {
			weights = append(weights, float64(min(at+unit, to)-max(at, from))/float64(to-from))
		}
		return int(from / unit), weights
	}
}

// keys is the cubic convolution kernel, with OpenCV's a.
func keys(d float64) float64 {
	const a = -0.75
	if d <= 1 {
		return ((a+2)*d-(a+3))*d*d + 1
	}
	return a * (((d-5)*d+8)*d - 4)
}

// FilterAxis returns the axis that applies an odd number of weights around each of size samples, with
// borders that reflect.
func FilterAxis(size int, weights []int16, shift int) Axis {
	a := Axis{Taps: min(len(weights), size), Shift: shift, Start: make([]int32, size)}
	a.Weights = make([]int16, size*a.Pitch())
	radius := len(weights) / 2
	for i := range size {
		start := min(max(i-radius, 0), size-a.Taps)
		a.Start[i] = int32(start)
		for k, w := range weights {
			a.At(i)[Reflect(i+k-radius, size)-start] += w
		}
	}
	return a
}

func newAxis(starts []int, sums [][]float64, size int) Axis {
	a := Axis{Shift: 14, Start: make([]int32, len(sums))}
	largest := 0.0
	for _, sum := range sums {
		a.Taps, largest = max(a.Taps, len(sum)), max(largest, slices.Max(sum))
	}
	// Long sums have small weights, whose rounding would add up.
	for a.Taps > 64 && a.Shift < 22 && math.Ldexp(largest, a.Shift) < 1<<13 {
		a.Shift++
	}
	a.Weights = make([]int16, len(sums)*a.Pitch())
	for i, sum := range sums {
		start := min(starts[i], size-a.Taps)
		a.Start[i] = int32(start)
		Quantize(a.At(i)[starts[i]-start:], sum, a.Shift)
	}
	return a
}

// Quantize scales weights to integers that add up to exactly 1<<shift. It rounds their running sum, so that
// errors do not add up.
func Quantize(dst []int16, weights []float64, shift int) {
	total := 0.0
	for _, w := range weights {
		total += w
	}
	sum, given := 0.0, 0
	for k, w := range weights {
		sum += w
		due := int(math.Round(math.Ldexp(sum/total, shift)))
		dst[k], given = int16(due-given), due
	}
}
