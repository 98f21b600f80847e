package ffmpeg

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func ownGroup(dieWithThread bool) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if dieWithThread {
		attr.Pdeathsig = syscall.SIGKILL
	}
	return attr
}

// widen lets a pipe take a frame in a few system calls and not in a hundred. The system may refuse.
func widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
