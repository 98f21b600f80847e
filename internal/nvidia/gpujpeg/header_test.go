package gpujpeg

import (
	"bytes"
	stdimage "image"
	"image/jpeg"
	"testing"

	"github.com/stretchr/testify/require"
)

// A header that is taken must mean to the CPU's decoder what it does here, and its scan must fit its room.
func FuzzHeaderAgreesWithTheCPUsDecoder(f *testing.F) {
	bounds := stdimage.Rect(0, 0, 33, 40)
	for _, img := range []stdimage.Image{stdimage.NewGray(bounds), stdimage.NewRGBA(bounds)} {
		var file bytes.Buffer
		require.NoError(f, jpeg.Encode(&file, img, nil))
		_, err := ReadHeader(file.Bytes())
		require.NoError(f, err)
		f.Add(file.Bytes())
		f.Add(append([]byte("\xff\xd8\xff\xdd\x00\x04\x00\x05"), file.Bytes()[2:]...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := ReadHeader(data)
		if err != nil {
			require.ErrorIs(t, err, ErrRefused)
			return
		}
		config, err := jpeg.DecodeConfig(bytes.NewReader(data))
		require.NoError(t, err)
		require.Equal(t, []int{config.Width, config.Height}, []int{h.width, h.height})
		require.NoError(t, h.Layout(6).Check())

		h.fillCodes(new(codes))
		room := make([]byte, h.bitsRoom())
		p := picture{Header: h, data: data}
		if segments := make([]segment, h.segments()); p.copyScan(room, 0, 0, segments) {
			last := segments[len(segments)-1]
			require.Less(t, int(last.offset)+int(last.bits)/8, len(room))
			require.True(t, bytes.HasSuffix(p.data, []byte{0xff, eoi}))
		}
	})
}
