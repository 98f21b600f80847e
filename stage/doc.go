// Package stage has the CPU operators, and sources and sinks of plain Go values.
//
// Every operator is a [pipeline.Stage] value. Unless its comment says otherwise, it
//
//   - runs within the call that gives it an item, with no queue or goroutine, for a few nanoseconds an item;
//   - keeps order, and holds no item back;
//   - lends the item to its function (see package buffers), and passes acks through;
//   - starts afresh in each run, and for each key of [Keyed].
//
// What is common to all stages, such as a name, retries and the error policy, is set by the methods of
// [pipeline.Stage]. An [Option] is particular to some operators; given to another, it is an error from Run.
package stage
