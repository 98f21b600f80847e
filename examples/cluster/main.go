// Cluster starts a NATS server, a feeder, several workers and a collector, each pipeline in a process of its
// own, and leaves out/cluster/000001.png onward.
//
//	go run ./examples/cluster
//
// With -url it uses that server or cluster in the place of its own. The three pipeline files beside this one
// also run by themselves, on any machine: NATS_URL=nats://host:4222 penstock run worker.yaml.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// roleVariable tells a child process which pipeline file to run.
const roleVariable = "CLUSTER_ROLE"

func main() {
	url := flag.String("url", "", "the NATS server to use, in the place of an embedded one")
	workers := flag.Int("workers", 3, "how many worker processes to start")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if role := os.Getenv(roleVariable); role != "" {
		err = runFile(ctx, role)
	} else {
		err = runCluster(ctx, *url, *workers)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runCluster(ctx context.Context, url string, workers int) error {
	if workers < 1 {
		return fmt.Errorf("-workers must be positive, got %d", workers)
	}
	if url == "" {
		dir, err := os.MkdirTemp("", "penstock-cluster")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true})
		if err != nil {
			return err
		}
		s.Start()
		defer s.WaitForShutdown()
		defer s.Shutdown()
		if !s.ReadyForConnections(time.Minute) {
			return errors.New("the NATS server did not start")
		}
		url = s.ClientURL()
	}

	group, ctx := errgroup.WithContext(ctx)
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	for _, role := range append(slices.Repeat([]string{"worker"}, workers), "collector") {
		group.Go(func() error { return runProcess(ctx, role, url) })
	}
	group.Go(func() error {
		defer drain()
		if err := runProcess(ctx, "feeder", url); err != nil {
			return err
		}
		return awaitEmpty(ctx, url, "JOBS", "RESULTS")
	})
	return group.Wait()
}

// runProcess runs a pipeline file in a child process, which drains when ctx ends.
func runProcess(ctx context.Context, role, url string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "NATS_URL="+url)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = input.Close() })()
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", role, err)
	}
	return nil
}

// awaitEmpty waits for each work queue in turn. A job leaves its queue only once its result is in the next.
func awaitEmpty(ctx context.Context, url string, streams ...string) error {
	conn, err := natsgo.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	for tick := time.Tick(100 * time.Millisecond); len(streams) > 0; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		}
		// An error may be an election. If it is more, the pipelines will say so.
		if stream, err := js.Stream(ctx, streams[0]); err == nil && stream.CachedInfo().State.Msgs == 0 {
			streams = streams[1:]
		}
	}
	return nil
}
