package gpujpeg

import "errors"

// ErrRefused matches the errors after which the CPU should do the work. Any other error means that the GPU
// has failed.
var ErrRefused = errors.New("the GPU cannot take the picture")

// A refusal is an ErrRefused that gives the reason.
type refusal string

func (r refusal) Error() string { return string(r) }

func (refusal) Is(target error) bool { return target == ErrRefused }
