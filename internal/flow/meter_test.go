package flow_test

import (
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/penstock-go/penstock/internal/flow"
)

func TestTheNoteWithTheLastCountStays(t *testing.T) {
	var m flow.Meter
	var counters sync.WaitGroup
	for range 8 {
		counters.Go(func() {
			m.CountNote("note", "counter", func(count int64) string {
				for range 100 * (8 - count) { // An earlier count takes longer to be noted.
					runtime.Gosched()
				}
				return strconv.FormatInt(count, 10)
			})
		})
	}
	counters.Wait()
	notes, _, _ := m.Extras()
	assert.Equal(t, "8", notes["note"])
}
