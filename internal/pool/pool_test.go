package pool

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type registrar struct {
	live atomic.Int32
	err  error
}

func (r *registrar) Register([]byte) (func(), error) {
	if r.err != nil {
		return nil, r.err
	}
	r.live.Add(1)
	return func() { r.live.Add(-1) }, nil
}

func pins(t *testing.T, h *Handle, r Registrar) bool {
	t.Helper()
	pinned, err := h.Pin(r)
	require.NoError(t, err)
	return pinned
}

func TestBlocksAreWholePagesWithLittleWaste(t *testing.T) {
	defer Trim()
	page := os.Getpagesize()
	for _, size := range []int{0, 1, page, page + 1, 5 * page, 100_000, 1920 * 1080 * 3} {
		h := Get(size)
		assert.Len(t, h.Bytes(), size)
		assert.Zero(t, misalignment(h.block.mem, page))
		assert.Zero(t, len(h.block.mem)%page)
		assert.LessOrEqual(t, len(h.block.mem), size+max(page, size/8))
		h.Count().Release()
	}
}

func TestABlockStaysPinnedWhilePooled(t *testing.T) {
	var r, other registrar
	h := Get(10_000)
	assert.True(t, pins(t, h, &r))
	h.Count().Release()
	h = Get(10_001)
	assert.True(t, pins(t, h, &r))
	assert.False(t, pins(t, h, &other))
	assert.EqualValues(t, 1, r.live.Load())
	h.Count().Release()
	Trim()
	assert.Zero(t, r.live.Load())
	assert.Zero(t, PinnedBytes())
}

func TestPinningStopsAtTheBudgetAndOnFailure(t *testing.T) {
	defer Trim()
	defer SetBudget(SetBudget(1 << 20))
	a, b := Get(1<<20), Get(1<<20)
	defer a.Count().Release()
	defer b.Count().Release()
	broken := registrar{err: errors.New("no memory")}
	_, err := a.Pin(&broken)
	assert.Equal(t, broken.err, err)
	var r registrar
	assert.True(t, pins(t, a, &r))
	assert.False(t, pins(t, b, &r))
}

func TestAForgottenBlockIsUnpinnedAndNeverReused(t *testing.T) {
	var r registrar
	h := Get(1 << 20)
	require.True(t, pins(t, h, &r))
	kept := h.Bytes()
	kept[0] = 42
	require.Eventually(t, func() bool {
		runtime.GC()
		buffers, used, _ := Usage()
		return r.live.Load() == 0 && PinnedBytes() == 0 && buffers == 0 && used == 0
	}, time.Minute, time.Millisecond)

	next := Get(1 << 20)
	defer next.Count().Release()
	next.Bytes()[0] = 7
	assert.EqualValues(t, 42, kept[0])
}

func TestAnIdlePoolShrinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		Trim()
		mu.Lock()
		sweepDue = time.Time{} // The planned sweep is outside the bubble.
		mu.Unlock()
		spare := func() int64 { _, _, bytes := Usage(); return bytes }
		Get(1 << 20).Count().Release()
		time.Sleep(sweepEvery - 1)
		assert.EqualValues(t, 1<<20, spare())
		time.Sleep(sweepEvery + 2)
		assert.Zero(t, spare())
	})
}
