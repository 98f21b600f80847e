// Package gpucodec is the seam between a GPU stage and a picture codec, which lets pixels stay on the
// device from decoding to encoding.
//
// A stage whose input is a [Picture] starts with a decoder, and one whose output is a Picture ends with an
// encoder. The planner makes such stages through flow.Step.Pair: a decode stage asks the [Stage] after it,
// and a GPU stage takes the [Offer] of the encode stage after it. Both codec stages stay, for the pictures
// that need the CPU. Where the codec would not get a GPU, nothing is paired.
//
// Each slot of the stage then has a goroutine and a session of its own, so that as many batches as there
// are slots are decoded at once. Results leave in order, and an error fails one picture alone.
package gpucodec

import (
	"errors"
	"sync/atomic"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/flow"
)

// Picture is a compressed picture or, if Frame is set, one that the codec has nothing to do with.
type Picture struct {
	frame.Meta
	Layout frame.Layout // what Data decodes to, as read from its header
	Data   []byte
	Frame  *frame.Frame
}

// Task is one picture of a batch.
type Task struct {
	Meta   *frame.Meta
	Layout frame.Layout
	Data   []byte   // a decoder's input; an encoder sets it
	Pix    cuda.Ptr // Layout.Size() bytes on the device: a decoder's output, an encoder's input
	Err    error    // set to fail this picture, or to ErrRefused
}

// ErrRefused as a task's error sends the picture to the codec's CPU method. As the error of Open it does
// so for all pictures, and what it is wrapped in says why.
var ErrRefused = errors.New("the GPU's codec cannot take it")

// A Refusal is an ErrRefused that gives the reason.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Is makes a Refusal match ErrRefused.
func (Refusal) Is(target error) bool { return target == ErrRefused }

// Session is a codec at work on one stream. Its methods are called one at a time, with the context current.
type Session interface {
	// Run works on a batch. A decoder may return once its work is enqueued: Data stays valid until the
	// stream has passed it. An encoder returns when every Data is set. An error ends the run.
	Run(batch []Task) error
	Close() error
	// String names the codec, for the stats.
	String() string
}

// Codec is what decoders and encoders have in common.
type Codec interface {
	// Missing says why the codec is not on this machine, if it is not.
	Missing() error
	// Open takes the stream, and a function that waits for all that is on it as the stage is told to wait.
	Open(stream *cuda.Stream, wait func() error) (Session, error)
	// Memory limits the decoded bytes of the pictures in the stage.
	Memory() int
}

// Decoder makes pixels of compressed pictures.
type Decoder interface {
	Codec
	// Batch returns the best number of pictures for one Run.
	Batch() int
	// Decode decodes on the CPU, to a frame of p's layout. It is called from many goroutines.
	Decode(p Picture) (*frame.Frame, error)
}

// Encoder compresses pictures.
type Encoder interface {
	Codec
	// Takes reports whether the picture is one to encode. Others leave the stage as a Picture with a Frame.
	Takes(frame.Layout, *frame.Meta) bool
	// Encode encodes on the CPU, and only borrows f. It is called from many goroutines.
	Encode(f *frame.Frame) ([]byte, error)
}

// Stage is the Payload of a GPU stage's step.
type Stage interface {
	// Decoding returns a stand-in for the step that takes Pictures, or nil if it cannot use the decoder.
	Decoding(Decoder) *flow.Step
}

// Offer is the Payload of an encode stage's step.
type Offer struct {
	Encoder Encoder
	Rest    *flow.Step // stands in for the step behind a GPU stage that gives Pictures
}

// Run is what the GPU stages of one run leave in flow.Shared, so that a codec stage can say why it uses the CPU.
type Run struct{ OnGPU, CPUCodecs atomic.Bool }
