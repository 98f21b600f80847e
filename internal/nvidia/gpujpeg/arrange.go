package gpujpeg

import (
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
)

// A turn says whether the upright picture's rows are stored as columns, and whether the stored x and y run
// backwards.
type turn struct{ transpose, flipX, flipY int32 }

// turns has the turn of each EXIF orientation.
var turns = [9]turn{2: {0, 1, 0}, 3: {0, 1, 1}, 4: {0, 0, 1}, 5: {1, 0, 0}, 6: {1, 0, 1}, 7: {1, 1, 1}, 8: {1, 1, 0}}

// move mirrors the struct of decode.cu.
type move struct {
	dst, src                    cuda.Ptr
	width, height, step, stride int32
	srcWidth, srcHeight         int32
	pitch, shiftX, shiftY       int32
	turn
}

// direct reports whether the picture's planes, as they are stored, are those of its frame.
func (p *picture) direct() bool {
	return p.orientation == 1 && p.shiftX == p.shiftY
}

// stored describes the planes that nvJPEG writes as if each were as large as luma, which suits any sampling.
func (p *picture) stored() frame.Layout {
	return frame.Layout{Format: frame.I444, Width: p.width, Height: p.height, Stride: roundUp(p.width, 256)}
}

// scratchBytes is the room that the picture needs besides its frame.
func (p *picture) scratchBytes() int {
	if p.direct() && !p.gray() { // nvJPEG is asked for YUV, and is not trusted to leave out the chroma of gray
		return 0
	}
	return roundUp(p.stored().Size(), 256)
}

// target returns where nvJPEG puts the picture.
func (p *picture) target() image {
	img, own := imageAt(p.scratch, p.stored()), imageAt(p.pix, p.layout)
	if p.direct() {
		n := p.layout.Format.Planes()
		copy(img.planes[:n], own.planes[:])
		copy(img.pitches[:n], own.pitches[:])
	}
	return img
}

// moveOf returns what takes one component from the scratch memory to the frame.
func (p *picture) moveOf(component int) move {
	l, from := p.layout, p.stored().Plane(component)
	m := move{
		src: p.scratch.Add(from.Offset), pitch: int32(from.Stride), turn: turns[p.orientation],
		srcWidth: int32(p.width), srcHeight: int32(p.height), step: 1,
	}
	if component > 0 && l.Format == frame.I444 {
		m.shiftX, m.shiftY = int32(p.shiftX), int32(p.shiftY)
	} else if component > 0 {
		m.srcWidth, m.srcHeight = int32(ceilDiv(p.width, 1<<p.shiftX)), int32(ceilDiv(p.height, 1<<p.shiftY))
	}
	var to frame.Plane
	if l.Format == frame.YUYV {
		to = l.Plane(0)
		to.Offset, m.step = [3]int{0, 1, 3}[component], [3]int32{2, 4, 4}[component]
	} else {
		to = l.Plane(component)
	}
	m.dst, m.width, m.height, m.stride = p.pix.Add(to.Offset), int32(to.RowBytes)/m.step, int32(to.Rows), int32(to.Stride)
	return m
}

// arrange enqueues what makes a frame of a picture that is not direct.
func (d *decoding) arrange(p *picture) error {
	for component := range len(p.components) / 3 {
		m := p.moveOf(component)
		shape := cuda.Cover(cuda.Dim{X: int(m.width), Y: int(m.height)}, cuda.Dim{X: 32, Y: 8})
		if err := d.stream.Launch(d.arrangePlane, shape, cuda.Value(d.args.Reset(), m)); err != nil {
			return err
		}
	}
	return nil
}
