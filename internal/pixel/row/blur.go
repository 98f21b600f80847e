package row

// An AlphaBlur is [WeighByAlpha] and [ResampleByAlpha] in float32, for weights that are the same for every pixel and
// not negative. It is several times as fast, and says which of its results may be wrong by 1.
//
//nolint:unused,nolintlint // Only the code for amd64 reads the errors.
type AlphaBlur struct {
	across    []float32 // the weights along a row, scaled to give sums with 16 fractional bits
	tolerance float32   // the greatest relative error of a quotient of two sums
	slack     int       // the greatest error of a sum of opaque pixels, in its last bits
}

// BlurStep is the number of pixels that an [AlphaBlur] makes at a time.
const BlurStep = 16

// BlurRows are the source of one row of a blur.
type BlurRows struct {
	Pix     []byte
	Offsets []int   // where the rows start
	Weights []int16 // of the rows; an even number, of which the last is 0 if the rows are an odd number
	Middle  int     // where the row starts whose colours are taken where nothing is visible
	Opaque  bool    // all the rows are, and they are as many as the weights of the blur

	// Rows that are not opaque are multiplied by their alpha only once, and then kept in a ring, with 8 bytes for a pixel.
	Ring   []byte
	Slots  []int // where the rows start in the ring
	Rows   int   // how many rows there are
	InRing int   // how many of them, from the first, are in the ring already; [AlphaBlur.Row] adds the others
}

// Row makes the pixels of dst, whose number is a multiple of [BlurStep]. The first is made from the pixels at the start
// of the source rows. For each eight pixels a byte of doubts is set, to 0 if they are surely right and else to 1. Sums is scratch
// memory for the samples of one source row.
func (b *AlphaBlur) Row(dst, doubts []byte, src *BlurRows, sums []float32) {
	sums = sums[:len(dst)+4*(len(b.across)-1)]
	checkRows(src.Pix, src.Offsets[:len(src.Weights)], len(sums))
	b.vectors(dst, doubts[:len(dst)/32], src, sums, src.Pix[src.Middle+len(b.across)/2*4:][:len(dst)])
}
