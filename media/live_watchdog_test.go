package media

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestADecoderIsNotStuckWhileItWaitsForOthersToBeCreated(t *testing.T) {
	for creating, want := range map[time.Duration]time.Duration{
		0: 5 * time.Second, 8500 * time.Millisecond: 10 * time.Second, time.Hour: time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			start, took := time.Now(), make(chan time.Duration)
			lastCreated := func() time.Time { return start.Add(min(time.Since(start), creating)) }
			watchDecoder(5*time.Second, lastCreated, func() { took <- time.Since(start) })
			assert.Equal(t, want, <-took)
		})
	}
}
