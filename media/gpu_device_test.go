package media_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/nvjpegtest"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// everyThird stands for a filter on the score, which selects frames without reading their pixels.
func everyThird() pipeline.Stage[*frame.Frame, *frame.Frame] {
	type f = *frame.Frame
	step := flow.Step{Kind: "filter", Inline: true, Access: flow.Selects}
	return pipeline.Stage[f, f](flow.NewStage(step, func(n *flow.Node, out flow.Out[f]) (flow.In[f], error) {
		return flow.In[f]{End: out.End, Push: func(v f, t *flow.Ticket) {
			if v.Index%3 == 0 {
				out.Push(v, t)
			} else {
				flow.NewGuard[f](n).Filter(v, t)
			}
		}}, nil
	}))
}

func TestJPEGsStayOnTheDeviceAcrossABranchAndAFilter(t *testing.T) {
	files := plainJPEGs(9)
	withNVJPEG(t, func(t *testing.T) {
		want, _ := recode(t, files)
		var all, some []media.Picture
		decodedFrames := stage.FanOut(pipeline.Via(pictures(files), media.Decode()), 2)
		o := execute(t, pipeline.Join(
			pipeline.Via(decodedFrames[0].Via(copier()), media.Encode()).To(stage.ToSlice(&all)),
			pipeline.Via(decodedFrames[1].Via(stage.Queue[*frame.Frame](2)).Via(copier()).Via(everyThird()), media.Encode()).To(stage.ToSlice(&some))))
		require.NoError(t, o.err)
		assert.Equal(t, want, all)
		assert.Equal(t, []media.Picture{want[0], want[3], want[6]}, some)
		assert.Equal(t, []int{9, 12, 0, 0}, []int{o.count(decodedOnGPU), o.count(encodedOnGPU), o.count(devmem.CopiedIn), o.count(devmem.CopiedBack)})
	})
}

func TestABranchThatReadsPixelsGetsItsFramesOnTheHost(t *testing.T) {
	files := plainJPEGs(6)
	want := decodeAll(t, files, onCPU).frames
	withNVJPEG(t, func(t *testing.T) {
		var got []*frame.Frame
		branches := stage.FanOut(pipeline.Via(pictures(files), media.Decode()), 2)
		o := execute(t, pipeline.Join(
			branches[0].Via(copier()).To(stage.Discard[*frame.Frame]()),
			branches[1].Via(everyThird()).To(stage.ForEach(func(_ context.Context, f *frame.Frame) error {
				got = append(got, &frame.Frame{Layout: f.Layout, Meta: f.Meta, Pix: bytes.Clone(f.Pix)})
				return nil
			}))))
		require.NoError(t, o.err)
		assertAlike(t, []*frame.Frame{want[0], want[3]}, got)
		assert.Equal(t, []int{6, 2}, []int{o.count(decodedOnGPU), o.count(devmem.CopiedBack)})
	})
}

func TestWithoutRoomOnTheDeviceJPEGsGoThroughHostMemory(t *testing.T) {
	files := plainJPEGs(5)
	withoutTurbo(t)
	want, _ := recode(t, files, onCPU)
	fakeGPU(t)
	defer devmem.SetBudget(devmem.SetBudget(1))
	got, o := recode(t, files)
	require.NoError(t, o.err)
	assertPicturesAlike(t, want, got)
	assert.Equal(t, []int{0, 5}, []int{o.count(decodedOnGPU), o.count(encodedOnGPU)})
	assert.Contains(t, o.stats.Stages[1].Notes["device memory"], "device.SetBudget")
}

func TestTheGPUEncodesHostFramesAsItDoesDeviceFrames(t *testing.T) {
	frames := []*frame.Frame{decoded(t, plainJPEG(1)), decoded(t, nvjpegtest.Picture{Width: 77, Height: 41, Sampling: yuv444}.Bytes())}
	withEncoder(t, func(t *testing.T) {
		var results [2][]media.Picture
		for i, budget := range []int64{0, 1} {
			before := devmem.SetBudget(budget)
			o := execute(t, pipeline.Via(stage.FromSlice(frames).Via(copier()), media.Encode(media.JPEG())).To(stage.ToSlice(&results[i])))
			devmem.SetBudget(before)
			require.NoError(t, o.err)
			assert.Equal(t, []int{2, 2 * i}, []int{o.count(encodedOnGPU), o.count(devmem.CopiedBack)})
		}
		assert.Equal(t, results[0], results[1])
	})
}

func TestCodecsOnTheCPUHoldWhenAnotherBranchAllowsNVJPEG(t *testing.T) {
	_, lib := fakeGPU(t)
	branches := stage.FanOut(pipeline.Via(pictures(plainJPEGs(3)), media.Decode()), 2)
	both := stage.Merge(branches[0].Via(copier()), branches[1].Via(copier(gpustage.Codecs(gpustage.CPU))))
	var got []media.Picture
	o := execute(t, pipeline.Via(both, media.Encode()).To(stage.ToSlice(&got)))
	require.NoError(t, o.err)
	assert.Len(t, got, 6)
	assert.Empty(t, lib.Calls())
	assert.Contains(t, o.notes(), "JPEG is encoded on the CPU: codecs is set to cpu")
}

func TestAFunctionBetweenCodecAndOpsKeepsJPEGOnTheCPUWithANote(t *testing.T) {
	_, lib := fakeGPU(t)
	look := stage.Map(func(_ context.Context, f *frame.Frame) (*frame.Frame, error) { return f, f.Check() })
	frames := pipeline.Via(pictures(plainJPEGs(2)), media.Decode()).Via(look).Via(copier()).Via(look)
	o := execute(t, pipeline.Via(frames, media.Encode()).To(stage.Discard[media.Picture]()))
	require.NoError(t, o.err)
	assert.Empty(t, lib.Calls())
	assert.Contains(t, o.notes(), "JPEG is decoded on the CPU: the GPU does that only next to GPU ops")
	assert.Contains(t, o.notes(), "JPEG is encoded on the CPU: the GPU does that only next to GPU ops")
}

func TestOnTwoGPUsAPictureStaysOnTheOneThatDecodedIt(t *testing.T) {
	files := plainJPEGs(40)
	withoutTurbo(t)
	want, _ := recode(t, files, onCPU)
	_, lib := fakeGPU(t, fakecuda.Devices(2))
	got, o := recode(t, files, gpustage.Device("cuda:0,1"))
	require.NoError(t, o.err)
	assertPicturesAlike(t, want, got)
	assert.Equal(t, []int{40, 40, 0}, []int{o.count(decodedOnGPU), o.count(encodedOnGPU), o.count(devmem.CopiedBack)})
	assert.Equal(t, 2, lib.Calls()["nvjpegCreateEx"], "both GPUs work")
}

func TestBadPicturesGoToADeadLetterSinkAndTheRestKeepTheirOrder(t *testing.T) {
	files := plainJPEGs(20)
	files[3] = afterStart(files[3], segment(0xfe, []byte(nvjpegtest.Refused)))
	files[4] = append(files[4][:1200], 0xff, 0xd9)
	files[9] = pngOf(t, flat(40, 40, shade(7)))
	withoutTurbo(t)
	want, _ := recode(t, slices.Concat(files[:4], files[3:4], files[5:]), onCPU)
	want = slices.Delete(want, 4, 5)
	fakeGPU(t)
	var got []media.Picture
	var dead []pipeline.Failed[media.Picture]
	frames := pipeline.Via(pictures(files), media.Decode().DeadLetter(stage.ToSlice(&dead))).Via(copier())
	o := execute(t, pipeline.Via(frames, media.Encode()).To(stage.ToSlice(&got)))
	require.NoError(t, o.err)
	assertPicturesAlike(t, want, got)
	require.Len(t, dead, 1)
	assert.Equal(t, files[4], dead[0].Item.Data)
	require.ErrorIs(t, dead[0].Err, media.ErrBadPicture)
	assert.Equal(t, []int{17, 18, 1}, []int{o.count(decodedOnGPU), o.count(encodedOnGPU), o.count(devmem.CopiedBack)})
}
