package gauge

import (
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/gpustage"
)

func TestGrowthBeyondItsShareFailsTheCheck(t *testing.T) {
	m, allowed := Open(io.Discard, gpustage.CPU), UsualGrowth()
	for i := range Readings {
		require.EqualError(t, m.Check(allowed), "it ended before its time")
		m.samples = []Reading{{Heap: 100, Device: 7000}, {Heap: 100, Device: 7000 + 100*float64(i)}}
		m.EndReading("")
	}
	require.NoError(t, m.Check(allowed))
	allowed[Device] = 0.02
	assert.EqualError(t, m.Check(allowed), "it grew from 7100.0 to 7400.0 device MiB")
}

func TestLeaksShowInTheirGauges(t *testing.T) {
	m := Open(io.Discard, gpustage.CPU)
	var memory [][]byte
	for range Readings {
		memory = append(memory, make([]byte, 1<<20))
		go func() { <-t.Context().Done() }()
		file, err := os.Open(os.DevNull)
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		require.NoError(t, m.Sample())
		m.EndReading("")
	}
	runtime.KeepAlive(memory)
	err := m.Check(UsualGrowth())
	assert.ErrorContains(t, err, "heap MiB")
	assert.ErrorContains(t, err, "goroutines")
	if runtime.GOOS == "linux" {
		assert.ErrorContains(t, err, "descriptors")
	}
}
