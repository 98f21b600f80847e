package row

// An Order says which byte of a source pixel gives each byte of a pixel of the result. A fourth byte is 255.
type Order struct {
	From     [3]byte
	Dst, Src int // the bytes of a pixel: 3 or 4
}

// Reorder copies pixels to another order of channels.
func Reorder(dst, src []byte, o Order) {
	n := len(dst) / o.Dst
	src = src[:n*o.Src]
	for x := reorderVectors(dst, src, o); x < n; x++ {
		to, from := dst[x*o.Dst:][:o.Dst], src[x*o.Src:]
		to[o.Dst-1] = 255
		to[0], to[1], to[2] = from[o.From[0]], from[o.From[1]], from[o.From[2]]
	}
}

// Reverse copies pixels in the opposite order.
func Reverse(dst, src []byte, channels int) {
	src = src[:len(dst)]
	x := reverseVectors(dst, src, channels)
	Walk(dst[x:], src, len(src)-x-channels, -channels, channels)
}

// Walk copies the pixels that lie step bytes apart, from src[at] on.
func Walk(dst, src []byte, at, step, channels int) {
	switch channels {
	case 1:
		for x := range dst {
			dst[x], at = src[at], at+step
		}
	case 2:
		for x := 0; x+2 <= len(dst); x, at = x+2, at+step {
			*(*[2]byte)(dst[x : x+2]) = [2]byte(src[at : at+2])
		}
	case 3:
		for x := 0; x+3 <= len(dst); x, at = x+3, at+step {
			to, from := dst[x:x+3], src[at:at+3]
			to[0], to[1], to[2] = from[0], from[1], from[2]
		}
	default:
		for x := 0; x+4 <= len(dst); x, at = x+4, at+step {
			*(*[4]byte)(dst[x : x+4]) = [4]byte(src[at : at+4])
		}
	}
}
