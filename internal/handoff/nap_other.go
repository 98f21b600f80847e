//go:build !linux

package handoff

import "time"

func nap(d time.Duration) { time.Sleep(d) }
