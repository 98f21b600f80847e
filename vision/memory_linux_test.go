package vision_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/testkit/onnxtest"
	"github.com/penstock-go/penstock/vision"
)

func residentMiB(t *testing.T) int {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var size, pages int
	_, err = fmt.Sscan(string(statm), &size, &pages)
	require.NoError(t, err)
	return pages * os.Getpagesize() >> 20
}

func TestAModelGivesItsMemoryBackWhenItsRunEnds(t *testing.T) {
	const side = 256
	var g onnxtest.Graph
	g.Linear("output", g.Means(1, side, side), onnxtest.Float32, 1, onnxtest.NewLinear(side*side*21/1024, 405)) // 8 MiB of weights
	config := vision.DetectConfig{Model: g.Save(t), Head: vision.YOLOX()}
	run := func() {
		// Each run takes one thread out of use, so that the runs meet different threads, as they do in a busy process.
		go func() {
			runtime.LockOSThread()
			<-t.Context().Done()
		}()
		runtime.Gosched()
		lookAt(t, blues(1), vision.Detect(config), gpustage.Device(gpustage.CPU)).whole(t)
	}
	run()
	before := residentMiB(t)
	for range 6 {
		run()
	}
	assert.Less(t, residentMiB(t)-before, 20)
}
