package driver

import "strings"

// Func is a function of the driver API.
type Func int

// The functions that Penstock calls.
const (
	Init Func = iota
	DriverGetVersion
	GetErrorName
	DeviceGetCount
	DeviceGet
	DeviceGetName
	DeviceGetAttribute
	DeviceTotalMem
	PrimaryCtxRetain
	PrimaryCtxRelease
	PrimaryCtxGetState
	CtxPushCurrent
	CtxPopCurrent
	MemGetInfo
	MemAlloc
	MemFree
	MemHostAlloc
	MemFreeHost
	MemHostRegister
	MemHostUnregister
	MemHostGetDevicePointer
	MemcpyHtoDAsync
	MemcpyDtoHAsync
	MemcpyDtoDAsync
	Memcpy2DAsync
	MemsetD8Async
	MemsetD32Async
	StreamCreate
	StreamDestroy
	StreamQuery
	StreamSetAttribute
	StreamSynchronize
	StreamWaitEvent
	EventCreate
	EventDestroy
	EventRecord
	EventQuery
	EventSynchronize
	EventElapsedTime
	ModuleLoadDataEx
	ModuleUnload
	ModuleGetFunction
	FuncGetAttribute
	FuncSetAttribute
	OccupancyMaxActiveBlocks
	LaunchKernel
	NumFuncs
)

// The _v2 suffixes are fixed, never probed for: a bare name resolves to an older ABI, and newer
// drivers add _v2 forms that take other arguments.
var symbols = [NumFuncs]string{
	Init:                     "cuInit",
	DriverGetVersion:         "cuDriverGetVersion",
	GetErrorName:             "cuGetErrorName",
	DeviceGetCount:           "cuDeviceGetCount",
	DeviceGet:                "cuDeviceGet",
	DeviceGetName:            "cuDeviceGetName",
	DeviceGetAttribute:       "cuDeviceGetAttribute",
	DeviceTotalMem:           "cuDeviceTotalMem_v2",
	PrimaryCtxRetain:         "cuDevicePrimaryCtxRetain",
	PrimaryCtxRelease:        "cuDevicePrimaryCtxRelease_v2",
	PrimaryCtxGetState:       "cuDevicePrimaryCtxGetState",
	CtxPushCurrent:           "cuCtxPushCurrent_v2",
	CtxPopCurrent:            "cuCtxPopCurrent_v2",
	MemGetInfo:               "cuMemGetInfo_v2",
	MemAlloc:                 "cuMemAlloc_v2",
	MemFree:                  "cuMemFree_v2",
	MemHostAlloc:             "cuMemHostAlloc",
	MemFreeHost:              "cuMemFreeHost",
	MemHostRegister:          "cuMemHostRegister_v2",
	MemHostUnregister:        "cuMemHostUnregister",
	MemHostGetDevicePointer:  "cuMemHostGetDevicePointer_v2",
	MemcpyHtoDAsync:          "cuMemcpyHtoDAsync_v2",
	MemcpyDtoHAsync:          "cuMemcpyDtoHAsync_v2",
	MemcpyDtoDAsync:          "cuMemcpyDtoDAsync_v2",
	Memcpy2DAsync:            "cuMemcpy2DAsync_v2",
	MemsetD8Async:            "cuMemsetD8Async",
	MemsetD32Async:           "cuMemsetD32Async",
	StreamCreate:             "cuStreamCreate",
	StreamDestroy:            "cuStreamDestroy_v2",
	StreamQuery:              "cuStreamQuery",
	StreamSetAttribute:       "cuStreamSetAttribute",
	StreamSynchronize:        "cuStreamSynchronize",
	StreamWaitEvent:          "cuStreamWaitEvent",
	EventCreate:              "cuEventCreate",
	EventDestroy:             "cuEventDestroy_v2",
	EventRecord:              "cuEventRecord",
	EventQuery:               "cuEventQuery",
	EventSynchronize:         "cuEventSynchronize",
	EventElapsedTime:         "cuEventElapsedTime",
	ModuleLoadDataEx:         "cuModuleLoadDataEx",
	ModuleUnload:             "cuModuleUnload",
	ModuleGetFunction:        "cuModuleGetFunction",
	FuncGetAttribute:         "cuFuncGetAttribute",
	FuncSetAttribute:         "cuFuncSetAttribute",
	OccupancyMaxActiveBlocks: "cuOccupancyMaxActiveBlocksPerMultiprocessor",
	LaunchKernel:             "cuLaunchKernel",
}

// String returns the function's name in NVIDIA's manual, such as cuMemAlloc.
func (f Func) String() string { return strings.TrimSuffix(symbols[f], "_v2") }

// Result is a CUresult.
type Result uint32

// The results that Penstock tells apart.
const (
	Success               Result = 0
	InvalidValue          Result = 1
	OutOfMemory           Result = 2
	Deinitialized         Result = 4
	StubLibrary           Result = 34
	DeviceUnavailable     Result = 46
	NoDevice              Result = 100
	InvalidDevice         Result = 101
	InvalidImage          Result = 200
	InvalidContext        Result = 201
	NoBinaryForGPU        Result = 209
	ECCUncorrectable      Result = 214
	InvalidPTX            Result = 218
	JITCompilerNotFound   Result = 221
	UnsupportedPTXVersion Result = 222
	Contained             Result = 226
	OperatingSystem       Result = 304
	InvalidHandle         Result = 400
	NotFound              Result = 500
	NotReady              Result = 600
	IllegalAddress        Result = 700
	LaunchOutOfResources  Result = 701
	LaunchTimeout         Result = 702
	ContextIsDestroyed    Result = 709
	Assert                Result = 710
	AlreadyRegistered     Result = 712
	NotRegistered         Result = 713
	HardwareStackError    Result = 714
	LaunchFailed          Result = 719
	TensorMemoryLeak      Result = 721
	NotPermitted          Result = 800
	NotSupported          Result = 801
	SystemDriverMismatch  Result = 803
	MPSClientTerminated   Result = 810
	ExternalDevice        Result = 911
	Unknown               Result = 999
)

// Sticky reports whether all CUDA work in the process fails from this result on.
func (r Result) Sticky() bool {
	switch r {
	case ECCUncorrectable, Contained, IllegalAddress, LaunchTimeout, Assert, TensorMemoryLeak, MPSClientTerminated, ExternalDevice:
		return true
	default:
		return r >= HardwareStackError && r <= LaunchFailed
	}
}

// Device attributes.
const (
	AttrMaxThreadsPerBlock  = 1
	AttrSharedPerBlock      = 8
	AttrMultiprocessors     = 16
	AttrWatchdog            = 17
	AttrCanMapHost          = 19
	AttrMajor               = 75
	AttrMinor               = 76
	AttrCanRegisterHost     = 99
	AttrCanRegisterReadOnly = 113
)

// RegisterReadOnly is the flag of MemHostRegister for memory that the process cannot write to.
const RegisterReadOnly = 8

// Function attributes.
const (
	FuncMaxThreads       = 0
	FuncStaticShared     = 1
	FuncMaxDynamicShared = 8
)

// Memory types of a Side.
const (
	HostMemory   = 1
	DeviceMemory = 2
)

// Side is the source or the destination of a Copy2D.
type Side struct {
	X, Y   uint64
	Type   uint32
	_      uint32
	Host   uint64
	Device uint64
	Array  uint64
	Pitch  uint64
}

// Copy2D has the layout of CUDA_MEMCPY2D.
type Copy2D struct {
	Src, Dst      Side
	Width, Height uint64
}

// An attribute of a stream, and one of its values.
const (
	StreamSyncPolicy   = 3
	SyncPolicyBlocking = 4
)

// TooOld reports whether the result says that the driver or the GPU is too old for a module.
func (r Result) TooOld() bool {
	return r == UnsupportedPTXVersion || r == NoBinaryForGPU || r == JITCompilerNotFound
}
