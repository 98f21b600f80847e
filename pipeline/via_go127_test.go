//go:build go1.27

package pipeline_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/stage"
)

func TestTheViaMethodChangesTheItemType(t *testing.T) {
	var got [][]int
	require.NoError(t, count(3).Via(stage.Batch[int](2, 0)).To(stage.ToSlice(&got)).Run(t.Context()))
	assert.Equal(t, [][]int{{0, 1}, {2}}, got)
}
