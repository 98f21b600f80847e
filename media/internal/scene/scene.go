// Package scene draws the pattern source's picture: a town in the evening that stands still, and a car, a
// balloon and a ball that move through it. All arithmetic is in integers, so every machine draws the same.
package scene

import (
	"time"

	"github.com/penstock-go/penstock/frame"
)

type colour [3]byte

// The scene is laid out on a grid of this size and stretched over the frame.
const (
	gridW, gridH = 1600, 900
	ground       = 690
)

// Scene draws frames of one size.
type Scene struct{ backdrop canvas }

// New draws what stands still, once.
func New(width, height int) *Scene {
	l := frame.Layout{Format: frame.RGB, Width: width, Height: height}.Packed()
	c := canvas{&frame.Frame{Layout: l, Pix: make([]byte, l.Size())}}
	for y := range height {
		c.span(y, 0, width, mix(colour{52, 96, 176}, colour{255, 200, 146}, min(255, y*255*gridH/(ground*height))))
	}
	c.disc(1290, 230, 95, colour{255, 244, 205})
	for i, x := range []int{200, 760, 1400} {
		c.disc(x, ground+190+40*i, 420, colour{byte(70 - 12*i), byte(130 - 10*i), 104})
	}
	for i, h := range []int{250, 380, 200, 450, 300, 170, 330, 230} {
		c.house(70+i*190, h, i)
	}
	c.box(0, ground, gridW, 24, colour{176, 170, 164})
	c.box(0, ground+24, gridW, gridH-ground-24, colour{46, 48, 58})
	for x := 30; x < gridW; x += 200 {
		c.box(x, 850, 110, 12, colour{240, 232, 200})
	}
	return &Scene{c}
}

// At returns a pooled RGB frame of the scene at a time.
func (s *Scene) At(t time.Duration) *frame.Frame {
	c := canvas{frame.New(s.backdrop.Layout)}
	copy(c.Pix, s.backdrop.Pix)
	ms := int(t.Milliseconds() % (24 * 3600 * 1000))

	x, y := 200+swing(ms+3000, 16000, 1200), 110+arch(ms, 5000, 70)
	c.box(x-2, y, 4, 110, colour{60, 44, 40})
	c.box(x-18, y+100, 36, 28, colour{120, 76, 44})
	c.disc(x, y, 66, colour{232, 72, 96})
	c.disc(x, y, 34, colour{255, 236, 220})

	c.disc(1450-swing(ms, 9000, 1300), ground-36-arch(ms, 1200, 260), 36, colour{90, 226, 210})

	x = (ms*2/5+520)%(gridW+320) - 320
	c.box(x+60, 704, 170, 52, colour{250, 186, 40})
	c.box(x+76, 714, 62, 36, colour{190, 228, 250})
	c.box(x+150, 714, 64, 36, colour{190, 228, 250})
	c.box(x, 754, 310, 56, colour{250, 186, 40})
	for _, wheel := range []int{x + 66, x + 244} {
		c.disc(wheel, 808, 30, colour{12, 12, 16})
		c.disc(wheel, 808, 13, colour{210, 210, 216})
	}
	return c.Frame
}

// swing goes evenly from 0 to size and back in each period.
func swing(t, period, size int) int { return 2 * size * min(t%period, period-t%period) / period }

// arch goes from 0 to size and back along a parabola in each period.
func arch(t, period, size int) int {
	t %= period
	return 4 * size * t / period * (period - t) / period
}

func mix(a, b colour, share int) (c colour) {
	for i := range c {
		c[i] = byte((int(a[i])*(255-share) + int(b[i])*share) / 255)
	}
	return c
}

// canvas paints in the grid's coordinates.
type canvas struct{ *frame.Frame }

func (c canvas) house(x, height, n int) {
	c.box(x, ground-height, 140, height, mix(colour{44, 46, 84}, colour{150, 84, 92}, n*97%256))
	for i := range 3 * (height/56 - 1) {
		light := colour{255, 224, 130}
		if (i*7+n*3)%5 < 2 {
			light = colour{26, 28, 50}
		}
		c.box(x+16+i%3*42, ground-height+24+i/3*56, 24, 32, light)
	}
}

func (c canvas) box(x, y, w, h int, fill colour) {
	for row := y * c.Height / gridH; row < (y+h)*c.Height/gridH; row++ {
		c.span(row, x*c.Width/gridW, (x+w)*c.Width/gridW, fill)
	}
}

// disc stays round whatever the shape of the frame.
func (c canvas) disc(x, y, radius int, fill colour) {
	x, y, radius = x*c.Width/gridW, y*c.Height/gridH, min(radius*c.Height/gridH, radius*c.Width/gridW)
	for dy, half := 0, radius; dy <= radius; dy++ {
		for half*half+dy*dy > radius*radius+radius {
			half--
		}
		c.span(y-dy, x-half, x+half+1, fill)
		c.span(y+dy, x-half, x+half+1, fill)
	}
}

// span paints part of a row, in pixels.
func (c canvas) span(y, from, to int, fill colour) {
	from, to = max(from, 0), min(to, c.Width)
	if y < 0 || y >= c.Height || from >= to {
		return
	}
	row := c.Row(0, y)[3*from : 3*to]
	for n := copy(row, fill[:]); n < len(row); {
		n += copy(row[n:], row[:n])
	}
}
