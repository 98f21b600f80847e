// Soak runs image pipelines for a long time, with changing frame sizes, a sink that stalls, and pipelines
// that start and stop beside one that never does. It checks every frame, and fails if memory grows.
//
//	go run ./bench/soak -for 30m
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gpustage"
)

const readings = 10

func main() {
	length := flag.Duration("for", 5*time.Minute, "how long to run")
	device := flag.String("device", "auto", "auto, cpu or cuda")
	flag.Parse()
	all, err := soak(context.Background(), os.Stdout, gpustage.Target(*device), *length)
	if err == nil {
		err = checkFlat(all)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
	fmt.Println("every frame was right, and memory is flat")
}

func soak(ctx context.Context, log io.Writer, device gpustage.Target, length time.Duration) (all []reading, err error) {
	w, err := newWork(ctx, device)
	if err != nil {
		return nil, err
	}
	g, ctx := errgroup.WithContext(ctx)
	over, end := context.WithCancel(ctx)
	g.Go(func() error { return w.run(over, 0, false) })
	g.Go(func() error { return w.churn(over) })
	g.Go(func() error {
		defer end()
		all, err = watch(over, log, w, length/readings)
		return err
	})
	if failed := g.Wait(); failed != nil {
		return nil, failed
	}
	return all, nil
}
