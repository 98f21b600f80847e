//go:build !amd64 || purego

package gpujpeg

func unstuffVectors(*byte, []byte) (written, read int) { return 0, 0 }
