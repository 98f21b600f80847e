package frame_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
)

func TestOddSizesRoundChromaUp(t *testing.T) {
	for format, want := range map[frame.Format]int{
		frame.Gray: 15, frame.RGB: 45, frame.RGBA: 60, frame.I420: 15 + 2*6, frame.NV12: 15 + 12,
		frame.I444: 45, frame.YUYV: 36, frame.BayerRGGB: 15, frame.RGBFloat32: 180,
	} {
		assert.Equal(t, want, frame.Layout{Format: format, Width: 5, Height: 3}.Size(), format)
	}
}

func TestAClonePacksItsRows(t *testing.T) {
	padded := &frame.Frame{
		Layout: frame.Layout{Format: frame.I420, Width: 3, Height: 2, Stride: 6},
		Meta:   frame.Meta{Name: "cat.jpg"},
		Pix:    []byte("abc...def...UV.uv"),
	}
	require.NoError(t, padded.Check())
	clone := padded.Clone()
	defer clone.Release()
	assert.Equal(t, "abcdefUVuv", string(clone.Pix))
	assert.Equal(t, "cat.jpg", clone.Name)
}

func TestOnlyAnUnsharedPooledFrameIsWritable(t *testing.T) {
	layout := frame.Layout{Format: frame.Gray, Width: 1, Height: 1}
	f, plain := frame.New(layout), &frame.Frame{Layout: layout, Pix: []byte{1}}
	assert.Same(t, f, f.Writable())
	f.Retain()
	assert.NotSame(t, f, f.Writable())
	assert.NotSame(t, plain, plain.Writable())
}

func TestAReusedFrameForgetsItsPast(t *testing.T) {
	layout := frame.Layout{Format: frame.Gray, Width: 64, Height: 64}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		f := frame.New(layout)
		if f.Name != "" {
			t.Error("it has a name")
		}
		f.Name = "old"
		f.Release()
	}))
}

func TestCheckSaysWhatIsWrong(t *testing.T) {
	for want, f := range map[string]*frame.Frame{
		"frame is nil":                           nil,
		"unknown format":                         {},
		"got 0x2":                                {Layout: frame.Layout{Format: frame.RGB, Height: 2}},
		"stride 5 does not suit rows of 6 bytes": {Layout: frame.Layout{Format: frame.RGB, Width: 2, Height: 2, Stride: 5}},
		"a 2x2 rgb frame needs 12 bytes, got 0":  {Layout: frame.Layout{Format: frame.RGB, Width: 2, Height: 2}},
		"gray_float32 must be a multiple of 4":   {Layout: frame.Layout{Format: frame.GrayFloat32, Width: 1, Height: 2, Stride: 6}},
	} {
		assert.ErrorContains(t, f.Check(), want)
	}
}

func TestFormatsHaveNames(t *testing.T) {
	for f := frame.Gray; f <= frame.RGBFloat32; f++ {
		var parsed frame.Format
		require.NoError(t, parsed.UnmarshalText([]byte(f.String())))
		assert.Equal(t, f, parsed)
	}
	assert.EqualError(t, new(frame.Range).UnmarshalText([]byte("tv")), `unknown range "tv"; choose from limited, full`)
}

func TestMappingsApplyInOrder(t *testing.T) {
	double := frame.NewMapping([9]float64{2, 0, 0, 0, 2, 0, 0, 0, 1})
	shift := frame.NewMapping([9]float64{1, 0, 10, 0, 1, 20, 0, 0, 1})
	x, y := frame.Mapping{}.Then(double).Then(shift).Point(1, 2)
	assert.Equal(t, []float64{12, 24}, []float64{x, y})
}
