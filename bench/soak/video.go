package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/penstock-go/penstock/bench/internal/gauge"
	"github.com/penstock-go/penstock/internal/videoload"
)

// longestWarmUp is how long the readers get to create their decoders and catch up.
const longestWarmUp = 30 * time.Second

// soakVideo plays the clip on paced readers. Its time starts once they are warm.
func soakVideo(ctx context.Context, log io.Writer, config videoload.Config, length time.Duration) error {
	config.Paced = true
	config.Frames = int((length + 2*longestWarmUp).Seconds()) * videoload.FPS
	load, err := videoload.Start(ctx, config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		<-load.Done()
		cancel()
	}()
	select {
	case <-load.Warm():
	case <-ctx.Done():
	case <-time.After(longestWarmUp):
		fmt.Fprintln(log, "the readers have not caught up after", longestWarmUp)
	}
	for _, note := range load.Notes() {
		fmt.Fprintln(log, note)
	}

	meter := gauge.Open(log, config.Device)
	defer meter.Close()
	dropped := []int64{load.Dropped()} // at the start, and after each reading
	err = meter.Watch(ctx, length, func() string {
		dropped = append(dropped, load.Dropped())
		return fmt.Sprintf("%d frames, %d dropped", load.Frames(), dropped[len(dropped)-1])
	})
	if err := cmp.Or(load.Stop(), err); err != nil {
		return err
	}
	start, half, end := dropped[0], dropped[len(dropped)/2], dropped[len(dropped)-1]
	fmt.Fprintf(log, "frames dropped: %d while warming up, %d in the first half, %d in the second\n", start, half-start, end-half)
	allowed := gauge.UsualGrowth()
	allowed[gauge.Device] = 0.02 // The decoders take gigabytes, and a tenth of that would hide a leak.
	return meter.Check(allowed)
}
