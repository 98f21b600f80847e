//go:build !amd64 || purego

package row

func mixVectors(_, _, _, _ []byte, _ *Blend) int                                  { return 0 }
func split3Vectors(_, _, _, _ []byte) int                                         { return 0 }
func merge3Vectors(_, _, _, _ []byte) int                                         { return 0 }
func split2Vectors(_, _, _ []byte) int                                            { return 0 }
func merge2Vectors(_, _, _ []byte) int                                            { return 0 }
func halveVectors(_, _, _ []byte) int                                             { return 0 }
func weighVectors(_ []int16, _ []byte, _ []int, _ []int16, _ int) int             { return 0 }
func slideVectors(_ []byte, _ []int16, _ int, _ []int16, _ int) int               { return 0 }
func resampleVectors(_ []byte, _ []int16, _ int, _ []int32, _ []int16, _ int) int { return 0 }
func stencilVectors(_, _ []byte, _ []int, _ []int16, _ int32, _ int) int          { return 0 }
func sobelVectors(_, _, _, _ []byte) int                                          { return 0 }
func minVectors(_, _, _ []byte) int                                               { return 0 }
func maxVectors(_, _, _ []byte) int                                               { return 0 }
