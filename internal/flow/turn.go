package flow

// Turn is a mutex for holding across Push, which may block for long. Unlike with a sync.Mutex, time moves on
// in a testing/synctest bubble while a goroutine waits for it.
type Turn chan struct{}

// NewTurn returns an unlocked Turn.
func NewTurn() Turn { return make(Turn, 1) }

// Lock waits for the turn.
func (t Turn) Lock() { t <- struct{}{} }

// TryLock takes the turn if it is free.
func (t Turn) TryLock() bool {
	select {
	case t <- struct{}{}:
		return true
	default:
		return false
	}
}

// Unlock passes the turn on.
func (t Turn) Unlock() { <-t }
