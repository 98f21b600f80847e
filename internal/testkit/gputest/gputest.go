// Package gputest decides whether a test that needs a real GPU can run.
package gputest

import (
	"fmt"
	"os"
	"testing"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/internal/nvidia/nvdec"
	"github.com/penstock-go/penstock/internal/onnx"
)

// Require skips the test if there is no GPU, or fails it if PENSTOCK_REQUIRE_GPU is 1.
// It returns the first device.
func Require(t testing.TB) cuda.Device {
	t.Helper()
	devices, err := cuda.Devices()
	if err != nil {
		missing(t, err)
	}
	return devices[0]
}

// Open is Require that also opens the first device until the test ends.
func Open(t testing.TB) *cuda.Context {
	t.Helper()
	c, err := cuda.Open(Require(t).Index)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// RequireNVRTC is Require for the run-time compiler, which needs no GPU.
func RequireNVRTC(t testing.TB) {
	t.Helper()
	if _, err := cuda.Compile(cuda.Source{}); err != nil {
		missing(t, err)
	}
}

// RequireNVJPEG is Require for a test that needs nvJPEG too.
func RequireNVJPEG(t testing.TB) {
	t.Helper()
	Require(t)
	if _, err := gpujpeg.LoadNVJPEG(); err != nil {
		missing(t, err)
	}
	t.Cleanup(gpujpeg.StartForAny(true))
}

// RequireNVDEC is Require for a test that needs the driver's video library too.
func RequireNVDEC(t testing.TB) {
	t.Helper()
	Require(t)
	if err := nvdec.Check(); err != nil {
		missing(t, err)
	}
}

// RequireModels is Require for a test that needs ONNX Runtime with its CUDA provider too.
func RequireModels(t testing.TB) {
	t.Helper()
	Require(t)
	lib, err := onnx.Load()
	if err == nil {
		err = lib.CheckCUDA()
	}
	if err != nil {
		missing(t, fmt.Errorf("ONNX Runtime cannot use the GPU: %w", err))
	}
}

func missing(t testing.TB, why error) {
	t.Helper()
	if os.Getenv("PENSTOCK_REQUIRE_GPU") == "1" {
		t.Fatal("PENSTOCK_REQUIRE_GPU is 1, but: ", why)
	}
	t.Skip(why)
}
