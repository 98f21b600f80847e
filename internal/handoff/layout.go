package handoff

import (
	"sync/atomic"
	"unsafe"

	"github.com/penstock-go/penstock/cuda"
)

// Job describes an item to the kernel. It has the layout of Job in penstock.cuh.
type Job struct {
	State             cuda.Ptr
	Index             int64
	InBytes, OutBytes uint32
	Blocks            uint32
	InFrame, OutFrame Frame
	_                 [3]uint32
	Params            [256]byte
}

// Frame is the layout of a picture.
type Frame struct{ Width, Height, Stride int32 }

// MaxBytes is the size of the largest input or output, whose indices must fit in an int.
const MaxBytes = 1 << 30

// Ring is the resident kernel's argument. It has the layout of Ring in penstock.cuh.
type Ring struct {
	Base, Cursors                         cuda.Ptr
	Lease                                 uint64
	Epoch, First                          uint32
	Slots, SlotBytes, InOffset, OutOffset uint32
	Staging, Ordered                      uint32
}

// line keeps flags apart, in the GPU's caches as well as the host's.
const line = 128

func wholeLines(bytes int) int { return (bytes + line - 1) &^ (line - 1) }

func newRing(slots, blocks, inBytes, outBytes int) Ring {
	in := 2*blocks*line + wholeLines(int(unsafe.Sizeof(Job{})))
	out := in + wholeLines(inBytes)
	return Ring{
		Slots: uint32(slots), SlotBytes: uint32(out + wholeLines(outBytes)), InOffset: uint32(in), OutOffset: uint32(out),
		Staging: uint32(min(wholeLines(max(inBytes, outBytes)), stagingBytes)),
	}
}

// Size returns the bytes of mapped memory in a ring for this many blocks.
func (r Ring) Size(blocks int) int { return (1+blocks)*line + int(r.Slots)*int(r.SlotBytes) }

// Memory is a ring's mapped memory. Each word has one writer.
type Memory struct {
	Leave *atomic.Uint32   // by the host: launches up to this epoch must end
	Left  []*atomic.Uint32 // by each block: the last epoch in which it ended
	Slots []Slot
}

// Slot holds one item. The low half of a flag is the item's sequence number.
type Slot struct {
	Posted  []*atomic.Uint64 // by the host, to each block; the high half is the version of Job, never 0
	Done    []*atomic.Uint64 // by each block; the high half of block 0's is the count of a counted op
	Job     *Job
	In, Out []byte
}

// View finds the parts of a ring in its memory.
func (r Ring) View(memory []byte, blocks int) Memory {
	m := Memory{Leave: at[atomic.Uint32](memory, 0), Left: flags[atomic.Uint32](memory[line:], blocks)}
	for i := range int(r.Slots) {
		s := memory[(1+blocks)*line+i*int(r.SlotBytes):][:r.SlotBytes]
		m.Slots = append(m.Slots, Slot{
			Posted: flags[atomic.Uint64](s, blocks), Done: flags[atomic.Uint64](s[blocks*line:], blocks),
			Job: at[Job](s, 2*blocks*line), In: s[r.InOffset:r.OutOffset], Out: s[r.OutOffset:],
		})
	}
	return m
}

func at[T any](memory []byte, offset int) *T { return (*T)(unsafe.Pointer(&memory[offset])) }

func flags[T any](memory []byte, n int) []*T {
	words := make([]*T, n)
	for i := range words {
		words[i] = at[T](memory, i*line)
	}
	return words
}

// Reached reports whether a counter that wraps around has got to target.
func Reached(counter, target uint32) bool { return int32(counter-target) >= 0 }
