package gpustage

import (
	"syscall"
	"time"
)

// nap puts the thread to sleep in the kernel. time.Sleep would take a millisecond, however short d is.
func nap(d time.Duration) {
	interval := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&interval, nil) // a signal only makes it shorter
}
