package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/penstock-go/penstock/cli"
)

// command is the penstock command. It runs in this process, where its gauges can be read. There can be only one at a time,
// because it takes over standard error and is stopped by a signal.
type command struct {
	done   chan struct{} // closed once it has ended and all its lines are read
	status int
	stderr *os.File // the process's own

	mu     sync.Mutex
	last   []string
	counts map[string]int // of the lines that end with each of the endings below
}

// These endings of a line are how the command says that it has refused a file, and that it has gone back to an earlier one.
const refusedEnding, rolledBackEnding = "the old pipeline goes on", "the one before it runs again"

func startCommand(args ...string) (*command, error) {
	printed, stderr, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c := &command{done: make(chan struct{}), stderr: os.Stderr, counts: map[string]int{}}
	os.Stderr = stderr
	var running sync.WaitGroup
	running.Go(func() {
		defer stderr.Close()
		c.status = cli.Run(args)
	})
	go func() {
		defer close(c.done)
		defer printed.Close()
		for lines := bufio.NewScanner(printed); lines.Scan(); {
			c.note(lines.Text())
		}
		running.Wait()
	}()
	return c, nil
}

func (c *command) note(line string) {
	const kept = 40
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = append(c.last[max(0, len(c.last)+1-kept):], "  "+line+"\n")
	for _, ending := range []string{refusedEnding, rolledBackEnding} {
		if strings.HasSuffix(line, ending) {
			c.counts[ending]++
		}
	}
}

func (c *command) count(ending string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[ending]
}

func (c *command) lastLines() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.last, "")
}

func (c *command) checkRunning() error {
	select {
	case <-c.done:
		return errors.New("the command has ended by itself")
	default:
		return nil
	}
}

// stop drains the pipeline with SIGTERM. If the command does not end within a minute, it prints the goroutines.
func (c *command) stop() error {
	caught := make(chan os.Signal, 1) // If the command has ended already, the signal must not end this process.
	signal.Notify(caught, syscall.SIGTERM)
	defer signal.Stop(caught)
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Signal(syscall.SIGTERM)
	}
	if err != nil {
		return err
	}
	<-caught
	select {
	case <-c.done:
	case <-time.After(time.Minute):
		err = errors.Join(errors.New("the command has not stopped within a minute"), pprof.Lookup("goroutine").WriteTo(c.stderr, 1))
	}
	os.Stderr = c.stderr
	if err == nil && c.status != 0 {
		err = fmt.Errorf("the command ended with status %d", c.status)
	}
	return err
}
