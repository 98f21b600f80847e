package media_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/gputest"
	"github.com/penstock-go/penstock/internal/testkit/nvdectest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/media/internal/demux"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// videoGPU is the GPU that a test decodes on. Its fields are nil if that is a real one.
type videoGPU struct {
	driver  *fakecuda.Driver
	library *nvdectest.Library
}

// fakeNVDEC installs the fake driver with the stand-in for NVDEC, and checks that nothing is left on either.
func fakeNVDEC(t *testing.T, options ...fakecuda.Option) videoGPU {
	testenv.Program(t, "ffmpeg") // The stand-in learns its frames from ffmpeg.
	testenv.ReleasesBuffers(t)
	fake := fakecuda.Install(t, append(options, fakecuda.Delay(0))...)
	t.Cleanup(func() {
		buffers.Trim()
		assert.Zero(t, fake.Live())
	})
	return videoGPU{fake, nvdectest.Install(t, fake)}
}

// withNVDEC runs a test on the stand-in and on a real GPU.
func withNVDEC(t *testing.T, test func(*testing.T, videoGPU)) {
	t.Run("fake", func(t *testing.T) { test(t, fakeNVDEC(t)) })
	t.Run("GPU", func(t *testing.T) {
		gputest.RequireNVDEC(t)
		testenv.ReleasesBuffers(t)
		gputest.Open(t) // Otherwise each run would start the driver's context anew.
		t.Cleanup(func() {
			buffers.Trim()
			inUse, idle := devmem.Usage()
			assert.Zero(t, inUse+idle, "device memory for frames is left")
		})
		test(t, videoGPU{})
	})
}

// fewerIfShort keeps only every nth case of a short run, since the stand-in is slow under the race detector.
func fewerIfShort(cases []string, n int) (kept []string) {
	for i, c := range cases {
		if i%n == 0 || !testing.Short() {
			kept = append(kept, c)
		}
	}
	return kept
}

func hasFFmpeg() bool {
	_, err := exec.LookPath("ffmpeg")
	return err == nil
}

// clip returns a clip that the GPU is ready to decode. The stand-in knows only the latest.
func (g videoGPU) clip(t *testing.T, name string) clips.Clip {
	c := clips.Get(t, name)
	if g.library != nil && !c.SoftwareOnly {
		if lessons[name] == nil {
			lessons[name] = lesson(t, c.Path, c.BitDepth)
		}
		g.library.Teach(lessons[name])
	}
	return c
}

// lessons has what the stand-in is taught of each clip. Tests that use the stand-in are never parallel.
var lessons = map[string][]nvdectest.Picture{}

// lesson pairs the packets of a video with the frames that ffmpeg decodes from it.
func lesson(t *testing.T, path string, bitDepth int) []nvdectest.Picture {
	frames := open(t, path, media.CPUCodecs(), media.Deinterlace(false), media.ToneMap(false))
	var deep []byte // Frames have lost the two lowest bits.
	if bitDepth > 8 {
		deep = content(t, ffmpeg(t, "deep.yuv", "-i "+path))
	}
	return lessonOf(t, path, frames, deep)
}

// lessonOf is lesson for frames that have been decoded already. deep is nil for a video of 8 bits.
func lessonOf(t *testing.T, path string, frames []*frame.Frame, deep []byte) (pictures []nvdectest.Picture) {
	r, err := demux.OpenFile(t.Context(), path)
	require.NoError(t, err)
	defer r.Close()
	codecs := map[demux.Codec]int{demux.H264: nvdectest.H264, demux.HEVC: nvdectest.HEVC, demux.VP9: nvdectest.VP9}
	samples := map[string]func(plane, x, y int) uint16{} // An edit list can hide a packet once and show it later.
	var (
		latest int
		key    demux.Packet
		slots  [8]struct{ packet, frame int } // of VP9
	)
	for {
		p, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		if p.Key {
			key = p
		}
		order := latest + 1
		var sample func(plane, x, y int) uint16
		if !p.Hidden {
			i, found := slices.BinarySearchFunc(frames, p.Time, func(f *frame.Frame, t time.Duration) int {
				return cmp.Compare(f.Time.Round(time.Microsecond), t.Round(time.Microsecond))
			})
			require.True(t, found, "ffmpeg has no frame at %v", p.Time)
			order, sample = 1000*(i+1), storedSamples(frames[i], deep[i*len(deep)/len(frames):], p.Params, r.Track().Orientation)
			samples[string(p.Data)] = sample
		}
		latest = max(latest, order)
		for slot, frame := range p.Slots.Stores {
			if frame > 0 {
				slots[slot].packet, slots[slot].frame = len(pictures), int(frame)
			}
		}
		if p.Slots.Repeats > 0 {
			from := slots[p.Slots.Repeats-1]
			pictures[from.packet].Hidden[from.frame] = sample
		}
		pictures = append(pictures, nvdectest.Picture{
			Data: p.Data, Key: p.Key, Order: order, Sample: sample,
			Leading: !p.Hidden && !key.Hidden && !key.Closed && p.Time < key.Time,
			Extra:   max(0, int(p.Slots.Frames)-1), Repeat: p.Slots.Repeats > 0, Stores: p.Slots.Stores,
			Hidden: map[int]func(plane, x, y int) uint16{},
			Format: nvdectest.Format{
				Codec: codecs[p.Params.Codec], BitDepth: p.Params.BitDepth, Width: p.Params.CodedWidth, Height: p.Params.CodedHeight,
			},
		})
	}
	for i, p := range pictures {
		if p.Sample == nil {
			pictures[i].Sample = samples[string(p.Data)]
		}
	}
	return pictures
}

// storedSamples undoes the cropping and the turn of a frame. deep starts with its samples if those have 10 bits.
func storedSamples(f *frame.Frame, deep []byte, p *demux.Params, orientation int) func(plane, x, y int) uint16 {
	const halfTurn, transposed, quarterTurn = 3, 5, 6
	planes := [3]frame.Plane{f.Plane(0), f.Plane(1), f.Plane(2)}
	return func(plane, x, y int) uint16 {
		shift, at := min(plane, 1), planes[plane]
		x, y = x-p.Left>>shift, y-p.Top>>shift
		switch orientation {
		case halfTurn:
			x, y = at.RowBytes-1-x, at.Rows-1-y
		case transposed:
			x, y = y, x
		case quarterTurn:
			x, y = at.RowBytes-1-y, x
		}
		i := at.Offset + y*at.Stride + x
		if p.BitDepth > 8 {
			return binary.LittleEndian.Uint16(deep[2*i:])
		}
		return uint16(f.Pix[i])
	}
}

// described is what a run made of a video.
type described struct {
	outcome
	frames []clips.Frame
}

// describe runs a stream, and keeps only the description of each frame. It checks that they are numbered in order.
func describe(t testing.TB, in pipeline.Stream[*frame.Frame]) (d described) {
	d.outcome = execute(t, in.To(stage.ForEach(func(_ context.Context, f *frame.Frame) error {
		assert.Equal(t, len(d.frames), f.Index)
		d.frames = append(d.frames, clips.Describe(f))
		return nil
	})))
	return d
}

// assertFrames allows times to be rounded differently.
func assertFrames(t testing.TB, want, got []clips.Frame, about ...any) bool {
	t.Helper()
	got = slices.Clone(got)
	for i := range min(len(want), len(got)) {
		if (want[i].Time - got[i].Time).Abs() <= time.Microsecond {
			got[i].Time = want[i].Time
		}
		if !assert.Equal(t, want[i], got[i], "frame %d %v", i, about) {
			return false
		}
	}
	return assert.Len(t, got, len(want), about...)
}

func between(frames []clips.Frame, start, end time.Duration) []clips.Frame {
	return slices.DeleteFunc(slices.Clone(frames), func(f clips.Frame) bool { return f.Time < start || f.Time >= end })
}

const byNVDEC = "the video is decoded by NVDEC"
