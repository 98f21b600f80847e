package onnx

import (
	"regexp"
	"strings"
	"unsafe"

	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/dynlib"
)

// A function is a position in OrtApi, the table of onnxruntime_c_api.h. Releases only add to its end.
type function int

const (
	getErrorMessage                    function = 2
	createEnv                          function = 3
	disableTelemetryEvents             function = 6
	createSession                      function = 7
	run                                function = 9
	createSessionOptions               function = 10
	setIntraOpNumThreads               function = 24
	sessionGetInputCount               function = 30
	sessionGetOutputCount              function = 31
	sessionGetInputTypeInfo            function = 33
	sessionGetOutputTypeInfo           function = 34
	sessionGetInputName                function = 36
	sessionGetOutputName               function = 37
	createRunOptions                   function = 39
	createTensorWithDataAsOrtValue     function = 49
	getTensorMutableData               function = 51
	castTypeInfoToTensorInfo           function = 55
	getTensorElementType               function = 60
	getDimensionsCount                 function = 61
	getDimensions                      function = 62
	getTensorTypeAndShape              function = 65
	createMemoryInfo                   function = 68
	allocatorFree                      function = 76
	getAllocatorWithDefaultOptions     function = 78
	releaseStatus                      function = 93
	releaseMemoryInfo                  function = 94
	releaseSession                     function = 95
	releaseValue                       function = 96
	releaseRunOptions                  function = 97
	releaseTypeInfo                    function = 98
	releaseTensorTypeAndShapeInfo      function = 99
	releaseSessionOptions              function = 100
	sessionGetModelMetadata            function = 111
	lookupCustomMetadata               function = 116
	releaseModelMetadata               function = 118
	getAvailableProviders              function = 125
	releaseAvailableProviders          function = 126
	runWithBinding                     function = 133
	createIoBinding                    function = 134
	releaseIoBinding                   function = 135
	bindInput                          function = 136
	bindOutput                         function = 137
	addRunConfigEntry                  function = 165
	appendExecutionProviderCUDA        function = 204
	createCUDAProviderOptions          function = 205
	updateCUDAProviderOptions          function = 206
	releaseCUDAProviderOptions         function = 208
	updateCUDAProviderOptionsWithValue function = 263 // the newest that we need, which sets leastMinor

	numFunctions = updateCUDAProviderOptionsWithValue + 1
)

// An api is the library's table of functions.
type api [numFunctions]uintptr

// call calls a function that returns a status. A pointer that is converted to uintptr in the call expression
// itself stays valid for the call.
//
//go:uintptrescapes
func (a *api) call(fn function, args ...uintptr) error {
	status := dynlib.Call(a[fn], args...)
	if status == 0 {
		return nil
	}
	defer a.release(releaseStatus, status)
	return &Error{Message: driver.GoString(pointer[byte](dynlib.Call(a[getErrorMessage], status)))}
}

// release frees an object, which may be 0.
func (a *api) release(fn function, object uintptr) {
	if object != 0 {
		dynlib.Call(a[fn], object)
	}
}

// pointer returns an address in C's memory as a pointer.
func pointer[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// An Error is a failure that the library reported.
type Error struct{ Message string }

// sourcePlace matches the place in the library's source, and the C++ signature, that many messages include.
var sourcePlace = regexp.MustCompile(`\S+\.(?:cc|cpp|h|cu):\d+ (?:[^()]{0,120}::[^ ()]+\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])? )?`)

func (e *Error) Error() string {
	return sourcePlace.ReplaceAllString(strings.Join(strings.Fields(e.Message), " "), "")
}

// OutOfMemory reports whether an allocation failed. The library has no code for that.
func (e *Error) OutOfMemory() bool {
	for _, sign := range []string{"Failed to allocate memory", "out of memory", "ALLOC_FAILED", "bad_alloc"} {
		if strings.Contains(e.Message, sign) {
			return true
		}
	}
	return false
}
