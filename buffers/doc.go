// Package buffers provides pooled, page-aligned, reference-counted host memory.
//
// Copying a picture in host memory takes several times as long as sending it to a GPU. So producers write
// straight into these buffers, which the first GPU stage to see them pins, and sinks read the ones that the
// GPU wrote. Without a GPU they are ordinary pooled memory.
//
// # Who owns a buffer
//
// Ordinary code never counts references. A pipeline does it, by these rules:
//
//   - An item holds the buffers that are in it: in its fields, elements and map values, and behind its
//     pointers. Not searched are fields tagged `penstock:"-"`, pointers to a struct that has a mutex,
//     interface values behind a pointer, and a type inside itself (the rest of a linked list).
//   - A stage's or sink's function borrows its item. Afterwards the pipeline releases what the result does
//     not hold. A bare slice of a buffer's bytes does not hold it. To keep a buffer elsewhere, Retain it.
//   - A buffer that is new in a function's result is handed over with it.
//   - Sources and calls take a reference of their own. All, channel and slice sinks and calls give their
//     items away, and the receiver may Release them.
//   - A shared buffer, as after a fan-out, is read-only.
//
// Forgetting Release costs speed only: the collector frees the memory, and it is never reused. Releasing
// too often panics. Under the race detector released memory is overwritten, so that a late read shows.
package buffers
