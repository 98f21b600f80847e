package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/penstock-go/penstock/bench/internal/gauge"
	"github.com/penstock-go/penstock/internal/testkit/rtsptest"
)

// A soak edits the pipeline file of a running command, and checks from the outputs that each edit has its effect.
type soak struct {
	settings
	server  *server
	command *command
	lines   *lineReader
	archive *archive

	steady []soakCamera // These stay connected throughout.
	flaky  []soakCamera // The server takes these down and brings them back.
	guests []soakCamera // Reloads add and remove these.

	file                         pipelineFile // the one that runs
	reloads, refusals, rollbacks int
	clips                        int
}

type soakCamera struct{ name, url string }

// measureSoak runs the same cycle of steps again and again. It samples the gauges only between the steps, and each reading
// has the same number of whole cycles, so that the readings can be compared.
func measureSoak(ctx context.Context, set settings) (err error) {
	if set.model == "" || set.cameras < 3 || set.detect < 1 || set.cycles < 1 {
		return errors.New("it needs -model and at least three cameras, and -detect and -cycles must be positive")
	}
	meter := gauge.Open(os.Stdout, set.device)
	defer meter.Close()
	s, err := startSoak(ctx, set)
	if err != nil {
		return err
	}
	defer func() { err = s.close(os.Stdout, err) }()
	meter.Children = s.server.children

	steps := slices.Repeat(s.cycle(), set.cycles)
	start := time.Now()
	due := start
	for range gauge.Readings {
		for _, step := range steps {
			due = due.Add(set.length / time.Duration(gauge.Readings*len(steps)))
			if err := step(ctx); err != nil {
				return err
			}
			if err := s.rest(ctx, meter, time.Until(due)); err != nil {
				return err
			}
		}
		meter.EndReading(s.progress())
	}
	own, err := usageOf(append(s.server.children(), os.Getpid())...)
	if err != nil {
		return err
	}
	fmt.Printf("%.2f cores, without the server\n", own.cpu.Seconds()/time.Since(start).Seconds())

	// These gauges are the same after each cycle, and a tenth of them would hide a leak of one for each reload.
	allowed := gauge.UsualGrowth()
	allowed[gauge.Goroutines], allowed[gauge.Descriptors], allowed[gauge.Device] = 0.02, 0.02, 0.02
	var missed misses
	missed.unless(s.archive.hasDeleted(), "max_size has deleted no segment")
	missed.unless(s.clips > 0, "no clip was saved; the video must show something that moves")
	return errors.Join(meter.Check(allowed), s.finish(ctx), errors.Join(missed...))
}

// startSoak starts the server and the command. A quarter of the cameras are flaky, and a quarter are guests.
func startSoak(ctx context.Context, set settings) (s *soak, err error) {
	clip, err := rtsptest.Load(set.video)
	if err != nil {
		return nil, err
	}
	if set.model, err = filepath.Abs(set.model); err != nil {
		return nil, err
	}
	if set.folder, err = filepath.Abs(set.folder); err != nil {
		return nil, err
	}
	s = &soak{settings: set, lines: newLineReader(filepath.Join(set.folder, "lines.jsonl"))}
	if s.server, err = startServer(ctx); err != nil {
		return nil, err
	}
	urls, err := s.server.addAlike(set.video, set.cameras)
	if err != nil {
		s.server.close()
		return nil, err
	}
	var all []soakCamera
	for i, url := range urls {
		all = append(all, soakCamera{nameOf(i), url})
	}
	quarter := max(1, len(all)/4)
	s.flaky, s.guests, s.steady = all[:quarter], all[quarter:2*quarter], all[2*quarter:]

	// The limit holds at least 20 seconds of video, so that each segment can be checked before it is deleted.
	kept := max(20*time.Second, min(time.Minute, set.length/5))
	maxSize := int64(float64(set.cameras) * float64(bytesOf(clip)) * kept.Seconds() / clip.Length.Seconds())
	s.archive = newArchive(filepath.Join(set.folder, "rec"), clip, s.steady, maxSize)
	s.file = pipelineFile{
		Folder: set.folder, Model: set.model, Detect: set.detect, MaxSize: maxSize,
		Cameras: slices.Concat(s.steady, s.flaky), Tracker: "track", Output: s.lines.path,
	}
	if err = s.file.save(); err == nil {
		s.command, err = startCommand("run", s.file.path(), "--watch", "--device", string(set.device))
	}
	if err != nil {
		s.server.close()
		return nil, err
	}
	if err := s.awaitLines(ctx, s.file.Cameras); err != nil {
		return nil, s.close(os.Stdout, err)
	}
	return s, nil
}

// close stops the command and the server. It logs the command's last lines, which say where each stage ran or what went
// wrong. It returns err together with the command's own failure.
func (s *soak) close(log io.Writer, err error) error {
	err = errors.Join(err, s.command.stop())
	s.server.close()
	fmt.Fprintf(log, "The command's last lines:\n%s", s.command.lastLines())
	return err
}

func (s *soak) cycle() []func(context.Context) error {
	return []func(context.Context) error{s.addGuests, s.saveBrokenFile, s.saveFailingFile, s.removeGuests}
}

// addGuests gives the guests new names each time, so that whatever is kept for each name would pile up.
func (s *soak) addGuests(ctx context.Context) error {
	cameras := slices.Concat(s.steady, s.flaky)
	for _, guest := range s.guests {
		cameras = append(cameras, soakCamera{fmt.Sprint(guest.name, "-visit-", s.reloads), guest.url})
	}
	return s.reload(ctx, cameras, cameras)
}

// saveBrokenFile saves a file that fails its check. Meanwhile the flaky cameras go down and come back in the same run.
func (s *soak) saveBrokenFile(ctx context.Context) error {
	broken := s.file
	broken.Version, broken.Tracker = -1, "trak"
	s.refusals++
	if err := errors.Join(s.setFlaky(rtsptest.Down), broken.save()); err != nil {
		return err
	}
	err := s.await(ctx, "the refusal of a broken file", func() bool { return s.command.count(refusedEnding) == s.refusals })
	if err != nil {
		return err
	}
	return s.bringBackFlaky(ctx)
}

// saveFailingFile saves a file that passes its check and cannot start, because its output lies inside a regular file.
func (s *soak) saveFailingFile(ctx context.Context) error {
	failing := s.file
	failing.Version, failing.Output = -1, filepath.Join(s.file.path(), "lines.jsonl")
	s.rollbacks++
	if err := failing.save(); err != nil {
		return err
	}
	err := s.await(ctx, "the return to the last good file", func() bool { return s.command.count(rolledBackEnding) == s.rollbacks })
	if err != nil {
		return err
	}
	return s.awaitLines(ctx, s.file.Cameras)
}

// removeGuests reloads while the flaky cameras are down, so they come back in another run.
func (s *soak) removeGuests(ctx context.Context) error {
	if err := s.setFlaky(rtsptest.Down); err != nil {
		return err
	}
	if err := s.reload(ctx, slices.Concat(s.steady, s.flaky), s.steady); err != nil {
		return err
	}
	return s.bringBackFlaky(ctx)
}

// reload saves the next version with those cameras, and waits for its lines from those that are up.
func (s *soak) reload(ctx context.Context, cameras, up []soakCamera) error {
	oldClips := s.file.ClipFolder()
	s.reloads++
	s.file.Version, s.file.Cameras = s.reloads, cameras
	if err := s.file.save(); err != nil {
		return err
	}
	if err := s.awaitLines(ctx, up); err != nil {
		return err
	}
	for name := range s.lines.latest {
		if !slices.ContainsFunc(cameras, func(c soakCamera) bool { return c.name == name }) {
			return fmt.Errorf("%s gives lines in version %d, which does not have it", name, s.file.Version)
		}
	}
	saved, _ := filepath.Glob(filepath.Join(oldClips, "*", "*.mp4"))
	s.clips += len(saved)
	return os.RemoveAll(oldClips) // Nothing else deletes clips.
}

func (s *soak) setFlaky(fault rtsptest.Fault) (err error) {
	for _, c := range s.flaky {
		err = errors.Join(err, s.server.order("Set", Order{Camera: c.name, Fault: fault}))
	}
	return err
}

func (s *soak) bringBackFlaky(ctx context.Context) error {
	if err := s.setFlaky(rtsptest.Healthy); err != nil {
		return err
	}
	return s.awaitLines(ctx, s.file.Cameras)
}

// awaitLines waits until the present version has written a line for each camera, of a frame that came after the call.
func (s *soak) awaitLines(ctx context.Context, cameras []soakCamera) error {
	since := time.Now()
	for _, c := range cameras {
		err := s.await(ctx, fmt.Sprintf("a line of %s in version %d", c.name, s.file.Version), func() bool {
			return s.lines.version == s.file.Mark() && s.lines.latest[c.name].After(since)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// await follows the outputs until done returns true. It fails after a minute.
func (s *soak) await(ctx context.Context, what string, done func() bool) error {
	for deadline := time.Now().Add(time.Minute); ; {
		if err := errors.Join(s.lines.read(), s.archive.checkClosed(), s.command.checkRunning()); err != nil {
			return err
		}
		if done() {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("it waited a minute for %s", what)
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// rest lets the pipeline work for that long, and samples the gauges in the second half. After a step that was late it rests
// for a second. It fails if a camera's lines have stopped, or if the model has looked at no frame.
func (s *soak) rest(ctx context.Context, meter *gauge.Meter, length time.Duration) error {
	const samples = 5
	start, length := time.Now(), max(length, time.Second)
	for i := range time.Duration(samples) {
		for due := start.Add(length/2 + length/2*i/samples); time.Now().Before(due); {
			if err := errors.Join(sleep(ctx, min(time.Until(due), time.Second)), s.lines.read(), s.archive.checkClosed()); err != nil {
				return err
			}
		}
		if err := meter.Sample(); err != nil {
			return err
		}
	}
	if err := errors.Join(s.archive.checkSize(), s.awaitLines(ctx, s.file.Cameras)); err != nil {
		return err
	}
	return s.await(ctx, "a frame that the model has looked at", func() bool { return s.lines.lookedInVersion })
}

func (s *soak) progress() string {
	return fmt.Sprintf("%d reloads, %d refused, %d rolled back, %d lines, %d looked at, %d objects, %d segments checked, %d clips",
		s.reloads, s.refusals, s.rollbacks, s.lines.count, s.lines.looked, s.lines.objects, s.archive.segments, s.clips)
}

// finish checks that each steady camera has kept its first connection, and that all it has sent so far is recorded.
func (s *soak) finish(ctx context.Context) error {
	for _, c := range s.steady {
		sent, err := s.server.sent(c.name)
		if err != nil {
			return err
		}
		if sent.Sessions != 1 {
			return fmt.Errorf("%s was connected %d times", c.name, sent.Sessions)
		}
		s.archive.cameras[c.name].sent = sent.Video
	}
	return s.await(ctx, "the recording of all frames that were sent", s.archive.complete)
}
