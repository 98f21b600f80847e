package gpujpeg

import "github.com/penstock-go/penstock/cuda"

// Both kinds of memory only grow, since freeing stalls every stream. Growing drops the content, and no enqueued
// work may use it then.
type (
	deviceMemory struct {
		ptr  cuda.Ptr
		size int
	}
	pinnedMemory struct {
		bytes  []byte
		mapped cuda.Ptr
	}
)

func roomFor(size int) int { return max(size+size/2, 1<<20) }

func (m *deviceMemory) reserve(ctx *cuda.Context, size int) (err error) {
	if size <= m.size {
		return nil
	}
	if err = m.free(ctx); err != nil {
		return err
	}
	if m.ptr, err = ctx.Alloc(roomFor(size)); err == nil {
		m.size = roomFor(size)
	}
	return err
}

func (m *deviceMemory) free(ctx *cuda.Context) error {
	defer func() { *m = deviceMemory{} }()
	return ctx.Free(m.ptr)
}

func (m *pinnedMemory) reserve(ctx *cuda.Context, size int) (err error) {
	if size <= len(m.bytes) && m.mapped != 0 {
		return nil
	}
	if err = m.free(ctx); err != nil {
		return err
	}
	if m.bytes, err = ctx.AllocHost(roomFor(size)); err == nil {
		m.mapped, err = ctx.Mapped(m.bytes)
	}
	return err
}

func (m *pinnedMemory) free(ctx *cuda.Context) error {
	defer func() { *m = pinnedMemory{} }()
	return ctx.FreeHost(m.bytes)
}

func ceilDiv(n, by int) int { return (n + by - 1) / by }

func roundUp(n, to int) int { return ceilDiv(n, to) * to }
