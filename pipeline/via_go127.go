//go:build go1.27

package pipeline

// Via sends the stream through a stage. Call it directly, not through a method value: before Go 1.27 it
// takes only stages that keep the item type.
func (s Stream[T]) Via[U any](st Stage[T, U]) Stream[U] { return Via(s, st) }
