// Package ffmpeg decodes and encodes video through the ffmpeg program, version 4.4 or later.
//
// Each child has a process group of its own, so that the terminal's Ctrl-C reaches only Penstock, which
// then drains through it. Every child is waited for; on Linux it also dies with its parent.
package ffmpeg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"time"
)

// ErrMissing says that the program is not installed.
var ErrMissing = errors.New("this needs the ffmpeg program, which is not in PATH: install it " +
	"(apt install ffmpeg, brew install ffmpeg or winget install ffmpeg), or use Y4M, MJPEG or pictures")

// program is an installed ffmpeg.
type program struct {
	path     string
	before51 bool // older than version 5.1
	x264     bool
}

// syncFlag is the option that says whether to double and drop frames.
func (p program) syncFlag() string {
	if p.before51 {
		return "-vsync"
	}
	return "-fps_mode"
}

// qualityFlags are the encoder's. A build without x264 may not know its options at all.
func (p program) qualityFlags() []string {
	if p.x264 {
		return []string{"-preset", "veryfast", "-crf", "20"}
	}
	return []string{"-q:v", "3"}
}

var (
	programs sync.Map // by path
	release  = regexp.MustCompile(`libavformat +(\d+)\. *(\d+)`)
)

// Check returns an error unless a usable ffmpeg is installed.
func Check(ctx context.Context) error {
	_, err := find(ctx)
	return err
}

func find(ctx context.Context) (program, error) {
	path, err := exec.LookPath("ffmpeg")
	if err != nil {
		return program{}, ErrMissing
	}
	known, _ := programs.Load(path)
	if p, ok := known.(program); ok {
		return p, nil
	}
	// The library's version is asked for because builds from git give the program none.
	cmd := exec.CommandContext(ctx, path, "-version")
	cmd.SysProcAttr, cmd.WaitDelay = ownGroup(false), time.Second
	out, _ := cmd.Output() // a program that cannot run says why when it is given the real work
	p := program{path: path, x264: bytes.Contains(out, []byte("--enable-libx264"))}
	m := release.FindSubmatch(out)
	if m == nil {
		return p, ctx.Err()
	}
	major, _ := strconv.Atoi(string(m[1]))
	minor, _ := strconv.Atoi(string(m[2]))
	switch version := major*1000 + minor; {
	case version < 58_076:
		return program{}, fmt.Errorf("%s is too old: install ffmpeg 4.4 or later", path)
	case version < 59_027:
		p.before51 = true
	}
	programs.Store(path, p)
	return p, nil
}

// child is a running ffmpeg.
type child struct {
	kill func()
	done chan struct{} // closed once it has ended and its log is read
	err  error
	log  *log
}

// start runs ffmpeg until it ends, is killed, or ctx does.
func (p program) start(ctx context.Context, log *log, stdin *os.File, stdout io.Writer, args ...string) (*child, error) {
	ctx, kill := context.WithCancel(ctx)
	common := []string{"-hide_banner", "-nostdin", "-nostats", "-loglevel", "repeat+level+info"}
	cmd := exec.CommandContext(ctx, p.path, append(common, args...)...)
	cmd.Env = append(os.Environ(), "AV_LOG_FORCE_NOCOLOR=1")
	cmd.Stdout, cmd.Stderr = stdout, log
	if stdin != nil {
		cmd.Stdin = stdin
	}
	cmd.SysProcAttr = ownGroup(true)
	cmd.Cancel = func() error { return killGroup(cmd.Process) }
	c := &child{kill: kill, done: make(chan struct{}), log: log}
	started := make(chan error)
	go func() {
		defer close(c.done)
		defer kill()
		// The child dies with the thread that started it, so that thread must not be lent out and ended.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			c.err = cmd.Wait()
		}
		log.close()
	}()
	if err := <-started; err != nil {
		<-c.done
		return nil, fmt.Errorf("cannot start ffmpeg: %w", err)
	}
	return c, nil
}

// wait returns how the child ended, with its last lines.
func (c *child) wait() error {
	<-c.done
	if c.err == nil {
		return nil
	}
	return fmt.Errorf("ffmpeg failed (%w)%s", c.err, c.log.tail())
}
