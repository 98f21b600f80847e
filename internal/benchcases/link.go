package benchcases

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-go/penstock/cuda"
)

// A lane is a stream with a frame's room at both ends of the link.
type lane struct {
	stream *cuda.Stream
	host   []byte
	device cuda.Ptr
}

// withLanes calls use with two lanes, on a bound thread.
func withLanes(use func(in, back lane) error) (err error) {
	gpu, err := cuda.Open(0)
	if err != nil {
		return err
	}
	var lanes [2]lane
	defer func() {
		for _, l := range lanes {
			err = cmp.Or(err, gpu.Free(l.device), gpu.FreeHost(l.host), l.stream.Close())
		}
		err = cmp.Or(err, gpu.Close())
	}()
	for i := range lanes {
		l := &lanes[i]
		var errs [3]error
		l.stream, errs[0] = gpu.NewStream()
		l.host, errs[1] = gpu.AllocHost(rgb.Size())
		l.device, errs[2] = gpu.Alloc(rgb.Size())
		if err := cmp.Or(errs[:]...); err != nil {
			return err
		}
	}
	return gpu.Do(func() error { return use(lanes[0], lanes[1]) })
}

func ceiling(ctx context.Context, o Options) (result Result, err error) {
	const burst = 64 // long enough for the pause after it not to count
	err = withLanes(func(in, back lane) error {
		result, err = measure(func() (frames int, _ []time.Duration, err error) {
			for start := time.Now(); err == nil && time.Since(start) < o.Window; frames += burst {
				for range burst {
					err = cmp.Or(err, in.stream.CopyIn(in.device, in.host), back.stream.CopyOut(back.host, back.device))
				}
				err = cmp.Or(err, in.stream.Synchronize(), back.stream.Synchronize(), ctx.Err())
			}
			return frames, nil, err
		})
		return err
	})
	return result, err
}

// copyTime returns how long one frame takes to the GPU when the link has nothing else to do.
func copyTime() (time.Duration, error) {
	const burst = 4
	var times []time.Duration
	err := withLanes(func(in, _ lane) (err error) {
		for range 9 {
			start := time.Now()
			for range burst {
				err = cmp.Or(err, in.stream.CopyIn(in.device, in.host))
			}
			err = cmp.Or(err, in.stream.Synchronize())
			times = append(times, time.Since(start)/burst)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
