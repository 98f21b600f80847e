package gpujpeg

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/driver"
)

// A Library calls nvJPEG's functions by name, and returns their status.
type Library func(name string, args []uintptr) int32

// The values of nvjpeg.h.
const (
	backendDefault, backendHardware = 0, 3
	outputYUV                       = 1
)

var statuses = map[int32]string{
	1: "NOT_INITIALIZED", 2: "INVALID_PARAMETER", 3: "BAD_JPEG", 4: "JPEG_NOT_SUPPORTED", 5: "ALLOCATOR_FAILURE",
	6: "EXECUTION_FAILED", 7: "ARCH_MISMATCH", 8: "INTERNAL_ERROR", 9: "IMPLEMENTATION_NOT_SUPPORTED",
	10: "INCOMPLETE_BITSTREAM",
}

// image is nvjpegImage_t.
type image struct {
	planes  [4]cuda.Ptr
	pitches [4]uint64
}

func imageAt(pix cuda.Ptr, l frame.Layout) (img image) {
	for i := range l.Format.Planes() {
		p := l.Plane(i)
		img.planes[i], img.pitches[i] = pix.Add(p.Offset), uint64(p.Stride)
	}
	return img
}

var (
	substitute atomic.Pointer[Library]
	system     = sync.OnceValues(func() (Library, error) {
		lib, err := driver.OpenToolkit("libnvjpeg.so.13", "libnvjpeg.so.12")
		if err != nil {
			return nil, fmt.Errorf("nvJPEG is not installed, or not for this driver: %w", err)
		}
		return func(name string, args []uintptr) int32 {
			fn, err := lib.Symbol(name)
			if err != nil {
				return 9 // not implemented
			}
			return fn.Call(args...)
		}, nil
	})
)

// LoadNVJPEG returns the library, or says why there is none. It does not touch a GPU.
func LoadNVJPEG() (Library, error) {
	lib := substitute.Load()
	switch {
	case lib == nil:
		return system()
	case *lib == nil:
		return nil, errors.New("nvJPEG is not installed")
	}
	return *lib, nil
}

// SubstituteNVJPEG makes LoadNVJPEG return lib, or fail if that is nil, until restore is called. It is for tests.
func SubstituteNVJPEG(lib Library) (restore func()) {
	old := substitute.Swap(&lib)
	return func() { substitute.Store(old) }
}

// FewPictures is the most JPEGs for which the library is not worth starting. That takes seconds, in which a few cores do
// about as many large photos.
func FewPictures() int64 {
	if startsForAny.Load() {
		return 0
	}
	return 64
}

var startsForAny atomic.Bool

// StartForAny sets whether [FewPictures] is 0, until restore is called. It is for tests.
func StartForAny(on bool) (restore func()) {
	old := startsForAny.Swap(on)
	return func() { startsForAny.Store(old) }
}

// call returns a failure as a refusal: the CPU can still do the work, and if the GPU has faulted then the
// next call of the driver says so.
//
//go:uintptrescapes
func (lib Library) call(name string, args ...uintptr) error {
	if status := lib(name, args); status != 0 {
		return refusal(name + " gave NVJPEG_STATUS_" + cmp.Or(statuses[status], fmt.Sprint(status)))
	}
	return nil
}

// roundsAtOnce is one that the engines work on, and one that is being submitted. More only wait within nvJPEG,
// where they hold up the driver calls of other threads.
const roundsAtOnce = 2

// A handle is the library started on one device. All sessions there share it.
type handle struct {
	Library
	ptr     uintptr
	engines int // of the hardware decoder; 0 without one
	users   int
	turns   *semaphore.Weighted // pictures at the hardware decoder

	mu sync.Mutex
	// idle has decoding states by the size of their rounds. They are dear to make, and nvJPEG can fail when one is
	// set up again for fewer pictures.
	idle map[int][]uintptr
}

var (
	handlesMu sync.Mutex
	handles   = map[int]*handle{}
)

// acquire needs the device's context to be current.
func acquire(device int) (*handle, error) {
	handlesMu.Lock()
	defer handlesMu.Unlock()
	h := handles[device]
	if h == nil {
		lib, err := LoadNVJPEG()
		if err != nil {
			return nil, refusal(err.Error())
		}
		h = &handle{Library: lib, idle: map[int][]uintptr{}}
		if err := h.create(); err != nil {
			return nil, err
		}
		h.turns = semaphore.NewWeighted(int64(roundsAtOnce * h.engines))
		handles[device] = h
	}
	h.users++
	return h, nil
}

func (h *handle) create() error {
	if h.call("nvjpegCreateEx", backendHardware, 0, 0, 0, uintptr(unsafe.Pointer(&h.ptr))) != nil {
		return h.call("nvjpegCreateEx", backendDefault, 0, 0, 0, uintptr(unsafe.Pointer(&h.ptr)))
	}
	var engines, cores uint32
	// A library too old to say leaves both at 0.
	_ = h.call("nvjpegGetHardwareDecoderInfo", h.ptr, uintptr(unsafe.Pointer(&engines)), uintptr(unsafe.Pointer(&cores)))
	h.engines = cmp.Or(int(engines*cores), usualEngines)
	return nil
}

// takeState returns a state for a round of n pictures. After an error it is still to be destroyed, unless it is 0.
func (h *handle) takeState(n int) (state uintptr, err error) {
	h.mu.Lock()
	if last := len(h.idle[n]) - 1; last >= 0 {
		state, h.idle[n] = h.idle[n][last], h.idle[n][:last]
	}
	h.mu.Unlock()
	if state != 0 {
		return state, nil
	}
	if err = h.call("nvjpegJpegStateCreate", h.ptr, uintptr(unsafe.Pointer(&state))); err != nil {
		return 0, err
	}
	return state, h.call("nvjpegDecodeBatchedInitialize", h.ptr, state, uintptr(n), 1, outputYUV)
}

// putState takes back a state whose work has ended.
func (h *handle) putState(n int, state uintptr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.idle[n] = append(h.idle[n], state)
}

// release reports whether the caller was the last user, who has to destroy the handle.
func (h *handle) release(device int) (last bool) {
	handlesMu.Lock()
	defer handlesMu.Unlock()
	if h.users--; h.users == 0 {
		delete(handles, device)
	}
	return h.users == 0
}
