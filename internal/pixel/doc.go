// Package pixel converts and resamples pictures on the CPU. It is the arithmetic behind the twins of the
// convert and resize ops, and what sinks use to get the format and size that they write.
//
// Everything is done in integers with coefficients that the kernels are given too, so both give the same
// bytes. Functions borrow their frames, run on the caller's goroutine, and may be called concurrently.
package pixel
