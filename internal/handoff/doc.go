// Package handoff is the host's side of flag handoff: it passes slots of mapped memory to a resident
// kernel and back by sequence numbers, with no driver call for an item. penstock.cuh is the kernel's
// side, and docs/handoff.md explains the protocol.
//
// One protocol serves both directions. For request and response, the host posts a slot when it has an
// item. With the GPU as master, the host posts every slot empty as soon as it has read it, so the kernel
// runs ahead at its own pace until the ring is full.
//
// A slot belongs to the kernel from [Link.Send] until [Link.Receive] returns it, and to the receiver
// from then until the Send that reuses it. Answers come in the order sent. Only Receive waits for an
// item. Reserve, Paused, Between and Close wait for the kernel to leave, for at most the time limit.
//
// No kernel stays longer than its lease, because frees and module loads anywhere in the process wait for
// it. While items keep coming, a goroutine replaces it before the lease ends, so that no item waits for
// a launch. Otherwise whoever sends or awaits an item sees that the kernel has left, and launches it.
// That is why an item cannot be lost to a kernel that is just leaving: the waiter polls for both.
package handoff
