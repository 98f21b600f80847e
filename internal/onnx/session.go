package onnx

import (
	"cmp"
	"errors"
	"runtime"
	"strconv"
	"unicode/utf16"
	"unsafe"

	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A NoCUDAError says why the library cannot use a GPU at all, whatever the model.
type NoCUDAError struct{ Err error }

func (e NoCUDAError) Error() string { return e.Err.Error() }

// GPU says how a session runs on a GPU. Device and Stream belong to the device's primary context.
type GPU struct {
	Device int
	Stream uintptr // takes all of the session's work

	// Graph has the first run captured as a CUDA graph, which later runs replay. The session must then run one
	// Binding, always on the same thread. No other thread of the process may call CUDA during the capture.
	Graph bool
}

// A Session is a loaded model. Each run uses one thread, and several may run at once.
type Session struct {
	// Inputs and Outputs are as the model declares them. A dimension that is free or unknown is negative.
	// What is no tensor of numbers has no Type.
	Inputs, Outputs []tensor.Tensor

	lib        *Library
	handle     uintptr
	host       uintptr // the OrtMemoryInfo of host memory
	device     uintptr // and that of the session's GPU, or else of host memory again
	runOptions uintptr // for bindings
}

// Open loads a model, on the CPU if gpu is nil. The caller must Close the session.
func (lib *Library) Open(path string, gpu *GPU) (*Session, error) {
	s := &Session{lib: lib}
	err := s.load(path, gpu)
	if err == nil {
		s.Inputs, err = s.declared(sessionGetInputCount, sessionGetInputName, sessionGetInputTypeInfo)
	}
	if err == nil {
		s.Outputs, err = s.declared(sessionGetOutputCount, sessionGetOutputName, sessionGetOutputTypeInfo)
	}
	if err == nil {
		err = s.prepareRuns(gpu)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Session) load(path string, gpu *GPU) error {
	var options uintptr
	if err := s.lib.call(createSessionOptions, uintptr(unsafe.Pointer(&options))); err != nil {
		return err
	}
	defer s.lib.release(releaseSessionOptions, options)
	// Frames run side by side, which gets more from the cores than spreading one frame over them does.
	if err := s.lib.call(setIntraOpNumThreads, options, 1); err != nil {
		return err
	}
	if gpu != nil {
		if err := s.lib.addCUDA(options, gpu); err != nil {
			return NoCUDAError{err}
		}
	}
	return s.lib.call(createSession, s.lib.env, uintptr(nativePath(path)), options, uintptr(unsafe.Pointer(&s.handle)))
}

// nativePath returns a path as the library takes it.
func nativePath(path string) unsafe.Pointer {
	if runtime.GOOS == "windows" {
		return unsafe.Pointer(&utf16.Encode([]rune(path + "\x00"))[0])
	}
	return unsafe.Pointer(driver.CString(path))
}

// CheckCUDA returns an error unless the CUDA provider can be loaded, with the libraries that it needs.
func (lib *Library) CheckCUDA() error {
	var options uintptr
	if err := lib.call(createSessionOptions, uintptr(unsafe.Pointer(&options))); err != nil {
		return err
	}
	defer lib.release(releaseSessionOptions, options)
	return lib.addCUDA(options, new(GPU))
}

func (lib *Library) addCUDA(options uintptr, gpu *GPU) error {
	if !lib.hasCUDA {
		return errors.New("it was built without CUDA; for a GPU, install a build that has it")
	}
	var provider uintptr
	if err := lib.call(createCUDAProviderOptions, uintptr(unsafe.Pointer(&provider))); err != nil {
		return err
	}
	defer lib.release(releaseCUDAProviderOptions, provider)
	graph := "0"
	if gpu.Graph {
		graph = "1"
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	// An update resets the keys that it leaves out, so all go in one. The default search tries every convolution, slowly.
	keys := cStrings(&pins, "device_id", "enable_cuda_graph", "cudnn_conv_algo_search")
	settings := cStrings(&pins, strconv.Itoa(gpu.Device), graph, "HEURISTIC")
	if err := lib.call(updateCUDAProviderOptions, provider, uintptr(unsafe.Pointer(&keys[0])), uintptr(unsafe.Pointer(&settings[0])), uintptr(len(keys))); err != nil {
		return err
	}
	if err := lib.call(updateCUDAProviderOptionsWithValue, provider, uintptr(unsafe.Pointer(driver.CString("user_compute_stream"))), gpu.Stream); err != nil {
		return err
	}
	return lib.call(appendExecutionProviderCUDA, options, provider)
}

func cStrings(pins *runtime.Pinner, texts ...string) []*byte {
	list := make([]*byte, len(texts))
	for i, text := range texts {
		list[i] = driver.CString(text)
		pins.Pin(list[i])
	}
	return list
}

// declared lists the model's inputs or outputs.
func (s *Session) declared(getCount, getName, getType function) ([]tensor.Tensor, error) {
	var count uintptr
	if err := s.lib.call(getCount, s.handle, uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	list := make([]tensor.Tensor, count)
	for i := range count {
		var name *byte
		if err := s.lib.call(getName, s.handle, i, s.lib.allocator, uintptr(unsafe.Pointer(&name))); err != nil {
			return nil, err
		}
		list[i].Name = s.lib.takeString(name)
		var typeInfo, info uintptr
		err := s.lib.call(getType, s.handle, i, uintptr(unsafe.Pointer(&typeInfo)))
		if err == nil {
			err = s.lib.call(castTypeInfoToTensorInfo, typeInfo, uintptr(unsafe.Pointer(&info)))
		}
		if err == nil && info != 0 { // It is 0 for a map or a sequence.
			err = s.lib.describe(info, &list[i])
		}
		s.lib.release(releaseTypeInfo, typeInfo)
		if err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (s *Session) prepareRuns(gpu *GPU) error {
	const deviceAllocator, defaultMemory = 0, 0
	name, index := "Cpu", 0
	if gpu != nil {
		name, index = "Cuda", gpu.Device
	}
	err := cmp.Or(
		s.lib.call(createMemoryInfo, uintptr(unsafe.Pointer(driver.CString("Cpu"))), deviceAllocator, 0, defaultMemory, uintptr(unsafe.Pointer(&s.host))),
		s.lib.call(createMemoryInfo, uintptr(unsafe.Pointer(driver.CString(name))), deviceAllocator, uintptr(index), defaultMemory, uintptr(unsafe.Pointer(&s.device))),
		s.lib.call(createRunOptions, uintptr(unsafe.Pointer(&s.runOptions))))
	// Only a run that waits frees the pinned memory that its nodes have used. Otherwise that piles up, and closing the session
	// frees it from a callback of the stream, which can abort the process. The replays of a graph use none.
	if err != nil || gpu == nil || !gpu.Graph {
		return err
	}
	return s.lib.call(addRunConfigEntry, s.runOptions,
		uintptr(unsafe.Pointer(driver.CString("disable_synchronize_execution_providers"))), uintptr(unsafe.Pointer(driver.CString("1"))))
}

// Metadata returns what the model's maker stored under a key, or "".
func (s *Session) Metadata(key string) (string, error) {
	var metadata uintptr
	if err := s.lib.call(sessionGetModelMetadata, s.handle, uintptr(unsafe.Pointer(&metadata))); err != nil {
		return "", err
	}
	defer s.lib.release(releaseModelMetadata, metadata)
	var text *byte
	err := s.lib.call(lookupCustomMetadata, metadata, s.lib.allocator, uintptr(unsafe.Pointer(driver.CString(key))), uintptr(unsafe.Pointer(&text)))
	return s.lib.takeString(text), err
}

// Close frees the session. Its bindings and results must have been closed.
func (s *Session) Close() {
	s.lib.release(releaseSession, s.handle)
	s.lib.release(releaseRunOptions, s.runOptions)
	s.lib.release(releaseMemoryInfo, s.host)
	s.lib.release(releaseMemoryInfo, s.device)
	*s = Session{lib: s.lib}
}
