package gpustage

import (
	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/frame"
)

// Work is one item's turn with an op's Go twin. The op must not keep it or its memory. See [As] for
// viewing the bytes as elements.
type Work struct {
	// In is read-only. Out has any content, unless the plan is InPlace.
	In, Out []byte
	// Count is for a plan that is Counted to set: how many elements it gave.
	Count int
	// Meta is what is known of the item, as the ops before this one left it.
	Meta *frame.Meta
	// State is the op's state for this item's key, and Fresh says that it has its first value.
	State []byte
	Fresh bool
	// Result is the item's side result: see [Plan.Result].
	Result []byte

	step    *step
	item    *item
	params  *settings
	scratch []*buffers.Buffer
}

// Scratch returns memory of any content that lasts until the twin returns. Once a stage has warmed up,
// this allocates nothing.
func (w *Work) Scratch(size int) []byte {
	b := buffers.New(size)
	w.scratch = append(w.scratch, b)
	return b.Bytes()
}

func (w *Work) release() {
	for _, b := range w.scratch {
		b.Release()
	}
	clear(w.scratch)
	*w = Work{scratch: w.scratch[:0]}
}
