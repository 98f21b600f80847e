//go:build !linux

package gpustage

import "time"

// nap is never reached: only Linux has GPUs.
func nap(d time.Duration) { time.Sleep(d) }
