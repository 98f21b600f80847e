package gpujpeg

import (
	"bytes"
	"encoding/binary"
	goimage "image"
	"image/jpeg"
	"math"
	"slices"
)

// encodeTables mirrors Tables in encode.cu.
type encodeTables struct {
	cosines [8][8]float32
	scales  [2][64]float32
	codes   [tableCount][256]uint32
	zigzag  [64]byte
}

// A template is the start of a JPEG that package image/jpeg has written, up to its scan. Taking the header and the
// tables from there makes a quality mean the same on the GPU as on the CPU.
type template struct {
	Header
	head []byte
}

func newTemplate(gray bool, quality int) (t template, err error) {
	bounds := goimage.Rect(0, 0, leastSide, leastSide)
	var picture goimage.Image = goimage.NewRGBA(bounds)
	if gray {
		picture = goimage.NewGray(bounds)
	}
	var file bytes.Buffer
	if err := jpeg.Encode(&file, picture, &jpeg.Options{Quality: quality}); err != nil {
		return t, err
	}
	t.Header, err = ReadHeader(file.Bytes())
	t.head = file.Bytes()[:file.Len()-len(t.scan)]
	return t, err
}

// jfif is the segment of JFIF 1.01 with square pixels, which Go's encoder leaves out and some programs look for.
const jfif = "\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"

// header returns the header for a picture of a size, with restart markers so many units apart.
func (t *template) header(width, height, restart int) []byte {
	// The frame header ends with the height, the width, the number of components and the components.
	size := cap(t.head) - cap(t.components) - 5
	// The scan header has its marker, its length and the number of components before the selectors.
	scan := cap(t.head) - cap(t.selectors) - 5
	h := slices.Concat(t.head[:2], []byte(jfif), t.head[2:scan], []byte{0xff, dri, 0, 4, byte(restart >> 8), byte(restart)}, t.head[scan:])
	binary.BigEndian.PutUint16(h[len(jfif)+size:], uint16(height))
	binary.BigEndian.PutUint16(h[len(jfif)+size+2:], uint16(width))
	return h
}

// tables needs the template of a picture in colour.
func (t *template) tables() *encodeTables {
	tables := &encodeTables{zigzag: zigzag()}
	for k := range 8 {
		for i := range 8 {
			tables.cosines[k][i] = float32(math.Cos(float64((2*i+1)*k)*math.Pi/16) * math.Sqrt(float64(min(k+1, 2))/8))
		}
	}
	for i := range tables.scales {
		for k, quantizer := range t.quantizers[i] {
			tables.scales[i][k] = 1 / float32(quantizer)
		}
	}
	for i, stored := range t.huffman {
		symbols, next := stored[tableHead:], uint32(0)
		for length, count := range stored[:tableHead] {
			for _, symbol := range symbols[:count] {
				tables.codes[i][symbol] = next<<8 | uint32(length+1)
				next++
			}
			symbols, next = symbols[count:], 2*next
		}
	}
	return tables
}

// zigzag returns the places in a block in the order of a scan: diagonal by diagonal, going down on the odd ones.
func zigzag() (order [64]byte) {
	next := 0
	for diagonal := range 15 {
		for i := max(0, diagonal-7); i <= min(diagonal, 7); i++ {
			x, y := i, diagonal-i
			if diagonal%2 == 1 {
				x, y = y, x
			}
			order[next] = byte(8*y + x)
			next++
		}
	}
	return order
}
