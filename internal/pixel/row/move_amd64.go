//go:build !purego

package row

// Each step of the assembly loads and stores 16 bytes, however many of them are whole pixels.

func reorderVectors(dst, src []byte, o Order) int {
	steps := whole(max(len(dst)/o.Dst-2, 0), 4) / 4
	if steps > 0 {
		var order, ones shuffle
		for x := range 4 {
			order[x*o.Dst+3], ones[4*x+3] = zero, byte(255*(o.Dst-3))
			for c, from := range o.From {
				order[x*o.Dst+c] = byte(x*o.Src) + from
			}
		}
		shuffleAVX2(steps, &dst[0], &src[0], 4*o.Dst, 4*o.Src, &order, &ones)
	}
	return 4 * steps
}

// reversing[channels] turns round the pixels that end 16 bytes.
var reversing = func() (s [5]shuffle) {
	for channels := byte(1); channels <= 4; channels++ {
		for at := range byte(16) {
			s[channels][at] = 16 - (at/channels+1)*channels + at%channels
		}
	}
	return s
}()

func reverseVectors(dst, src []byte, channels int) int {
	step := 16 / channels * channels
	steps := whole(max(len(dst)-16+step, 0)/step, 1)
	if steps > 0 {
		shuffleAVX2(steps, &dst[0], &src[len(src)-16], step, -step, &reversing[channels], &shuffle{})
	}
	return steps * step
}

//go:noescape
func shuffleAVX2(n int, dst, src *byte, dstStep, srcStep int, order, ones *shuffle)
