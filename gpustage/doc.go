// Package gpustage runs ops on a GPU as a stage of a pipeline, or on the CPU where there is no GPU.
//
//	edges := gpustage.New(kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Sobel())
//
// [New] works on frames, [Of] on slices too, [Field] on part of a struct, and [Source] makes items from
// nothing. An [Op] is a built-in from package kernels or your own. The stage owns the threads, contexts,
// streams and memory. Ops of one stage, and adjacent stages whose options agree, hand over on the device.
//
// # Who owns an item
//
// The stage takes over its input and never writes to it. Results are pooled buffers that follow the rules of
// package buffers; an item that no op had to change leaves as it came. An op borrows the memory of a [Call]
// or a [Work].
//
// # What blocks
//
// A stage holds two items, or batches, for each slot, and up to six while thousands pass in a second. Then it
// holds up the stage before it. No item waits for a later one unless [Batch] says so. After a cancel the stage
// waits for the work that is on the GPU, because a buffer that a copy still uses is never reused.
//
// In stream mode a [pipeline.Service.Call] that is alone waits for its ops on its own goroutine, which is
// quickest, and notices a cancel only after them. One whose context has a deadline leaves the waiting to the
// stage, and returns as soon as that context ends. So does every call in [Handoff] mode on a GPU.
//
// # What keeps order
//
// Items leave in the order in which they came, over any number of slots, devices and cores. An op with
// [State] sees the items of each key once and in that order.
//
// # Errors
//
// An error of a plan, a Launch or a Go twin fails its item, which the stage's error policy handles. A failed
// call of the driver ends the run.
package gpustage
