// Package gpucodec is the seam between a GPU stage and a picture codec, which lets pixels stay on the
// device from decoding to encoding.
//
// A stage whose input is a [Picture] starts with a decoder, and one whose output is a Picture ends with an
// encoder. Such stages need no ops of their own, and merge with the GPU stages between them:
//
//	decode := gpustage.Of[gpucodec.Picture, *frame.Frame](gpucodec.Part(d, nil).(gpustage.Part))
//	encode := gpustage.Of[*frame.Frame, gpucodec.Picture](gpucodec.Part(nil, e).(gpustage.Part))
//
// Each slot of the stage then has a goroutine and a session of its own, so that as many batches as there
// are slots are decoded at once. Results leave in order, and an error fails one picture alone.
package gpucodec

import (
	"errors"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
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

// ErrRefused, as a task's error, sends the picture to the codec's CPU method. As the error of Open it does
// so for all pictures, and what it is wrapped in says why.
var ErrRefused = errors.New("the GPU's codec cannot take it")

// Session is a codec at work on one stream. Its methods are called one at a time, with the context current.
type Session interface {
	// Run works on a batch. A decoder may return once its work is enqueued: Data stays valid until the
	// stream has passed it. An encoder returns when every Data is set. An error ends the run.
	Run(batch []Task) error
	Close() error
}

// Decoder makes pixels of compressed pictures.
type Decoder interface {
	Open(*cuda.Stream) (Session, error)
	// Decode decodes on the CPU, to a frame of p's layout. It is called from many goroutines.
	Decode(p Picture) (*frame.Frame, error)
}

// Encoder compresses pictures.
type Encoder interface {
	Open(*cuda.Stream) (Session, error)
	// Takes reports whether the picture is one to encode. Others leave the stage as a Picture with a Frame.
	Takes(frame.Layout, *frame.Meta) bool
	// Encode encodes on the CPU, and only borrows f. It is called from many goroutines.
	Encode(f *frame.Frame) ([]byte, error)
}

// Part returns the gpustage.Part that gives a stage its decoder or encoder; the other is nil. Package
// gpustage sets it, which keeps the seam out of that package's API.
var Part func(Decoder, Encoder) any
