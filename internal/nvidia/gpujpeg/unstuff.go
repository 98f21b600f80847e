package gpujpeg

import "bytes"

// unstuff copies the bytes of a scan up to its next marker, without the zero that follows each 0xff. It returns how many it
// has written, and src from the marker on, or nil if there is none. dst must be as long as src.
func unstuff(dst, src []byte) (written int, rest []byte) {
	if len(src) == 0 {
		return 0, nil
	}
	written, read := unstuffVectors(&dst[:len(src)][0], src)
	for rest = src[read:]; ; {
		n := bytes.IndexByte(rest, 0xff)
		if n < 0 || n+1 == len(rest) {
			return written, nil
		}
		if rest[n+1] != 0 {
			return written + copy(dst[written:], rest[:n]), rest[n:]
		}
		written, rest = written+copy(dst[written:], rest[:n+1]), rest[n+2:]
	}
}
