// Package gostreams runs the sources, flows and sinks of github.com/reugn/go-streams inside a Penstock
// pipeline, and Penstock's stages inside one of theirs.
//
// It does not import go-streams. Its functions are generic in that library's Flow and Sink interfaces, which
// are inferred or named as [streams.Flow, streams.Sink].
//
// Their constructors start goroutines, so [Source], [Stage] and [Sink] take a factory, which each run calls.
// Their channels carry no acks, so neither a [Stage] nor a [Sink] can follow a source that waits for them.
// Items are given away to their side, and those from it are not released, so pooled buffers that cross are
// left to the collector. A value of the wrong type is an error that names both types.
package gostreams
