package media_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/dynlib"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/gputest"
	"github.com/penstock-go/penstock/internal/testkit/nvjpegtest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/media/internal/turbojpeg"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// fakeGPU installs the fake driver and the stand-in for nvJPEG, and checks that nothing is left on either.
func fakeGPU(t *testing.T, options ...fakecuda.Option) (*fakecuda.Driver, *nvjpegtest.Library) {
	testenv.ReleasesBuffers(t)
	fake := fakecuda.Install(t, append(options, fakecuda.Delay(0))...)
	t.Cleanup(func() {
		buffers.Trim()
		assert.Zero(t, fake.Live())
	})
	return fake, nvjpegtest.Install(t, fake)
}

// withoutTurbo hides libturbojpeg. The CPU then has the codec that stands in for nvJPEG too.
func withoutTurbo(t *testing.T) {
	load := turbojpeg.Load
	turbojpeg.Load = func() (*turbojpeg.Library, error) { return nil, dynlib.ErrMissing }
	t.Cleanup(func() { turbojpeg.Load = load })
}

// withEncoder runs a test on the fake driver and on a real GPU, both without nvJPEG.
func withEncoder(t *testing.T, test func(*testing.T)) {
	for name, install := range map[string]func(*testing.T){"fake": func(t *testing.T) { fakeGPU(t) }, "GPU": func(t *testing.T) { gputest.Require(t) }} {
		t.Run(name, func(t *testing.T) {
			install(t)
			t.Cleanup(buffers.Trim)
			t.Cleanup(gpujpeg.SubstituteNVJPEG(nil))
			test(t)
		})
	}
}

// withNVJPEG runs a test on the stand-in, and on a real GPU with and without its hardware decoder.
func withNVJPEG(t *testing.T, test func(*testing.T)) {
	t.Run("fake", func(t *testing.T) {
		fakeGPU(t)
		test(t)
	})
	t.Run("GPU", func(t *testing.T) {
		gputest.RequireNVJPEG(t)
		t.Cleanup(buffers.Trim)
		test(t)
	})
	t.Run("GPU without a hardware decoder", func(t *testing.T) {
		gputest.RequireNVJPEG(t)
		t.Cleanup(buffers.Trim)
		lib, _ := gpujpeg.LoadNVJPEG()
		t.Cleanup(gpujpeg.SubstituteNVJPEG(func(name string, args []uintptr) int32 {
			if name == "nvjpegCreateEx" && args[0] != 0 {
				return 7
			}
			return lib(name, args)
		}))
		test(t)
	})
}

// copier is a GPU stage that needs no kernel.
func copier(parts ...gpustage.Part) pipeline.Stage[*frame.Frame, *frame.Frame] {
	return gpustage.New(append(parts, gpustage.Op{Name: "copy", Plan: func(in gpustage.Shape) (gpustage.Plan, error) {
		return gpustage.Plan{
			Out:    in,
			Launch: func(c *gpustage.Call) error { return c.Stream.Copy(c.Out.Ptr, c.In.Ptr, c.In.Len) },
			Go: func(w *gpustage.Work) error {
				copy(w.Out, w.In)
				return nil
			},
		}, nil
	}})...)
}

var (
	onCPU = gpustage.Device(gpustage.CPU)

	grayOnly, yuv444       = []byte{0x11}, []byte{0x11, 0x11, 0x11}
	yuv420, yuv422, yuv440 = []byte{0x22, 0x11, 0x11}, []byte{0x21, 0x11, 0x11}, []byte{0x12, 0x11, 0x11}
)

func plainJPEG(seed int) []byte {
	return nvjpegtest.Picture{Width: 96, Height: 64, Sampling: yuv420, Seed: uint64(seed)}.Bytes()
}

func plainJPEGs(n int) (files [][]byte) {
	for i := range n {
		files = append(files, plainJPEG(i))
	}
	return files
}

func pictures(files [][]byte) pipeline.Stream[media.Picture] {
	all := make([]media.Picture, len(files))
	for i, data := range files {
		all[i] = media.Picture{Data: data, Meta: frame.Meta{Name: fmt.Sprint(i, ".jpg"), Index: i}}
	}
	return stage.FromSlice(all)
}

// decodeAll goes on past bad files.
func decodeAll(t *testing.T, files [][]byte, parts ...gpustage.Part) outcome {
	o := gather(t, pipeline.Via(pictures(files), pipeline.Chain(media.Decode(), copier(parts...)).OnError(pipeline.Skip)))
	require.NoError(t, o.err)
	return o
}

func recode(t *testing.T, files [][]byte, parts ...gpustage.Part) (results []media.Picture, o outcome) {
	frames := pipeline.Via(pictures(files), media.Decode()).Via(copier(parts...))
	o = execute(t, pipeline.Via(frames, media.Encode()).To(stage.ToSlice(&results)))
	return results, o
}

func (o outcome) count(counter string) (sum int) {
	for _, s := range o.stats.Stages {
		sum += int(s.Counters[counter])
	}
	return sum
}

func (o outcome) stages() (names []string) {
	for _, s := range o.stats.Stages {
		names = append(names, s.Name)
	}
	return names
}

func difference(a, b []byte) (most int, mean float64) {
	for i := range a {
		d := int(max(a[i], b[i]) - min(a[i], b[i]))
		most, mean = max(most, d), mean+float64(d)/float64(len(a))
	}
	return most, mean
}

// assertAlike allows for another rounding in the inverse DCT.
func assertAlike(t *testing.T, want, got []*frame.Frame) {
	t.Helper()
	require.Equal(t, each(want, name), each(got, name))
	for i := range want {
		require.Equal(t, want[i].Layout, got[i].Layout, want[i].Name)
		assert.Equal(t, want[i].Meta, got[i].Meta)
		most, _ := difference(want[i].Pix, got[i].Pix)
		assert.LessOrEqual(t, most, 2, "%s, %v", want[i].Name, want[i].Layout)
	}
}

// assertPicturesAlike allows for the rounding of another encoder.
func assertPicturesAlike(t *testing.T, want, got []media.Picture) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		assert.Equal(t, want[i].Meta, got[i].Meta)
		a, b := decoded(t, want[i].Data), decoded(t, got[i].Data)
		require.Equal(t, a.Layout, b.Layout)
		_, mean := difference(a.Pix, b.Pix)
		assert.Less(t, mean, 1.0, want[i].Name)
	}
}
