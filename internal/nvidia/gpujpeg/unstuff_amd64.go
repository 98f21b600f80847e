//go:build !purego

package gpujpeg

// unstuffVectors does the work of unstuff up to a marker, or until 16 bytes or fewer are left. It may write junk past
// the bytes that it reports, but never more than len(src) in all.
//
//go:noescape
func unstuffVectors(dst *byte, src []byte) (written, read int)
