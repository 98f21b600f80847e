package gpujpeg

import (
	"bytes"
	"encoding/binary"

	"github.com/penstock-go/penstock/frame"
)

// The markers of ITU-T T.81, table B.1.
const (
	sof0, sof2, dht    = 0xc0, 0xc2, 0xc4
	rst0, eoi, sos     = 0xd0, 0xd9, 0xda
	dqt, dri, comment  = 0xdb, 0xdd, 0xfe
	app0, app14, app15 = 0xe0, 0xee, 0xef
)

const (
	leastSide, mostSide = 32, 16384 // nvJPEG has limits and faults at both ends
	mostBytes           = 1 << 28   // the kernel counts bits in a uint32
	tableCount          = 4         // two Huffman tables for DC, then two for AC
	tableHead           = 16        // a table starts with the number of codes of each length
)

const (
	errDamaged         = refusal("its data is damaged or irregular")
	errUnusual         = refusal("its header is unusual")
	errUnusualSampling = refusal("its chroma sampling is unusual")
	errSeveralScans    = refusal("it has several scans")
)

// Header describes a plain JPEG: baseline, in one scan, and gray or YCbCr 4:4:4, 4:2:2, 4:4:0 or 4:2:0.
type Header struct {
	width, height  int
	shiftX, shiftY int    // of chroma
	components     []byte // as the frame header has them, three bytes each
	selectors      []byte // as the scan header has them, two bytes each
	huffman        [tableCount][]byte
	quantizers     [4][]byte // in zigzag order
	restart        int       // units between restart markers, or 0
	jfif, adobeRGB bool
	scan           []byte // and all that follows it
}

// ReadHeader returns the header of a picture for nvJPEG, or a refusal that says why it is none.
func ReadHeader(data []byte) (h Header, err error) {
	if !bytes.HasPrefix(data, []byte{0xff, 0xd8}) {
		return h, errUnusual
	}
	for rest := data[2:]; h.selectors == nil; {
		if len(rest) < 4 || rest[0] != 0xff {
			return h, errUnusual
		}
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			return h, errUnusual
		}
		if err := h.segment(rest[1], rest[4:end]); err != nil {
			return h, err
		}
		rest = rest[end:]
		h.scan = rest
	}
	switch {
	case !h.gray() && !h.jfif && (h.adobeRGB || h.components[0] == 'R'):
		return h, refusal("it is coded as RGB")
	case min(h.width, h.height) < leastSide:
		return h, refusal("it is tiny")
	case max(h.width, h.height) > mostSide || len(data) > mostBytes:
		return h, refusal("it is huge")
	// A block takes two bits or more. This keeps a few bytes from claiming much memory.
	case 4*len(h.scan) < h.units()*h.unitBlocks() || len(h.scan) < 3*h.segments():
		return h, errDamaged
	case bytes.LastIndex(h.scan, []byte{0xff, eoi}) < 0:
		return h, errDamaged
	}
	return h, nil
}

func (h *Header) segment(marker byte, body []byte) error {
	switch {
	case marker == sof0 && h.components == nil:
		return h.readFrame(body)
	case marker == sof2:
		return refusal("it is progressive")
	case marker == sos && h.components != nil:
		return h.readScan(body)
	case marker == dht:
		return h.readHuffman(body)
	case marker == dqt:
		return h.readQuantizers(body)
	case marker == dri && len(body) == 2:
		h.restart = int(binary.BigEndian.Uint16(body))
	case marker == app0 && len(body) >= 5:
		h.jfif = bytes.HasPrefix(body, []byte("JFIF\x00"))
	case marker == app14 && len(body) >= 12 && bytes.HasPrefix(body, []byte("Adobe")):
		h.adobeRGB = body[11] == 0
	case marker != comment && (marker < app0 || marker > app15):
		return errUnusual
	}
	return nil
}

func (h *Header) readFrame(body []byte) error {
	if len(body) < 9 || len(body) != 6+3*int(body[5]) || body[0] != 8 {
		return errUnusual
	}
	h.height, h.width = int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
	c := body[6:]
	h.components, h.shiftX, h.shiftY = c, int(c[1]>>4)-1, int(c[1]&15)-1
	switch {
	case len(c) == 12:
		return refusal("it is CMYK")
	case len(c) == 3 && c[1] == 0x11:
	case len(c) != 9 || uint(h.shiftX) > 1 || uint(h.shiftY) > 1 || c[4] != 0x11 || c[7] != 0x11:
		return errUnusualSampling
	case c[0] == c[3] || c[0] == c[6] || c[3] == c[6]:
		return errUnusual
	}
	return nil
}

func (h *Header) readScan(body []byte) error {
	n := len(h.components) / 3
	if len(body) != 4+2*n || int(body[0]) != n {
		return errSeveralScans
	}
	h.selectors = body[1 : 1+2*n]
	for i := range n {
		tables, quantizer := h.selectors[2*i+1], h.components[3*i+2]
		if h.selectors[2*i] != h.components[3*i] || tables&^0x11 != 0 || quantizer > 3 || h.quantizers[quantizer] == nil {
			return errUnusual
		}
		if dc, ac := h.tablesOf(i); h.huffman[dc] == nil || h.huffman[ac] == nil {
			return errUnusual
		}
	}
	if string(body[1+2*n:]) != "\x00\x3f\x00" { // all coefficients, at full precision
		return errUnusual
	}
	return nil
}

// tablesOf returns a component's places in huffman.
func (h *Header) tablesOf(component int) (dc, ac byte) {
	tables := h.selectors[2*component+1]
	return tables >> 4, 2 + tables&15
}

func (h *Header) readHuffman(body []byte) error {
	for len(body) > 0 {
		if len(body) < 1+tableHead || body[0]&^0x11 != 0 {
			return errUnusual
		}
		symbols, next := 0, 0
		for _, count := range body[1 : 1+tableHead] {
			symbols, next = symbols+int(count), 2*next+int(count)
		}
		end := 1 + tableHead + symbols
		if symbols == 0 || symbols > 256 || end > len(body) || next >= 1<<tableHead { // a code of all ones is padding
			return errUnusual
		}
		h.huffman[body[0]>>3|body[0]&1], body = body[1:end], body[end:]
	}
	return nil
}

func (h *Header) readQuantizers(body []byte) error {
	for ; len(body) > 0; body = body[65:] {
		if len(body) < 65 || body[0] > 3 {
			return errUnusual
		}
		h.quantizers[body[0]] = body[1:65]
	}
	return nil
}

func (h *Header) gray() bool { return len(h.components) == 3 }

// units counts the minimum coded units.
func (h *Header) units() int { return ceilDiv(h.width, 8<<h.shiftX) * ceilDiv(h.height, 8<<h.shiftY) }

func (h *Header) unitBlocks() int { return 1<<(h.shiftX+h.shiftY) + len(h.components)/3 - 1 }

// segments counts the stretches between restart markers.
func (h *Header) segments() int {
	if h.restart == 0 {
		return 1
	}
	return ceilDiv(h.units(), h.restart)
}

// Layout returns what the picture decodes to with an EXIF orientation. It is what the CPU's decoder gives.
func (h *Header) Layout(orientation int) frame.Layout {
	l := frame.Layout{Format: frame.I444, Range: frame.Full, Width: h.width, Height: h.height}
	switch {
	case h.gray():
		l = frame.Layout{Format: frame.Gray, Width: h.width, Height: h.height}
	case h.shiftX == 1 && h.shiftY == 1 && (orientation == 1 || (h.width|h.height)&1 == 0):
		l.Format = frame.I420
	case h.shiftX == 1 && orientation == 1:
		l.Format = frame.YUYV
	}
	if turns[orientation].transpose == 1 {
		l.Width, l.Height = l.Height, l.Width
	}
	return l.Packed()
}
