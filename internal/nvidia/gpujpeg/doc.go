// Package gpujpeg decodes and encodes JPEG on the GPU.
//
// A [Decoder] makes device frames, and an [Encoder] reads them. Each is called from many goroutines, with one
// picture at a time, and a call returns when the GPU has done its picture. The work runs in sessions. A session
// has one stream, and is started for its first picture, since many runs never see a JPEG.
//
// Decoding uses NVIDIA's nvJPEG, which is loaded at run time, because only that library can reach the hardware decoder.
// It makes pixels of nearly anything and reports success, also for data that is damaged or cut short.
// So it gets only pictures whose header [ReadHeader] knows to be plain and whose scan a kernel has walked.
// Every other picture is refused, never failed: the CPU's decoder decides whether it is an error.
//
// Encoding is one kernel of our own. nvJPEG's encoder calls the driver so often that a thumbnail takes more
// than half a millisecond of CPU time.
package gpujpeg

//go:generate go run github.com/penstock-go/penstock/internal/ptxgen decode.cu encode.cu
