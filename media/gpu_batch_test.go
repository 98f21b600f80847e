package media_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/internal/testkit/nvjpegtest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// decodeTogether keeps nvJPEG from starting until the decode stage has taken in all that it can. The first
// picture then goes alone, and the others are waiting in batches.
func decodeTogether(t *testing.T, files [][]byte, parts ...gpustage.Part) (o outcome, calls map[string]int) {
	testenv.Program(t, "g++") // A skip within the bubble would not end the test.
	synctest.Test(t, func(t *testing.T) {
		_, lib := fakeGPU(t)
		call, _ := gpujpeg.LoadNVJPEG()
		start := make(chan struct{})
		t.Cleanup(gpujpeg.SubstituteNVJPEG(func(name string, args []uintptr) int32 {
			<-start
			return call(name, args)
		}))
		time.AfterFunc(time.Second, func() { close(start) })
		frames := pipeline.Via(pictures(files), media.Decode(media.Workers(len(files))))
		o, calls = gather(t, frames.Via(copier(append(parts, gpustage.Slots(1))...))), lib.Calls()
		require.NoError(t, o.err)
	})
	return o, calls
}

func TestPicturesThatWaitAreDecodedInBatches(t *testing.T) {
	files := plainJPEGs(1 + 4*nvjpegtest.Engines)
	want := decodeAll(t, files, onCPU)
	for size, batches := range map[int]int{nvjpegtest.Engines: 1 + 4, 1: len(files)} {
		got, calls := decodeTogether(t, files, gpustage.Batch(size, 0))
		assertAlike(t, want.frames, got.frames)
		assert.Equal(t, batches, calls["nvjpegDecodeBatched"])
		assert.LessOrEqual(t, calls["nvjpegJpegStateCreate"], 2, "batches of one size share a state")
	}
}

func TestAPictureThatNVJPEGRefusesDoesNotFailItsBatch(t *testing.T) {
	files := plainJPEGs(1 + 3*nvjpegtest.Engines)
	for _, i := range []int{4, 5} { // At most one of them is the picture that goes alone.
		files[i] = afterStart(files[i], segment(0xfe, []byte(nvjpegtest.Refused)))
	}
	got, calls := decodeTogether(t, files, gpustage.Batch(nvjpegtest.Engines, 0))
	assertAlike(t, decodeAll(t, files, onCPU).frames, got.frames)
	assert.Equal(t, len(files)-2, got.count(decodedOnGPU))
	assert.Regexp(t, `left 2 to be decoded on the CPU \("[45].jpg": nvjpegDecodeBatched gave NVJPEG_STATUS_JPEG_NOT_SUPPORTED\)`, got.notes())
	assert.Contains(t, []int{4 + nvjpegtest.Engines, 4 + 2*nvjpegtest.Engines}, calls["nvjpegDecodeBatched"],
		"four batches, and each picture of a refused one again")
}

func TestTheLimitOnDecodedBytesHoldsOnTheGPU(t *testing.T) {
	files := slices.Repeat(plainJPEGs(1), 40)
	size := int64(96*64*3/2 + len(files[0]))
	for limit, most := range map[int64]int{3 * size: 3, 1: 1} {
		synctest.Test(t, func(t *testing.T) {
			fakeGPU(t)
			resume := make(chan struct{})
			frames := pipeline.Via(pictures(files), media.Decode(media.Memory(limit))).Via(copier(gpustage.Slots(1)))
			run := frames.To(stage.ForEach(func(context.Context, *frame.Frame) error {
				<-resume
				return nil
			})).Start(t.Context())
			synctest.Wait()
			o := outcome{stats: run.Stats()}
			passedOn := int(o.stats.Stages[1].Out) - 1 // The last still waits for room in the GPU stage.
			assert.Equal(t, most, o.count(decodedOnGPU)-passedOn)
			close(resume)
			require.NoError(t, run.Wait())
		})
	}
}
