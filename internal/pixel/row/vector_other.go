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
func pickVectors(_, _, _ []byte, _ []int, _ byte) bool                            { return false }
func unsharpVectors(_, _ []byte, _, _ int) int                                    { return 0 }
func coverVectors(_, _, _ []byte) int                                             { return 0 }
func demosaicVectors(_, _, _, _, _, _ []byte, _ int) int                          { return 0 }
func followVectors(_, _ []byte, _ []int32, _, _ int32) (n, count int)             { return 0, 0 }

func countAlphaVectors(_ []byte, _ byte) (n, count int)                        { return 0, 0 }
func opaqueVectors(_ []byte) (n int, all byte)                                 { return 0, 255 }
func visibleVectors(_, _, _ []byte) int                                        { return 0 }
func keepAlphaVectors(_, _ []byte) int                                         { return 0 }
func keepAlphaAndHiddenVectors(_, _ []byte) int                                { return 0 }
func overWhiteVectors(_, _ []byte) int                                         { return 0 }
func weighByAlphaVectors(_ []float64, _ []byte, _ []int, _ []int16, _ int) int { return 0 }
func resampleByAlphaVectors(_ []byte, _ []float64, _ []int32, _ []float64, _ float64, _ []byte) int {
	return 0
}

// NewAlphaBlur returns nil, since the blur needs vector code.
func NewAlphaBlur(_ []int16, _ int) *AlphaBlur { return nil }

func (*AlphaBlur) vectors(_, _ []byte, _ *BlurRows, _ []float32, _ []byte) {}

func medianVectors(_ []byte, _ Window, _ []byte) bool { return false }

func visibleMedianVectors(_ []byte, _ Window, _ []byte) bool { return false }

func warpVectors(_ *Warp, _, _ []byte, _ *[3]float64) int { return 0 }

func reorderVectors(_, _ []byte, _ Order) int { return 0 }
func reverseVectors(_, _ []byte, _ int) int   { return 0 }
