package media_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/nvjpegtest"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func TestAfterAFaultNVJPEGIsNotAskedToFreeAnything(t *testing.T) {
	fake := fakecuda.Install(t)
	t.Cleanup(gpujpeg.StartForAny(true))
	var destroyed atomic.Int32
	fake.Serve("check_scan", func(l *fakecuda.Launch) { l.Trap() })
	t.Cleanup(gpujpeg.SubstituteNVJPEG(func(name string, args []uintptr) int32 {
		if name == "nvjpegCreateEx" {
			**(**uintptr)(unsafe.Pointer(&args[4])) = 1
		} else if strings.HasSuffix(name, "Destroy") {
			destroyed.Add(1)
		}
		return 0
	}))
	_, o := recode(t, plainJPEGs(2))
	require.ErrorIs(t, o.err, cuda.ErrMustRestart)
	assert.Zero(t, destroyed.Load(), "the real library would abort the process")
}

func TestWhenNVJPEGFailsTheCPUDoesTheWork(t *testing.T) {
	testenv.Program(t, "g++")
	files := plainJPEGs(5)
	withoutTurbo(t)
	want, _ := recode(t, files, onCPU)
	var functions []string
	t.Run("none", func(t *testing.T) {
		_, lib := fakeGPU(t)
		recode(t, files)
		functions = slices.Sorted(maps.Keys(lib.Calls()))
	})
	require.Contains(t, functions, "nvjpegDecodeBatched")
	for _, function := range functions {
		t.Run(function, func(t *testing.T) {
			_, lib := fakeGPU(t)
			lib.Fail(function)
			got, o := recode(t, files)
			if strings.HasSuffix(function, "Destroy") {
				require.ErrorContains(t, o.err, function, "the work is done by then, and only the cleanup fails")
			} else {
				require.NoError(t, o.err)
			}
			assertPicturesAlike(t, want, got)
			if o.err == nil && function != "nvjpegGetHardwareDecoderInfo" { // Old libraries lack that one.
				assert.Contains(t, o.notes(), function+" gave NVJPEG_STATUS_EXECUTION_FAILED")
			}
		})
	}
}

func TestAFailedDriverCallAroundNVJPEGLosesAndLeaksNothing(t *testing.T) {
	files := append(plainJPEGs(1), nvjpegtest.Picture{Width: 40, Height: 40, Sampling: yuv440}.Bytes())
	withoutTurbo(t)
	want, _ := recode(t, files, onCPU)
	for _, call := range []string{
		"cuDevicePrimaryCtxRetain", "cuStreamCreate", "cuEventCreate", "cuModuleLoadDataEx", "cuModuleGetFunction", "cuMemAlloc",
		"cuMemHostAlloc", "cuMemHostGetDevicePointer", "cuLaunchKernel", "cuMemcpyHtoDAsync", "cuStreamQuery", "cuStreamSynchronize",
	} {
		for _, result := range []driver.Result{driver.OutOfMemory, driver.InvalidValue} {
			t.Run(fmt.Sprint(call, " ", result), func(t *testing.T) {
				for nth, fired := 1, true; fired && nth <= 12; nth++ {
					t.Run(fmt.Sprint(nth), func(t *testing.T) {
						fake, _ := fakeGPU(t)
						fake.Fail(call, nth, result)
						if got, o := recode(t, files, gpustage.Slots(1)); o.err == nil {
							assertPicturesAlike(t, want, got)
						} else {
							require.ErrorContains(t, o.err, call)
						}
						fired = fake.Unfired() == 0
						assert.True(t, fired || nth > 1, "the call is never made")
					})
				}
			})
		}
	}
}

func TestAGPUThatIsTooOldLeavesJPEGToTheCPU(t *testing.T) {
	files := plainJPEGs(1)
	want, _ := recode(t, files, onCPU)
	fake, _ := fakeGPU(t)
	for nth := range 2 {
		fake.Fail("cuModuleLoadDataEx", nth+1, driver.UnsupportedPTXVersion)
	}
	got, o := recode(t, files)
	require.NoError(t, o.err)
	assert.Equal(t, want, got)
	assert.Contains(t, o.notes(), "the GPU left 1 to be encoded on the CPU")
}

func TestAFailureOfTheGPUIsNotSkippedLikeABadPicture(t *testing.T) {
	fake, _ := fakeGPU(t)
	fake.Fail("cuLaunchKernel", 1, driver.InvalidValue)
	o := gather(t, pipeline.Via(pictures(plainJPEGs(3)), media.Decode().OnError(pipeline.Skip)).Via(copier()))
	require.ErrorContains(t, o.err, "cuLaunchKernel")
	assert.Empty(t, o.failed)
}

func TestACancelAtAnyPictureLeavesNothingBehind(t *testing.T) {
	files := plainJPEGs(60)
	for _, memory := range []int64{1, 1 << 30} {
		for last := range 8 {
			t.Run(fmt.Sprint(memory, " ", last), func(t *testing.T) {
				fakeGPU(t)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				frames := pipeline.Via(pictures(files), media.Decode(media.Memory(memory))).Via(copier(gpustage.Slots(2)))
				err := pipeline.Via(frames, media.Encode()).To(stage.ForEach(func(_ context.Context, p media.Picture) error {
					if p.Index == last {
						cancel()
					}
					return nil
				})).Run(ctx)
				require.ErrorIs(t, err, context.Canceled)
			})
		}
	}
}
