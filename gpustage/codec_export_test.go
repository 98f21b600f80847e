package gpustage

import "github.com/penstock-go/penstock/internal/gpucodec"

// WithCodecs gives a stage its codecs on any device, which pairing does only for a GPU.
func WithCodecs(d gpucodec.Decoder, e gpucodec.Encoder) Part {
	return option(func(c *config) { c.decoder, c.encoder = d, e })
}
