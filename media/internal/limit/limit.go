// Package limit refuses pictures by the size in their header, before any memory is taken for them.
package limit

import (
	"errors"
	"fmt"
	"math"
)

// Pixels is the default limit: 256 megapixels.
const Pixels = 256_000_000

// Most is the limit where there is none but that of memory.
const Most = min(1<<36, math.MaxInt/16)

// maxSide is the longest side that a frame can have.
const maxSide = 1 << 24

// ErrTooLarge marks input that is past a limit.
var ErrTooLarge = errors.New("picture is too large")

// Check returns an error if a picture of this size has no pixels or more than pixels of them.
func Check(width, height, pixels int) error {
	switch {
	case width < 1 || height < 1:
		return fmt.Errorf("picture has no pixels: its size is %dx%d", width, height)
	case width > maxSide || height > maxSide:
		return fmt.Errorf("%w: %dx%d has a side above %d", ErrTooLarge, width, height, maxSide)
	case width > pixels/height:
		return fmt.Errorf("%w: %dx%d is above the limit of %d pixels; raise max_pixels if that size is meant",
			ErrTooLarge, width, height, pixels)
	}
	return nil
}
