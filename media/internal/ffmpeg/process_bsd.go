//go:build unix && !linux

package ffmpeg

import (
	"os"
	"syscall"
)

func ownGroup(bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func widen(*os.File) {}
