package still

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"image/jpeg"
	"slices"
	"strings"

	anysampling "github.com/kovidgoyal/imaging/jpeg"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/pixel/row"
	"github.com/penstock-go/penstock/media/internal/exif"
	"github.com/penstock-go/penstock/media/internal/mjpeg"
	"github.com/penstock-go/penstock/media/internal/turbojpeg"
)

// The markers of ITU-T T.81, table B.1, and how the segments of some of them start.
const (
	sof0, sof2              = 0xc0, 0xc2
	app0, app1, app2, app14 = 0xe0, 0xe1, 0xe2, 0xee

	exifName    = "Exif\x00\x00"
	profileName = "ICC_PROFILE\x00"
)

// jpegSegment returns the content of the first segment with one of a range of markers that starts with name, or nil.
func jpegSegment(data []byte, first, last byte, name string) []byte {
	for marker, segment := range mjpeg.Segments(data) {
		if marker >= first && marker <= last && bytes.HasPrefix(segment[4:], []byte(name)) {
			return segment[4:]
		}
	}
	return nil
}

func isOddSampling(err error) bool {
	return err != nil && strings.Contains(err.Error(), "subsampling ratio")
}

func jpegHeader(data []byte, h *Header) error {
	config, err := jpeg.DecodeConfig(bytes.NewReader(data))
	if isOddSampling(err) {
		config, err = anysampling.DecodeConfig(bytes.NewReader(data))
	}
	h.isYCbCr = config.ColorModel == color.YCbCrModel
	return h.setSize(config, err)
}

// wholeJPEG returns a JPEG as decoders want it: with its Huffman tables, and with the marker of its end.
func wholeJPEG(data []byte) []byte { return mjpeg.WithTables(mjpeg.WithEnd(data)) }

// runOfOnes is 24 bits of ones as a scan stores them, which a whole picture hardly ever has. No Huffman code is all
// ones, but libturbojpeg reads past such a code without a warning.
const runOfOnes = "\xff\x00\xff\x00\xff\x00"

// jpeg tries libturbojpeg first. If that has any complaint then Go's decoder has the last word, so a damaged file gets
// the same message on every machine.
func (d Decoder) jpeg(data []byte, h Header, details *Details) (*frame.Frame, error) {
	data = wholeJPEG(data)
	components := jpegSegment(data, sof0, sof2, "")
	components = components[min(6, len(components)):]
	// The library would smooth the blocks of a progressive picture that lacks scans, and Go's decoder does not.
	lacksScans := jpegSegment(data, sof2, sof2, "") != nil && !mjpeg.HasAllScans(data)
	if shape, ok := turboShape(h, components); ok && !d.Portable && !lacksScans {
		if lib, err := turbojpeg.Load(); err == nil {
			factor := d.factor(shape, details.Orientation)
			f, err := lib.Decode(data, shape, factor)
			if errors.Is(err, turbojpeg.ErrSpareBytes) || err == nil && bytes.Contains(data, []byte(runOfOnes)) {
				if _, err = jpeg.Decode(bytes.NewReader(data)); err != nil {
					f.Release()
					return nil, err
				}
			}
			if err == nil {
				details.Turbo, details.Factor = true, factor
				return f, nil
			}
		}
	}
	if len(components) == 4*3 && jpegSegment(data, app14, app14, "Adobe") == nil {
		details.note("CMYK marker", "a CMYK JPEG without Adobe's marker is taken to be stored inverted, as Pillow takes it")
		data = insertSegments(data, jpegSegmentOf(app14, "Adobe\x00\x64\x00\x00\x00\x00\x00", nil))
	}
	img, err := jpeg.Decode(bytes.NewReader(data))
	if isOddSampling(err) && len(components) == 3*3 {
		return decodeAnySampling(data, h)
	}
	if err != nil {
		return nil, err
	}
	if inks, ok := img.(*image.CMYK); ok {
		return details.fromCMYK(inks.Pix, inks.Stride, h.Width, h.Height), nil
	}
	return Copy(img, frame.Full), nil
}

// turboShape reports whether a JPEG is one of the usual kinds. Each of its components has an id, its sampling and a table.
func turboShape(h Header, components []byte) (s turbojpeg.Shape, ok bool) {
	if len(components) != 3 && len(components) != 9 {
		return s, false
	}
	s = turbojpeg.Shape{Width: h.Width, Height: h.Height, Gray: len(components) == 3, StepX: int(components[1] >> 4), StepY: int(components[1] & 15)}
	if s.Gray {
		return s, components[1] == 0x11
	}
	return s, h.isYCbCr && s.StepX <= 2 && s.StepY <= 2 && components[4] == 0x11 && components[7] == 0x11
}

// factor returns the most by which the picture may be reduced. A factor that does not divide both sides would leave a
// part of a pixel at the edge, and so shift the rest.
func (d Decoder) factor(s turbojpeg.Shape, orientation int) int {
	width, height, unit := s.Width, s.Height, 1
	if orientation != 1 && s.StepX*s.StepY == 4 {
		unit = 2 // Turning 4:2:0 of an odd size would change its format.
	}
	if turns[orientation].transpose {
		width, height = height, width
	}
	for factor := 8; factor > 1 && d.Reducible != nil; factor /= 2 {
		if width%(factor*unit) == 0 && height%(factor*unit) == 0 && d.Reducible(width, height, factor) {
			return factor
		}
	}
	return 1
}

// decodeAnySampling decodes three components that Go's decoder refuses for their sampling.
func decodeAnySampling(data []byte, h Header) (*frame.Frame, error) {
	// A JFIF segment makes the decoder give the components as they are, also those of RGB.
	img, err := anysampling.Decode(bytes.NewReader(insertSegments(data, jpegSegmentOf(app0, "JFIF\x00", nil))))
	if err != nil {
		return nil, err
	}
	f := Copy(img, frame.Full)
	if h.isYCbCr {
		return f, nil
	}
	defer f.Release()
	if f.Format != frame.I444 {
		return nil, notSupported("this sampling of an RGB JPEG")
	}
	rgb := frame.New(frame.Layout{Format: frame.RGB, Width: f.Width, Height: f.Height})
	for y := range f.Height {
		row.Merge3(rgb.Row(0, y), f.Row(0, y), f.Row(1, y), f.Row(2, y))
	}
	return rgb, nil
}

// jpegMetadata puts the profile together from its numbered parts, which may come in any order.
func jpegMetadata(data []byte) (s stored) {
	var parts [][]byte
	for marker, segment := range mjpeg.Segments(data) {
		if content := segment[4:]; marker == app1 && s.tags.Len() == 0 && bytes.HasPrefix(content, []byte(exifName[:5])) {
			s.tags = exif.First(content)
		} else if part, ok := bytes.CutPrefix(content, []byte(profileName)); ok && marker == app2 && len(part) >= 2 {
			parts = append(parts, part)
		}
	}
	slices.SortStableFunc(parts, func(a, b []byte) int { return int(a[0]) - int(b[0]) })
	for _, part := range parts {
		s.profile = append(s.profile, part[2:]...)
		s.damaged = s.damaged || int(part[1]) > len(parts)
	}
	return s
}

func jpegSegmentOf(marker byte, name string, content []byte) []byte {
	head := binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(2+len(name)+len(content)))
	return slices.Concat(head, []byte(name), content)
}

// insertSegments returns a JPEG with more segments at its start. A JFIF segment stays the first.
func insertSegments(data, segments []byte) []byte {
	at := 2
	if len(data) > 6 && data[2] == 0xff && data[3] == app0 {
		at = min(len(data), 4+int(binary.BigEndian.Uint16(data[4:])))
	}
	return slices.Concat(data[:at], segments, data[at:])
}

// profilePart is the most bytes of a profile that one segment holds. There can be 255 segments.
const profilePart = 0xffff - 2 - len(profileName) - 2

func embedInJPEG(data, profile, tags []byte) []byte {
	var segments []byte
	if len(tags) > 0 {
		segments = jpegSegmentOf(app1, exifName, tags)
	}
	parts := slices.Collect(slices.Chunk(profile, profilePart))
	for i, part := range parts {
		segments = append(segments, jpegSegmentOf(app2, profileName+string([]byte{byte(i + 1), byte(len(parts))}), part)...)
	}
	return insertSegments(data, segments)
}
