package gpustage

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"
)

// A State is memory that an op keeps from item to item, on the device. Each run starts from the first
// value. Its methods are safe to call while a run is going on.
type State[T any] struct{ s *state }

// AnyState is a [State] of any element type.
type AnyState interface{ core() *state }

func (s State[T]) core() *state { return s.s }

type state struct {
	first []byte
	keyed bool
	idle  time.Duration
	err   error

	mu     sync.Mutex
	stores []*cellStore // of the runs going on, the latest last
	ended  *cellStore   // of the last run that ended
}

// NewState returns state that starts as first. With no elements, each plan says how large it is: see
// [Plan.State].
func NewState[T any](first ...T) State[T] {
	return State[T]{&state{first: bytes.Clone(Bytes(first)), err: checkElem(reflect.TypeFor[T]())}}
}

// PerKey returns state like s that is kept for each key, such as a camera: see [Key]. A key that has had no
// item for idle is forgotten; 0 keeps keys for the whole run.
func (s State[T]) PerKey(idle time.Duration) State[T] {
	keyed := &state{first: s.s.first, keyed: true, idle: idle, err: s.s.err}
	if idle < 0 {
		keyed.err = fmt.Errorf("the idle time of a key must not be negative, got %v", idle)
	}
	return State[T]{keyed}
}

// Reset gives the key's state its first value again, for the items that enter the stage from now on. State
// without keys has the key "".
func (s State[T]) Reset(key string) {
	s.s.mu.Lock()
	defer s.s.mu.Unlock()
	for _, store := range s.s.stores {
		store.forget(key)
	}
	if s.s.ended != nil {
		s.s.ended.forget(key)
	}
}

// Read returns a copy of the key's state in the latest run, also after that has ended. It includes every
// item that has left the stage, and never part of an item. For a key without items it is the first value.
func (s State[T]) Read(key string) ([]T, error) {
	s.s.mu.Lock()
	store := s.s.ended
	if n := len(s.s.stores); n > 0 {
		store = s.s.stores[n-1]
	}
	s.s.mu.Unlock()

	data := s.s.first
	if store != nil {
		var err error
		if data, err = store.read(key); err != nil {
			return nil, fmt.Errorf("reading state: %w", err)
		}
	}
	out := As[T](heapBytes(len(data)))
	copy(Bytes(out), data)
	return out, nil
}

// open starts the state of one run.
func (s *state) open() *cellStore {
	store := &cellStore{state: s, cells: map[string]*cell{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stores = append(s.stores, store)
	return store
}

func (s *state) end(store *cellStore) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stores = slices.DeleteFunc(s.stores, func(other *cellStore) bool { return other == store })
	s.ended = store
}
