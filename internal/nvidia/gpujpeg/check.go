package gpujpeg

import (
	"cmp"
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
)

// The structs and the block size mirror decode.cu.
type (
	table struct {
		limit   [tableHead]uint32
		offset  [tableHead]int32
		symbols [256]byte
	}
	codes struct {
		tables [tableCount]table
		dc, ac [8]byte
		blocks uint32
	}
	segment struct {
		offset                   uint64
		bits, blocks, picture, _ uint32
	}
)

const checkThreads = 512

// check refuses the pictures whose scans are not whole and valid, and cuts the others off after their end.
// Reading every code would take a core several times as long as the hardware takes to decode.
func (d *decoding) check(pictures []*picture) error {
	count, bits := 0, 0
	for i := range pictures {
		count, bits = count+pictures[i].segments(), bits+pictures[i].bitsRoom()
	}
	// The memory has a verdict and the codes of each picture, then all segments, then their bits.
	codesAt := roundUp(4*len(pictures), 8)
	segmentsAt := roundUp(codesAt+len(pictures)*int(unsafe.Sizeof(codes{})), 8)
	bitsAt := segmentsAt + count*int(unsafe.Sizeof(segment{}))
	const lookahead = 8
	size := bitsAt + bits + lookahead
	if err := cmp.Or(d.staging.reserve(d.ctx, size), d.scans.reserve(d.ctx, size)); err != nil {
		return err
	}
	host, device := d.staging.bytes[:size], d.scans.ptr
	damaged, allCodes := view[uint32](host, len(pictures)), view[codes](host[codesAt:], len(pictures))
	segments := view[segment](host[segmentsAt:], count)
	for i := range pictures {
		p, at, own := pictures[i], bitsAt, segments[:pictures[i].segments()]
		bitsAt, segments = bitsAt+p.bitsRoom(), segments[len(own):]
		p.fillCodes(&allCodes[i])
		if damaged[i] = 0; !p.copyScan(host, at, i, own) {
			damaged[i] = 1
			clear(own) // The kernel finds nothing wrong with no blocks in no bits.
		}
	}
	if err := d.stream.CopyIn(device, host); err != nil {
		return err
	}
	args := d.args.Reset().Ptr(device).Ptr(device.Add(codesAt)).Ptr(device.Add(segmentsAt)).Ptr(d.staging.mapped)
	shape := cuda.Shape{Grid: cuda.Dim{X: count}, Block: cuda.Dim{X: checkThreads}}
	if err := cmp.Or(d.stream.Launch(d.checkScan, shape, args), d.wait()); err != nil {
		return err
	}
	for i := range pictures {
		if damaged[i] != 0 {
			pictures[i].err = errDamaged
		}
	}
	return nil
}

// bitsRoom is the most bytes that copyScan writes.
func (h *Header) bitsRoom() int { return roundUp(len(h.scan), 4) + 4*h.segments() }

func view[T any](b []byte, n int) []T { return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), n) }

func (h *Header) fillCodes(c *codes) {
	*c = codes{blocks: uint32(h.unitBlocks())}
	for i, stored := range h.huffman {
		if stored == nil {
			continue
		}
		t, next, symbols := &c.tables[i], 0, 0
		for length, count := range stored[:tableHead] {
			next *= 2
			t.offset[length] = int32(symbols - next)
			next, symbols = next+int(count), symbols+int(count)
			t.limit[length] = uint32(next << (tableHead - 1 - length))
		}
		copy(t.symbols[:], stored[tableHead:])
	}
	luma, alike := 1<<(h.shiftX+h.shiftY), true
	for block := range h.unitBlocks() {
		c.dc[block], c.ac[block] = h.tablesOf(max(0, block+1-luma))
		alike = alike && c.dc[block] == c.dc[0] && c.ac[block] == c.ac[0]
	}
	if alike {
		c.blocks = 1 // or nothing would ever correct a thread's guess of its block
	}
}

// copyScan copies the bits of each segment of the scan to a multiple of four bytes in dst, from at on.
// It fails unless exactly the expected markers follow the segments.
func (p *picture) copyScan(dst []byte, at, index int, segments []segment) bool {
	rest, units := p.scan, p.units()
	for i := range segments {
		start := at
		written, fromMarker := unstuff(dst[at:], rest)
		at, rest = at+written, fromMarker
		for len(rest) > 0 && rest[0] == 0xff {
			rest = rest[1:]
		}
		marker, share := byte(rst0+i%8), p.restart
		if i == len(segments)-1 {
			marker, share = eoi, units
		}
		if len(rest) == 0 || rest[0] != marker {
			return false
		}
		segments[i] = segment{
			offset: uint64(start), bits: uint32(8 * (at - start)), blocks: uint32(share * p.unitBlocks()), picture: uint32(index),
		}
		at, rest, units = roundUp(at, 4), rest[1:], units-share
	}
	p.data = p.data[:len(p.data)-len(rest)]
	return true
}
