package nvjpegtest

import (
	"slices"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
)

// The structs of decode.cu.
type (
	table struct {
		limit   [16]uint32
		offset  [16]int32
		symbols [256]byte
	}
	codes struct {
		tables [4]table
		dc, ac [8]byte
		blocks uint32
	}
	segment struct {
		offset                   uint64
		bits, blocks, picture, _ uint32
	}
	move struct {
		dst, src                                         cuda.Ptr
		width, height, step, stride, srcWidth, srcHeight int32
		pitch, shiftX, shiftY, transpose, flipX, flipY   int32
	}
)

func checkScan(l *fakecuda.Launch) {
	for _, s := range fakecuda.Slice[segment](l, l.Ptr(2), l.Grid.X) {
		n := int(s.picture)
		data := l.Bytes(l.Ptr(0).Add(int(s.offset)), int(s.bits)/8+8)
		if !whole(&fakecuda.Slice[codes](l, l.Ptr(1), n+1)[n], data, s) {
			fakecuda.Slice[uint32](l, l.Ptr(3), n+1)[n] = 1
		}
	}
}

// whole reads a segment from start to end, as a decoder would.
func whole(c *codes, data []byte, s segment) bool {
	bit := 0
	read := func(t *table) (symbol int, ok bool) {
		next := (uint32(data[bit/8])<<16 | uint32(data[bit/8+1])<<8 | uint32(data[bit/8+2])) >> (8 - bit%8) & 0xffff
		i := slices.IndexFunc(t.limit[:], func(limit uint32) bool { return next < limit })
		if i < 0 {
			return 0, false
		}
		symbol = int(t.symbols[t.offset[i]+int32(next>>(15-i))])
		bit += i + 1 + symbol&15
		return symbol, bit <= int(s.bits)
	}
	for block := range s.blocks {
		if symbol, ok := read(&c.tables[c.dc[block%c.blocks]]); !ok || symbol > 11 {
			return false
		}
		for k := 1; k < 64; {
			symbol, ok := read(&c.tables[c.ac[block%c.blocks]])
			if ok && symbol == 0 {
				break
			}
			if k += symbol>>4 + 1; !ok || k > 64 || symbol&15 == 0 && symbol != 0xf0 {
				return false
			}
		}
	}
	return int(s.bits)-bit < 8
}

func arrange(l *fakecuda.Launch) {
	m := fakecuda.Arg[move](l, 0)
	dst := l.Bytes(m.dst, int((m.height-1)*m.stride+(m.width-1)*m.step+1))
	src := l.Bytes(m.src, int((m.srcHeight-1)>>m.shiftY*m.pitch+(m.srcWidth-1)>>m.shiftX+1))
	for y := range m.height {
		for x := range m.width {
			u, v := x, y
			if m.transpose != 0 {
				u, v = y, x
			}
			if u = min(u, m.srcWidth-1); m.flipX != 0 {
				u = m.srcWidth - 1 - u
			}
			if m.flipY != 0 {
				v = m.srcHeight - 1 - v
			}
			dst[y*m.stride+x*m.step] = src[v>>m.shiftY*m.pitch+u>>m.shiftX]
		}
	}
}
