package media_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/nvjpegtest"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
)

const decodedOnGPU, encodedOnGPU = "decoded on the GPU", "encoded on the GPU"

func TestNVJPEGGivesTheCPUsFramesForEverySamplingAndOrientation(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var files [][]byte
	for _, sampling := range [][]byte{grayOnly, yuv444, yuv422, yuv440, yuv420} {
		for i := range 16 {
			p := nvjpegtest.Picture{
				Width: 32 + 2*random.IntN(50) + i/8, Height: 32 + 2*random.IntN(50) + i/8*random.IntN(2),
				Sampling: sampling, Restart: random.IntN(2) * random.IntN(9), Seed: random.Uint64(),
			}
			files = append(files, afterStart(p.Bytes(), exifSegment(exif(binary.BigEndian, uint16(1+i%8)))))
		}
	}
	files = append(files, withoutTables(plainJPEG(1)), append(plainJPEG(2), "after the end \xff\xd9"...),
		nvjpegtest.Picture{Width: 32, Height: 32, Sampling: yuv420}.Bytes(),
		nvjpegtest.Picture{Width: 16384, Height: 32, Sampling: grayOnly}.Bytes())
	random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	want := decodeAll(t, files, onCPU)
	require.Empty(t, want.failed)
	withNVJPEG(t, func(t *testing.T) {
		got := decodeAll(t, files)
		assertAlike(t, want.frames, got.frames)
		assert.Equal(t, len(files), got.count(decodedOnGPU), got.notes())
		assert.Contains(t, got.notes(), "JPEG is decoded by nvJPEG")
		assert.Equal(t, want.stages(), got.stages())
	})
}

func TestWhatIsNotForNVJPEGIsDecodedOnTheCPUWithTheReason(t *testing.T) {
	of := func(size int, adobe bool, sampling ...byte) []byte {
		return nvjpegtest.Picture{Width: size, Height: size, Sampling: sampling, Adobe: adobe}.Bytes()
	}
	withNVJPEG(t, func(t *testing.T) {
		for reason, data := range map[string][]byte{
			"it is progressive":              blockJPEG(true, yuv420, []int{50, 100, 150}, []int{200, 150, 100}),
			"it is CMYK":                     of(40, true, 0x11, 0x11, 0x11, 0x11),
			"it is coded as RGB":             of(40, true, yuv444...),
			"its chroma sampling is unusual": of(40, false, 0x41, 0x11, 0x11),
			"it is tiny":                     of(31, false, yuv420...),
		} {
			files := [][]byte{plainJPEG(1), data, pngOf(t, flat(9, 7, shade(9))), plainJPEG(2)}
			got := decodeAll(t, files)
			assert.Empty(t, got.failed)
			assertAlike(t, decodeAll(t, files, onCPU).frames, got.frames)
			assert.Equal(t, 2, got.count(decodedOnGPU))
			assert.Contains(t, got.notes(), "1 JPEG decoded on the CPU, not by nvJPEG (1.jpg: "+reason)
		}
	})
}

func TestADamagedJPEGFailsOnTheGPUExactlyIfItDoesOnTheCPU(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var files [][]byte
	for i := range 72 {
		data := nvjpegtest.Picture{Width: 160, Height: 120, Sampling: yuv420, Restart: i / 36 * 20, Seed: uint64(i)}.Bytes()
		scan := bytes.Index(data, []byte{0xff, 0xda}) + 14
		at := scan + random.IntN(len(data)-scan-100)
		switch i % 9 {
		case 1:
			data = data[:at]
		case 2:
			data = append(data[:at], 0xff, 0xd9)
		case 3:
			data = slices.Delete(data, at, at+90)
		case 4:
			copy(data[at:], strings.Repeat("\xff\x00", 20))
		case 5:
			clear(data[at:][:90])
		case 6:
			copy(data[at:], "\xff\xc4")
		case 7:
			data = append(data[:len(data)-4], 0xff, 0xd9)
		case 8:
			data[2+random.IntN(scan-2)] ^= 0x81
		}
		files = append(files, data)
	}
	withoutStage := func(messages []string) (rest []string) {
		for _, m := range messages {
			_, m, _ = strings.Cut(m, ": ")
			rest = append(rest, m)
		}
		return rest
	}
	want := decodeAll(t, files, onCPU)
	require.Greater(t, len(want.failed), 40)
	withNVJPEG(t, func(t *testing.T) {
		got := decodeAll(t, files)
		assert.ElementsMatch(t, withoutStage(want.failed), withoutStage(got.failed))
		assert.Equal(t, each(want.frames, name), each(got.frames, name))
		assert.GreaterOrEqual(t, got.count(decodedOnGPU), len(files)/9)
	})
}

func TestALargeScanIsCheckedFromEndToEnd(t *testing.T) {
	whole := nvjpegtest.Picture{Width: 1000, Height: 700, Sampling: yuv420}.Bytes()
	files := [][]byte{whole}
	for _, at := range []int{1000, len(whole) / 2, len(whole) - 100} {
		files = append(files, slices.Concat(whole[:at], []byte{0, 0xff, 0, 0xff, 0, 0xff, 0, 0xff, 0, 0xff, 0}, whole[at:]))
	}
	assert.Len(t, decodeAll(t, files, onCPU).failed, 3)
	withNVJPEG(t, func(t *testing.T) {
		got := decodeAll(t, files)
		assert.Len(t, got.failed, 3)
		assert.Equal(t, 1, got.count(decodedOnGPU))
	})
}

func TestPixelsStayOnTheDeviceFromDecodeToEncode(t *testing.T) {
	fake, lib := fakeGPU(t)
	files := plainJPEGs(10)
	withoutTurbo(t)
	got, o := recode(t, files)
	require.NoError(t, o.err)
	want, _ := recode(t, files, onCPU)
	assertPicturesAlike(t, want, got)
	// The stand-in itself moves each frame in once. The scans are smaller, and each of the encoder's four sessions gets its tables.
	pixels := len(files) * 96 * 64 * 3 / 2
	assert.Less(t, fake.Traffic().BytesIn, 2*pixels+4*5000)
	assert.Zero(t, fake.Traffic().BytesOut, "the encoder writes its result to mapped memory")
	assert.Equal(t, []int{0, 0}, []int{o.count(devmem.CopiedIn), o.count(devmem.CopiedBack)})
	assert.Equal(t, 1, lib.Calls()["nvjpegCreateEx"], "all sessions share one handle")
}

func TestAMixedFolderGoesThroughNVJPEGPastItsBadFiles(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "a.jpg", plainJPEG(1))
	put(t, dir, "b.jpg", pngOf(t, flat(40, 40, shade(7))))
	put(t, dir, "c.jpg", append(plainJPEG(2)[:1200], 0xff, 0xd9))
	put(t, dir, "d.JPG", nvjpegtest.Picture{Width: 200, Height: 100, Sampling: yuv444}.Bytes())
	put(t, dir, "e.jpg", nvjpegtest.Picture{Width: 201, Height: 100, Sampling: yuv444}.Bytes())
	withNVJPEG(t, func(t *testing.T) {
		out := t.TempDir() + string(filepath.Separator)
		o := execute(t, media.Open(dir, media.KeepGoing(), media.MaxPixels(20000)).Via(copier()).To(media.Create(out)))
		require.NoError(t, o.err)
		assert.Equal(t, []string{"a.jpg", "b.png", "d.JPG"}, list(t, out))
		assert.Equal(t, []int{2, 2}, []int{o.count(decodedOnGPU), o.count(encodedOnGPU)})
		assert.Equal(t, []string{"read", "decode", "copy", "encode", "write"}, o.stages())
		require.Len(t, o.failed, 2)
		assert.Regexp(t, `c\.jpg: bad picture`, strings.Join(o.failed, "\n"))
		assert.Regexp(t, `e\.jpg: picture is too large`, strings.Join(o.failed, "\n"))
	})
}

func TestCallsShareNVJPEGAndKeepTheirOwnErrors(t *testing.T) {
	withNVJPEG(t, func(t *testing.T) {
		st := pipeline.Chain(pipeline.Chain(media.Decode(), copier(gpustage.Batch(4, time.Millisecond))), media.Encode())
		service, err := pipeline.Serve(t.Context(), st)
		require.NoError(t, err)
		var calls sync.WaitGroup
		for i := range 12 {
			calls.Go(func() {
				data := nvjpegtest.Picture{Width: 64 + i, Height: 64, Sampling: yuv420}.Bytes()
				if i%3 == 0 {
					_, err := service.Call(t.Context(), media.Picture{Data: append(data[:len(data)-50], 0xff, 0xd9)})
					assert.ErrorIs(t, err, media.ErrBadPicture)
				} else if p, err := service.Call(t.Context(), media.Picture{Data: data}); assert.NoError(t, err) {
					assert.Equal(t, 64+i, decoded(t, p.Data).Width)
				}
			})
		}
		calls.Wait()
		service.Drain()
		require.NoError(t, service.Wait())
		assert.Equal(t, 8, outcome{stats: service.Stats()}.count(encodedOnGPU))
	})
}

func TestCodecsOnTheCPUGiveTheBytesOfAMachineWithoutAGPU(t *testing.T) {
	withoutTurbo(t)
	files := plainJPEGs(3)
	fakecuda.Install(t, fakecuda.Devices(0))
	want, bare := recode(t, files)
	assert.Empty(t, strings.TrimSpace(bare.notes()))

	fake, lib := fakeGPU(t)
	got, _ := recode(t, files, onCPU)
	assert.Equal(t, want, got)
	assert.Empty(t, fake.Calls(), "a stage on the CPU never reaches the driver")

	got, o := recode(t, files, gpustage.Codecs(gpustage.CPU))
	assert.Equal(t, want, got)
	assert.Contains(t, o.notes(), "JPEG is decoded on the CPU: codecs is set to cpu")
	assert.Contains(t, o.notes(), "JPEG is encoded on the CPU: codecs is set to cpu")

	t.Cleanup(gpujpeg.SubstituteNVJPEG(nil))
	got, o = recode(t, files)
	assertPicturesAlike(t, want, got)
	assert.Contains(t, o.notes(), "JPEG is decoded on the CPU: nvJPEG is not installed")
	assert.Equal(t, bare.stages(), o.stages())
	assert.Empty(t, lib.Calls())
}

func TestVideoNeverStartsNVJPEG(t *testing.T) {
	_, lib := fakeGPU(t)
	clip := put(t, t.TempDir(), "clip.y4m", smallY4M(3))
	out := t.TempDir()
	require.NoError(t, execute(t, media.Open(clip).Via(copier()).To(media.Create(out))).err)
	assert.Len(t, list(t, out), 3)
	assert.Empty(t, lib.Calls())
}

func TestAGPUWithoutAHardwareDecoderStillDecodes(t *testing.T) {
	_, lib := fakeGPU(t)
	lib.NoHardware()
	o := decodeAll(t, plainJPEGs(3))
	assert.Equal(t, 3, o.count(decodedOnGPU))
	assert.NotContains(t, o.notes(), "hardware")
}
