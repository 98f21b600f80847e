package media_test

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"slices"
)

// The builders in this file make the kinds of file that Go's encoders do not write.

func segment(marker byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(len(body)+2)), body...)
}

// afterStart inserts segments at the start of a JPEG.
func afterStart(picture []byte, segments ...[]byte) []byte {
	return slices.Concat(picture[:2], slices.Concat(segments...), picture[2:])
}

func exif(order binary.AppendByteOrder, orientation uint16) []byte {
	b := []byte("MM")
	if order == binary.LittleEndian {
		b = []byte("II")
	}
	b = order.AppendUint16(order.AppendUint32(order.AppendUint16(b, 42), 8), 1)
	b = order.AppendUint32(order.AppendUint16(order.AppendUint16(b, 0x112), 3), 1)
	return append(order.AppendUint16(b, orientation), 0, 0, 0, 0, 0, 0)
}

func exifSegment(tiff []byte) []byte { return segment(0xe1, []byte("Exif\x00\x00"), tiff) }

// withoutTables takes the Huffman tables out of what Go's encoder wrote.
func withoutTables(picture []byte) []byte {
	at := bytes.Index(picture, []byte{0xff, 0xc4})
	return slices.Concat(picture[:at], picture[at+2+int(binary.BigEndian.Uint16(picture[at+2:])):])
}

// blockJPEG is 32×32 pixels whose top half has the first samples and whose bottom half has the second. Each
// component's sampling is given as in the frame header, such as 0x21. Its blocks have only a DC coefficient.
func blockJPEG(progressive bool, sampling []byte, top, bottom []int) []byte {
	start, last := byte(0xc0), byte(63)
	if progressive {
		start, last = 0xc2, 0
	}
	header, scan := []byte{8, 0, 32, 0, 32, byte(len(sampling))}, []byte{byte(len(sampling))}
	for i, s := range sampling {
		header, scan = append(header, byte(i+1), s, 0), append(scan, byte(i+1), 0)
	}
	var bits string
	before := make([]int, len(sampling))
	across, down := 4/int(sampling[0]>>4), 4/int(sampling[0]&15)
	for unit := range across * down {
		for i, s := range sampling {
			for range (s >> 4) * (s & 15) {
				value := [][]int{top, bottom}[2*unit/(across*down)][i] - 128
				bits += dcBits(value-before[i]) + "0"[:last/63] // a lone 0 ends a block
				before[i] = value
			}
		}
	}
	var data []byte
	for bits += "1111111"; len(bits) >= 8; bits = bits[8:] {
		var b byte
		_, _ = fmt.Sscanf(bits[:8], "%b", &b)
		if data = append(data, b); b == 0xff {
			data = append(data, 0)
		}
	}
	return slices.Concat([]byte{0xff, 0xd8},
		segment(0xdb, []byte{0}, bytes.Repeat([]byte{8}, 64)),
		segment(start, header),
		segment(0xc4, []byte{0, 0, 0, 0, 9}, make([]byte, 12), []byte{0, 1, 2, 3, 4, 5, 6, 7, 8}),
		segment(0xc4, []byte{0x10, 1}, make([]byte, 16)),
		segment(0xda, scan, []byte{0, last, 0}), data, []byte{0xff, 0xd9})
}

func dcBits(diff int) string {
	if diff == 0 {
		return "0000"
	}
	n := len(fmt.Sprintf("%b", max(diff, -diff)))
	if diff < 0 {
		diff += 1<<n - 1
	}
	return fmt.Sprintf("%04b%0*b", n, n, diff)
}

func chunk(kind string, data []byte) []byte {
	b := append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), kind...)
	b = append(b, data...)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b[4:]))
}

// grayPNG takes its rows as they are stored, each after its filter byte.
func grayPNG(w, h int, depth, interlace byte, rows ...byte) []byte {
	var packed bytes.Buffer
	z := zlib.NewWriter(&packed)
	_, _ = z.Write(rows)
	_ = z.Close()
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(w)), uint32(h))
	return slices.Concat([]byte("\x89PNG\r\n\x1a\n"), chunk("IHDR", append(header, depth, 0, 0, 0, interlace)),
		chunk("IDAT", packed.Bytes()), chunk("IEND", nil))
}

func floatTIFF() []byte {
	return tiffOf("", [][2]uint16{{256, 1}, {257, 1}, {258, 32}, {262, 1}, {339, 3}})
}

// faxTIFF has 8x8 pixels in Group 4, each row one run of "white".
func faxTIFF(photometric uint16) []byte {
	return tiffOf("\xff\x00\x10\x01", [][2]uint16{{256, 8}, {257, 8}, {258, 1}, {259, 4}, {262, photometric}, {273, 8}, {278, 8}, {279, 4}})
}

// tiffOf puts the strip at offset 8, before the tags.
func tiffOf(strip string, tags [][2]uint16) []byte {
	b := slices.Concat([]byte{'I', 'I', '*', 0, byte(8 + len(strip)), 0, 0, 0}, []byte(strip), []byte{byte(len(tags)), 0})
	for _, entry := range tags {
		b = append(binary.LittleEndian.AppendUint16(b, entry[0]), 3, 0, 1, 0, 0, 0, byte(entry[1]), 0, 0, 0)
	}
	return append(b, 0, 0, 0, 0)
}

func animatedWebP() []byte {
	return []byte("RIFF\x24\x00\x00\x00WEBPVP8X\x0a\x00\x00\x00\x02\x00\x00\x00\x07\x00\x00\x07\x00\x00" +
		"ANIM\x06\x00\x00\x00\x00\x00\x00\x00\x00\x00")
}

// flatY4M has frames of one colour. Each chroma plane has the given size.
func flatY4M(header string, picture, chroma image.Point, frames int, yuv [3]byte) []byte {
	one := slices.Concat([]byte("FRAME\n"), bytes.Repeat(yuv[:1], picture.X*picture.Y),
		bytes.Repeat(yuv[1:2], chroma.X*chroma.Y), bytes.Repeat(yuv[2:], chroma.X*chroma.Y))
	return append(fmt.Appendf(nil, "YUV4MPEG2 W%d H%d %s\n", picture.X, picture.Y, header), bytes.Repeat(one, frames)...)
}

func smallY4M(frames int) []byte {
	return flatY4M("F10:1", image.Pt(16, 16), image.Pt(8, 8), frames, [3]byte{100, 90, 200})
}
