//go:build unix

package ffmpeg

import (
	"os"
	"syscall"
)

// killGroup reaches the real program too where ffmpeg is a script that runs it.
func killGroup(p *os.Process) error {
	if syscall.Kill(-p.Pid, syscall.SIGKILL) != nil {
		return os.ErrProcessDone
	}
	return nil
}
