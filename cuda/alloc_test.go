//go:build !race

package cuda_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/driver"
)

// muffled drops calls on demand, because the fake itself allocates.
type muffled struct {
	driver.Library
	on bool
}

func (m *muffled) Call(fn driver.Func, args []uintptr) driver.Result {
	if m.on {
		return driver.Success
	}
	return m.Library.Call(fn, args)
}

func TestHotCallsDoNotAllocate(t *testing.T) {
	allocs := func(r rig, muffle *bool) float64 {
		host, p, e, f, s := r.pinned(64), r.alloc(64), r.event(0), r.function("echo"), r.stream
		out := r.alloc(13 * 8)
		var args cuda.Args
		*muffle = true
		defer func() { *muffle = false }()
		return testing.AllocsPerRun(200, func() {
			cuda.Value(cuda.Value(args.Reset().Ptr(out), int8(1)), triple{}).Float64(1).Int64(1).Uint32(1)
			_, err1 := e.Done()
			_, err2 := s.Done()
			for _, err := range [...]error{
				err1, err2, r.ctx.Bind(), s.CopyIn(p, host), s.Launch(f, one, &args), s.Fill(p, 0, 8), s.Copy(p, p.Add(8), 8),
				s.CopyRows(p, p.Add(16), cuda.Rows{Width: 2, Height: 2, DstStride: 4, SrcStride: 4}),
				s.CopyOut(host, p), s.Record(e), s.Wait(e), e.Synchronize(), s.Synchronize(), r.ctx.Unbind(),
			} {
				if err != nil {
					r.Fatal(err)
				}
			}
		})
	}
	t.Run("fake", func(t *testing.T) {
		lib := &muffled{Library: installFake(t)}
		t.Cleanup(driver.Substitute(lib))
		assert.Zero(t, allocs(newRig(t), &lib.on))
	})
	t.Run("GPU", func(t *testing.T) { assert.Zero(t, allocs(newRig(t), new(bool))) })
}
