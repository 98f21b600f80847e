// Package cuda calls NVIDIA's driver API and NVRTC without cgo. Every call is checked, and an
// [Error] gives the call, CUDA's name for the result and what to do about it.
//
// Most programs never need it: package gpustage owns contexts, threads and memory. An op that
// launches kernels of its own meets [Stream], [Function], [Args] and [Ptr].
//
// # Threads
//
// CUDA keeps the current context per OS thread. Methods that create or release something may be
// called from any goroutine. The methods that enqueue or await work, those of [Stream] and [Event],
// are too hot to switch contexts: call them between [Context.Bind] and [Context.Unbind], or in
// [Context.Do]. They do not allocate. A GPU stage calls its ops on a thread that is bound already.
//
// # Ownership
//
// Whoever creates a resource releases it, before closing the context. No finalizer does. Host memory
// belongs to the GPU from the call that enqueues a copy until the stream has passed that copy.
//
// # Order and blocking
//
// Work on one stream runs in order; streams are ordered against each other by events alone.
// Synchronize blocks its thread and cannot be cancelled. Freeing, unregistering, and loading or
// unloading a module wait for running kernels, so they first make Penstock's resident kernels leave.
//
// # Builds without CUDA
//
// With the tag nocuda, and on any system but Linux, the API is the same and [Devices] and [Open]
// return an [ErrNoGPU] that says why.
package cuda
