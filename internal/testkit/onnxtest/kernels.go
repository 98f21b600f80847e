package onnxtest

import (
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/model/boxes"
	"github.com/penstock-go/penstock/internal/model/input"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/hostcuda"
)

// modelFolder is where the source of the kernels lies.
// serveKernels has the fake run the kernels' own source. Each device address is turned into the host's, which also
// checks that all of the memory that the kernel may touch is there.
func serveKernels(t testing.TB, fake *fakecuda.Driver) {
	t.Helper()
	in := func(file string) string { return hostcuda.Source(t, "internal/model/"+file) }
	kernels := hostcuda.Compile(t, in("boxes/boxes.cu"), in("input/input.cu"), in("nan.cu"))
	for name, translate := range map[string]func(*launch){
		"make_input": translateInput, "decode_boxes": translateDecode, "suppress_boxes": translateSuppress, "find_nan": translateNaN,
	} {
		fake.Serve(name, func(from *fakecuda.Launch) {
			l := &launch{Launch: from}
			defer l.pins.Unpin()
			translate(l)
			kernels.Run(from)
		})
	}
}

type launch struct {
	*fakecuda.Launch
	pins runtime.Pinner
}

func (l *launch) address(memory []byte) cuda.Ptr {
	l.pins.Pin(&memory[0])
	return cuda.Ptr(uintptr(unsafe.Pointer(&memory[0])))
}

func (l *launch) host(p cuda.Ptr, size int) cuda.Ptr { return l.address(l.Bytes(p, size)) }

func setArg[T any](l *launch, i int, v T) { l.Args[i] = gpustage.Bytes([]T{v}) }

// translate replaces a pointer argument.
func (l *launch) translate(i, size int) { setArg(l, i, l.host(l.Ptr(i), size)) }

func translateInput(l *launch) {
	f := fakecuda.Arg[input.KernelFormat](l.Launch, 3)
	pictures := slices.Clone(fakecuda.Slice[input.Picture](l.Launch, l.Ptr(1), l.Grid.Z))
	for i := range pictures {
		p := &pictures[i]
		x, y := p.FromX.Start+p.FromX.Length-1, p.FromY.Start+p.FromY.Length-1
		for _, c := range []*input.Channel{&p.Channels[0], &p.Channels[1], &p.Channels[2], &p.Alpha} {
			if c.Pix != 0 {
				c.Pix = l.host(c.Pix, int(y>>c.Shift*c.Stride+x>>c.Shift*c.Step+1))
			}
		}
	}
	l.translate(0, len(pictures)*int(f.Width*f.Height*f.Channels*f.Size))
	setArg(l, 1, l.address(gpustage.Bytes(pictures)))
	l.translate(2, 3*256*4)
}

const boxSize = int(unsafe.Sizeof(boxes.Box{}))

func translateDecode(l *launch) {
	g, frames := fakecuda.Arg[boxes.KernelGrid](l.Launch, 3), int32(l.Grid.Y)
	for i := range g.Levels {
		level := &g.Levels[i]
		for v, numbers := range map[*boxes.KernelView]int32{&level.Box: 4, &level.Object: 1, &level.Class: g.Classes} {
			if v.Start != 0 {
				v.Start = l.host(v.Start, 4*int((frames-1)*v.FrameStep+(level.Cells-1)*v.CellStep+(numbers-1)*v.Step+1))
			}
		}
	}
	l.translate(0, int(frames)*boxes.ResultSize)
	l.translate(1, int(frames*g.Cells)*boxSize)
	l.translate(2, int(g.Classes))
	setArg(l, 3, g)
}

func translateSuppress(l *launch) {
	l.translate(0, l.Grid.X*boxes.ResultSize)
	l.translate(1, l.Grid.X*l.Int(2)*boxSize)
}

func translateNaN(l *launch) {
	l.translate(0, 4*l.Grid.Y)
	l.translate(1, l.Grid.Y*int(fakecuda.Arg[int64](l.Launch, 2))*l.Int(3))
}
