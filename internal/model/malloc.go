package model

import (
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/internal/dynlib"
)

// This file makes glibc give a closed model's memory back to the system.
//
// glibc keeps freed memory in the arena that it came from, and has up to eight arenas for each core. Go calls C from any of its
// threads, so each new session may fill another arena. A process would then grow by about one model with each run.

// The parameters of mallopt, from malloc.h.
const (
	trimThreshold = -1
	mmapThreshold = -3
)

// prepareMalloc is called before a model is loaded. It returns the function to call after the model is closed.
// On a system without glibc, it does nothing.
var prepareMalloc = sync.OnceValue(func() (trim func()) {
	var mallopt func(parameter, value int32) int32
	var mallocTrim func(keep uintptr) int32
	if runtime.GOOS != "linux" {
		return func() {}
	}
	libc, err := dynlib.Open(dynlib.Files{Linux: "libc.so.6"})
	if err != nil || !dynlib.BindOptional(libc, &mallopt, "mallopt") || !dynlib.BindOptional(libc, &mallocTrim, "malloc_trim") {
		return func() {}
	}
	// malloc_trim does not reach the free memory at the top of a thread's arena. Only the thresholds limit that, and glibc raises
	// them to as much as 64 MiB unless they are set.
	if !userSetsThresholds() {
		mallopt(mmapThreshold, 1<<20)
		mallopt(trimThreshold, 2<<20)
	}
	return func() { mallocTrim(0) }
})

func userSetsThresholds() bool {
	return os.Getenv("MALLOC_MMAP_THRESHOLD_") != "" || os.Getenv("MALLOC_TRIM_THRESHOLD_") != "" ||
		strings.Contains(os.Getenv("GLIBC_TUNABLES"), "_threshold=")
}
