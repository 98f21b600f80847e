package buffers

import "github.com/penstock-go/penstock/internal/pool"

// Stats describes the process's pool.
type Stats struct {
	InUse       int   // buffers that are neither released nor collected
	InUseBytes  int64 // their memory
	IdleBytes   int64 // memory that waits for reuse; it is given up after 5 to 10 seconds
	PinnedBytes int64 // the part of both that is registered with a GPU driver
}

// ReadStats returns the pool's present state.
func ReadStats() Stats {
	s := Stats{PinnedBytes: pool.PinnedBytes()}
	s.InUse, s.InUseBytes, s.IdleBytes = pool.Usage()
	return s
}

// SetPinnedBudget limits the pool's pinned memory, and returns the previous limit; at first it is 2 GiB.
// Buffers beyond it reach the GPU through a staging copy. What is pinned already stays so.
func SetPinnedBudget(bytes int64) int64 { return pool.SetBudget(bytes) }

// Trim unpins and gives up all idle memory now.
func Trim() { pool.Trim() }
