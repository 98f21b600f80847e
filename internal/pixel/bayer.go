package pixel

import (
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
)

// IsBayer reports whether a format is a sensor's mosaic.
func IsBayer(f frame.Format) bool { return frame.BayerRGGB <= f && f <= frame.BayerGBRG }

// redAt returns where red lies in each 2×2 block of a mosaic.
func redAt(f frame.Format) (x, y int) {
	if f == frame.BayerBGGR || f == frame.BayerGRBG {
		x = 1
	}
	if f == frame.BayerBGGR || f == frame.BayerGBRG {
		y = 1
	}
	return x, y
}

// rowColour returns the channel that shares row y with green, and the parity of the columns that hold it.
func rowColour(f frame.Format, y int) (channel, parity int) {
	redX, redY := redAt(f)
	if y%2 == redY {
		return 0, redX
	}
	return 2, 1 - redX
}

// demosaic interpolates each missing sample from its nearest two or four neighbours of that colour.
func demosaic(dst samples, above, here, below []byte, f frame.Format, y int) {
	channel, parity := rowColour(f, y)
	own, green, other := dst[channel], dst[1], dst[2-channel]
	last := len(here) - 1
	if last > 1 {
		row.Demosaic(own[1:last], green[1:], other[1:], above, here, below, 1-parity)
	}
	for _, x := range [...]int{0, last} {
		l, r := Reflect(x-1, len(here)), Reflect(x+1, len(here))
		around := [...]byte{above[l], above[x], above[r], here[l], here[x], here[r], below[l], below[x], below[r]}
		row.Demosaic(own[x:x+1], green[x:], other[x:], around[:], around[3:], around[6:], (x+parity)%2)
	}
}

func mosaic(dst []byte, s samples, f frame.Format, y int) {
	channel, parity := rowColour(f, y)
	copy(dst, s[1])
	for x := parity; x < len(dst); x += 2 {
		dst[x] = s[channel][x]
	}
}
