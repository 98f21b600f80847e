// Package nvjpegtest stands in for nvJPEG on the fake driver, runs the kernels of package gpujpeg there, and builds
// JPEGs of kinds that package image/jpeg cannot write. Only tests may import it.
//
// Like the real library, the stand-in reports success for damaged data, and fails a whole batch for one
// picture that it refuses.
package nvjpegtest

import (
	"bytes"
	"image"
	"image/jpeg"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/hostcuda"
)

// Refused makes the stand-in refuse a picture that contains it.
const Refused = "not for nvJPEG"

// Engines is how many pictures the stand-in says that it decodes at once.
const Engines = 3

const invalidParameter, notSupported, executionFailed, archMismatch = 2, 4, 6, 7

// Library is an installed stand-in.
type Library struct {
	t          testing.TB
	mu         sync.Mutex
	objects    map[uintptr]*object
	made       uintptr
	calls      map[string]int
	failing    map[string]bool
	noHardware bool
}

type object struct{ batch int }

// Install puts a stand-in beneath package gpujpeg until the test ends, which fails if any of its objects is left.
func Install(t testing.TB, fake *fakecuda.Driver) *Library {
	l := &Library{t: t, objects: map[uintptr]*object{}, calls: map[string]int{}, failing: map[string]bool{}}
	fake.Serve("check_scan", checkScan)
	fake.Serve("arrange", arrange)
	hostcuda.Compile(t, hostcuda.Source(t, "internal/nvidia/gpujpeg/encode.cu")).Serve(fake)
	t.Cleanup(gpujpeg.SubstituteNVJPEG(l.call))
	t.Cleanup(gpujpeg.StartForAny(true))
	t.Cleanup(func() {
		if len(l.objects) > 0 {
			t.Errorf("%d objects of nvJPEG were not destroyed", len(l.objects))
		}
	})
	return l
}

// Fail makes every call of the function fail. Call it before the run.
func (l *Library) Fail(name string) { l.failing[name] = true }

// NoHardware takes the hardware decoder away. Call it before the run.
func (l *Library) NoHardware() { l.noHardware = true }

// Calls returns how often each function has been called. Call it after the run.
func (l *Library) Calls() map[string]int { return l.calls }

// at turns an argument back into a pointer, in a way that checkptr does not see.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// made says which argument of a function receives its new object.
var made = map[string]int{"nvjpegCreateEx": 4, "nvjpegJpegStateCreate": 1}

func (l *Library) call(name string, a []uintptr) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[name]++
	switch result, creates := made[name]; {
	case name != "nvjpegCreateEx" && l.objects[a[0]] == nil:
		l.t.Errorf("%s got an object that does not exist", name)
		return invalidParameter
	case strings.HasSuffix(name, "Destroy"):
		delete(l.objects, a[0])
		if l.failing[name] {
			return executionFailed
		}
		return 0
	case l.failing[name]:
		return executionFailed
	case name == "nvjpegCreateEx" && a[0] == 3 && l.noHardware:
		return archMismatch
	case creates:
		l.made++
		l.objects[l.made], *at[uintptr](a[result]) = new(object), l.made
		return 0
	}
	return l.work(name, a)
}

func (l *Library) work(name string, a []uintptr) int32 {
	switch name {
	case "nvjpegGetHardwareDecoderInfo":
		*at[uint32](a[1]), *at[uint32](a[2]) = Engines, 1
	case "nvjpegDecodeBatchedInitialize":
		l.objects[a[1]].batch = int(a[2])
	case "nvjpegDecodeBatched":
		return decodeBatch(l.objects[a[1]], a[2], a[3], a[4], a[5])
	default:
		l.t.Errorf("the stand-in has no %s", name)
	}
	return 0
}

// planes is nvjpegImage_t.
type planes struct{ address, pitch [4]uint64 }

// transfer copies the rows of plane i to the device.
func (p *planes) transfer(i int, host []byte, stride, width, height int, stream uintptr) {
	m := &driver.Copy2D{
		Src:   driver.Side{Type: driver.HostMemory, Host: uint64(uintptr(unsafe.Pointer(&host[0]))), Pitch: uint64(stride)},
		Dst:   driver.Side{Type: driver.DeviceMemory, Device: p.address[i], Pitch: p.pitch[i]},
		Width: uint64(width), Height: uint64(height),
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(m)
	pinner.Pin(&host[0])
	if fake, err := driver.Current(); err == nil {
		fake.Call(driver.Memcpy2DAsync, []uintptr{uintptr(unsafe.Pointer(m)), stream}) // misuse fails the test there
	}
}

func decodeBatch(state *object, data, lengths, targets, stream uintptr) int32 {
	n := state.batch
	if n == 0 {
		return invalidParameter
	}
	for i, start := range unsafe.Slice(at[*byte](data), n) {
		picture, to := unsafe.Slice(start, unsafe.Slice(at[uint64](lengths), n)[i]), &unsafe.Slice(at[planes](targets), n)[i]
		if bytes.Contains(picture, []byte(Refused)) {
			state.batch = 0
			return notSupported
		}
		switch img, _ := jpeg.Decode(bytes.NewReader(picture)); img := img.(type) {
		case *image.Gray:
			to.transfer(0, img.Pix, img.Stride, img.Rect.Dx(), img.Rect.Dy(), stream)
		case *image.YCbCr:
			last := img.COffset(img.Rect.Dx()-1, img.Rect.Dy()-1)
			to.transfer(0, img.Y, img.YStride, img.Rect.Dx(), img.Rect.Dy(), stream)
			to.transfer(1, img.Cb, img.CStride, last%img.CStride+1, last/img.CStride+1, stream)
			to.transfer(2, img.Cr, img.CStride, last%img.CStride+1, last/img.CStride+1, stream)
		}
	}
	return 0
}
