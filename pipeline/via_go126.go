//go:build !go1.27

package pipeline

// Via sends the stream through a stage that keeps the item type. From Go 1.27 on it takes any stage; until
// then the function [Via] does. Call it directly, not through a method value.
func (s Stream[T]) Via(st Stage[T, T]) Stream[T] { return Via(s, st) }
