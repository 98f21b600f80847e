package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/bench/internal/gauge"
	"github.com/penstock-go/penstock/internal/testkit/rtsptest"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/media/camera"
)

const (
	backWithin = 5 * time.Second
	// longestFault is longer than the times after which a camera counts as silent, or as sending junk.
	longestFault = 18 * time.Second
	shortestRest = 10 * time.Second // between two troubles of a camera; the longest is three times that
	clipRate     = 10               // frames a second
)

// A subject is one camera of the run.
type subject struct {
	Order
	udp bool
	// trouble harms the camera for the nth time, and returns once its server is well again. It returns the width that the
	// frames then have, or 0 for any. It is nil for a healthy camera.
	trouble func(ctx context.Context, o Order, n int) (width int, err error)

	delays []time.Duration // from each end of a trouble to the next frame
}

// tinyClips are small, so that the run is light even with a decoder's process for each camera. Each has B-frames, and a
// key frame every second.
type tinyClips struct{ h264, wider, hevc string }

const narrow, wide = 160, 192

func makeClips(ctx context.Context, folder string) (c tinyClips, err error) {
	encode := func(name string, width int, codecs string) string {
		path := filepath.Join(folder, name)
		args := fmt.Sprintf("-v error -f lavfi -i testsrc2=s=%dx144:r=%d:d=4 -f lavfi -i sine=d=4:r=8000 -pix_fmt yuv420p %s", width, clipRate, codecs)
		if out, failed := exec.CommandContext(ctx, "ffmpeg", append(strings.Fields(args), path)...).CombinedOutput(); failed != nil {
			err = fmt.Errorf("making a clip with ffmpeg: %w: %s", failed, out)
		}
		return path
	}
	h264 := fmt.Sprintf("-c:a aac -c:v libx264 -x264-params keyint=%d:scenecut=0", clipRate)
	hevc := fmt.Sprintf("-an -c:v libx265 -x265-params log-level=error:open-gop=0:keyint=%d:scenecut=0", clipRate)
	c = tinyClips{encode("h264.mp4", narrow, h264), encode("wider.mp4", wide, h264), encode("hevc.mp4", wide, hevc)}
	return c, err
}

func subjectsOf(s *server, c tinyClips) []*subject {
	type trouble = func(context.Context, Order, int) (int, error)
	lasting := func(fault rtsptest.Fault) trouble {
		return func(ctx context.Context, o Order, n int) (int, error) {
			length := time.Duration(rand.New(rand.NewPCG(uint64(n), uint64(len(o.Camera))<<8|uint64(fault))).Int64N(int64(longestFault)))
			return 0, errors.Join(s.order("Set", Order{Camera: o.Camera, Fault: fault}), sleep(ctx, time.Second+length), s.order("Set", o))
		}
	}
	changing := func(other string) trouble {
		return func(_ context.Context, o Order, n int) (int, error) {
			o.Video = []string{other, c.h264}[n%2]
			return []int{wide, narrow}[n%2], s.order("Change", o)
		}
	}
	cutOff := func(_ context.Context, o Order, _ int) (int, error) { return 0, s.order("CutOff", o) }
	jump := func(_ context.Context, o Order, n int) (int, error) {
		o.Jump = []time.Duration{time.Hour, -3 * time.Hour, 7 * time.Second, -2 * time.Second}[n%4]
		return 0, s.order("Jump", o)
	}
	return []*subject{
		{Order: Order{Camera: "healthy", Video: c.h264}},
		{Order: Order{Camera: "healthy-hevc", Video: c.hevc, G711: true}},
		{Order: Order{Camera: "healthy-udp", Video: c.h264}, udp: true},
		{Order: Order{Camera: "healthy-login", Video: c.h264, Password: "p@ss", Sets: rtsptest.Described}},
		{Order: Order{Camera: "cut-off", Video: c.h264}, trouble: cutOff},
		{Order: Order{Camera: "down", Video: c.hevc}, trouble: lasting(rtsptest.Down)},
		{Order: Order{Camera: "not-found", Video: c.h264}, trouble: lasting(rtsptest.NotFound)},
		{Order: Order{Camera: "password", Video: c.h264, Password: "p@ss"}, trouble: lasting(rtsptest.WrongPassword)},
		{Order: Order{Camera: "stall", Video: c.h264}, trouble: lasting(rtsptest.Stall)},
		{Order: Order{Camera: "stall-udp", Video: c.hevc}, trouble: lasting(rtsptest.Stall), udp: true},
		{Order: Order{Camera: "lossy-udp", Video: c.h264}, trouble: lasting(rtsptest.Lossy), udp: true},
		{Order: Order{Camera: "junk", Video: c.h264}, trouble: lasting(rtsptest.Junk)},
		{Order: Order{Camera: "junk-hevc", Video: c.hevc}, trouble: lasting(rtsptest.Junk)},
		{Order: Order{Camera: "size", Video: c.h264}, trouble: changing(c.wider)},
		{Order: Order{Camera: "codec", Video: c.h264}, trouble: changing(c.hevc)},
		{Order: Order{Camera: "jump", Video: c.h264}, trouble: jump},
	}
}

func measureFaults(ctx context.Context, s settings) error {
	clips, err := makeClips(ctx, s.folder)
	if err != nil {
		return err
	}
	server, err := startServer(ctx)
	if err != nil {
		return err
	}
	defer server.close()
	subjects := subjectsOf(server, clips)
	w := startWatch(ctx, s, camera.Every(20*time.Second))
	defer func() { _ = w.stop() }() // Its error is checked below, unless another came first.
	for i, c := range subjects {
		member := camera.Camera{Name: c.Camera}
		if c.udp {
			member.Options = []media.Option{media.UDP()}
		}
		if member.URL, err = server.add(c.Order); err != nil {
			return err
		}
		if err := w.set.Add(member); err != nil {
			return err
		}
		if err := w.awaitAll(ctx, i+1); err != nil { // A small machine cannot start all the decoders at once.
			return errors.Join(err, w.stop())
		}
	}

	end := time.Now().Add(s.length)
	group, running := errgroup.WithContext(ctx)
	meter := gauge.Open(os.Stdout, s.device)
	defer meter.Close()
	meter.Children = server.children
	group.Go(func() error {
		return meter.Watch(running, s.length, func() string { return fmt.Sprint(w.of("healthy").frames, " frames of a healthy camera") })
	})
	for i, c := range subjects {
		group.Go(func() error { return c.harass(running, w, end, rand.New(rand.NewPCG(1, uint64(i)))) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	missed := misses{meter.Check(gauge.UsualGrowth())}
	return errors.Join(checkSubjects(ctx, &missed, subjects, server, w, s.folder), errors.Join(missed...))
}

// harass repeats the camera's trouble, and measures how long it takes each time until frames come again.
func (c *subject) harass(ctx context.Context, w *watch, end time.Time, random *rand.Rand) error {
	for n := 0; c.trouble != nil; n++ {
		if err := sleep(ctx, shortestRest+time.Duration(random.Int64N(int64(2*shortestRest)))); err != nil || time.Now().After(end) {
			return err
		}
		width, err := c.trouble(ctx, c.Order, n)
		if err != nil {
			return err
		}
		// Packets that were on their way do not count.
		well, inFlight := time.Now(), 200*time.Millisecond
		for time.Since(well) < 6*backWithin && ctx.Err() == nil {
			if last := w.of(c.Camera); last.captured.After(well.Add(inFlight)) && (width == 0 || last.width == width) {
				break
			}
			_ = sleep(ctx, 20*time.Millisecond)
		}
		c.delays = append(c.delays, time.Since(well))
		if time.Since(well) > backWithin {
			fmt.Printf("%s was back after %v, in its trouble number %d\n", c.Camera, time.Since(well).Round(time.Millisecond), n)
		}
	}
	return nil
}

// checkSubjects ends the run, and compares what each camera has sent with what came through motion and was recorded.
func checkSubjects(ctx context.Context, missed *misses, subjects []*subject, server *server, w *watch, folder string) (err error) {
	sent := make([]Sent, len(subjects))
	for i, c := range subjects {
		if sent[i], err = server.sent(c.Camera); err != nil {
			return err
		}
	}
	if err := errors.Join(sleep(ctx, backWithin), w.stop()); err != nil { // All that was counted has time to arrive.
		return err
	}
	printNotes(w.Stats())
	fmt.Printf("%-14s %8s %8s %8s %8s %8s %12s\n", "camera", "sessions", "sent", "recorded", "motion", "troubles", "back within")
	for i, c := range subjects {
		seen := w.of(c.Camera)
		recorded, err := readRecording(filepath.Join(folder, c.Camera))
		if err != nil {
			return err
		}
		slowest := slices.Max(append(c.delays, 0))
		fmt.Printf("%-14s %8d %8d %8d %8d %8d %12v\n",
			c.Camera, sent[i].Sessions, sent[i].Video, len(recorded.video), seen.frames, len(c.delays), slowest.Round(10*time.Millisecond))
		missed.unless(slowest <= backWithin, "%s was not back within %v", c.Camera, backWithin)
		missed.unless(seen.backwards == 0, "the times of %s went backwards %d times", c.Camera, seen.backwards)
		missed.unless(seen.moving > seen.frames/2, "motion saw no motion in %s", c.Camera)
		missed.unless(len(recorded.video) >= sent[i].Video-len(c.delays)*clipRate*int(backWithin.Seconds()), "too little of %s was recorded", c.Camera)
		if c.trouble != nil {
			continue
		}
		missed.unless(sent[i].Sessions == 1, "%s had to connect again", c.Camera)
		missed.unless(seen.frames >= sent[i].Video && seen.time.Round(time.Millisecond) == time.Duration(seen.frames-1)*time.Second/clipRate,
			"frames of %s did not come through motion", c.Camera)
		missed.unless(recorded.sound >= sent[i].Sound-1, "sound of %s was not recorded", c.Camera) // UDP may bring one piece too early.
		if err := recorded.loops(c.Video); err != nil {
			*missed = append(*missed, fmt.Errorf("%s: %w", c.Camera, err))
		}
	}
	return nil
}
