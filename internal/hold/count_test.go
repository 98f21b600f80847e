package hold

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAProgramWithoutBuffersSearchesNothing(t *testing.T) {
	defer counting.Store(counting.Swap(false))
	holder, item := For[map[string]any](), map[string]any{"tags": []any{"a", "b"}}
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		holder.Retain(item)
		holder.Append(nil, item)
	}))
}
