package pixel

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A stage plans again whenever the size of its frames changes, and the garbage shows in resident memory.
func TestAnAxisAllocatesNothingForEachSample(t *testing.T) {
	for filter := Auto; filter <= Area; filter++ {
		assert.Less(t, testing.AllocsPerRun(3, func() { ResizeAxis(640, Span{Len: 1920}, 1, filter) }), 20.0, filter)
	}
}
