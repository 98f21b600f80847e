package media

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/redact"
	"github.com/penstock-go/penstock/internal/reload"
	"github.com/penstock-go/penstock/media/internal/still"
)

// outFile is the single file of a sink. It is made for the first item, when the run's inputs are known, so
// that a run that cannot start leaves nothing behind.
type outFile struct {
	node *flow.Node
	target
	recording   bool // worth keeping even if unfinished
	file        *disk.File
	items       int
	first       frame.Meta // of a recording's first frame
	closingNote string     // is left only if the file gets to its place
}

func fileSink[T any](t target, o *options, writer func(*outFile) (flow.Writer[T], error)) flow.Sink[T] {
	step := t.writeStep(o)
	step.ConfirmsAtEnd = t.path != "-"
	return flow.NewWriterSink(step, func(n *flow.Node) (w flow.Writer[T], err error) {
		if err = t.check(); err == nil {
			w, err = writer(&outFile{node: n, target: t})
		}
		return w, named(t.name(), err)
	})
}

// open makes the file if this is the first item. source is where that item came from.
func (out *outFile) open(source string) (err error) {
	if file, ok := out.node.Subrun().(*treeFile); ok && out.file == nil {
		return out.openMirrored(file)
	}
	if out.file == nil {
		if err = ledger(out.node).Claim(out.path, source); err == nil {
			out.file, err = disk.Create(out.node.Context(), out.path, out.recording)
		}
		if err == nil && out.recording {
			out.file.Earlier = reload.Outputs(out.node)
		}
	}
	return err
}

// wrote counts an item, or else ends the run: no later item would fare better.
func (out *outFile) wrote(err error) error {
	if err == nil {
		out.items++
	}
	return flow.Fatal(out.explain(err))
}

func (out *outFile) explain(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		err = fmt.Errorf("the program that reads it has closed it: %w", syscall.EPIPE)
	}
	return named(out.name(), err)
}

// restore brings the file back if it was removed while it was written, as with its folder.
func (out *outFile) restore() error {
	restored, err := out.file.Restore()
	if restored {
		out.node.Note("restored", fmt.Sprintf("the unfinished %s or its folder was removed during the run, and has been written again",
			redact.Label(out.name())))
	}
	return err
}

// finish puts the file in its place, unless the run has a cause to fail or the closing step has failed.
func (out *outFile) finish(cause, err error) error {
	switch {
	case out.file == nil:
		if file, ok := out.node.Subrun().(*treeFile); ok && cause == nil {
			out.node.CountNote("empty", "without frames", func(count int64) string {
				return fmt.Sprintf("no frame came to be written of %s, such as %s", plural(count, "video"), redact.Label(file.path))
			})
		} else if cause == nil {
			out.node.Note("empty", fmt.Sprintf("nothing came to be written, so %s is left as it was", redact.Label(out.name())))
		}
		return nil
	case cause != nil:
		err = nil // it follows from the cause, or is the cause
		if out.recording && out.items > 0 {
			err = out.restore()
		}
	case err == nil:
		if err = out.restore(); err == nil {
			err = out.file.Commit()
		}
		if err == nil {
			out.node.Note("fragmented", out.closingNote)
			return nil
		}
	}
	err = out.explain(err)
	if !out.recording || out.items == 0 {
		out.file.Discard()
		return err
	}
	return out.file.Keep(err)
}

// pictureFile writes pictures one after the other.
type pictureFile struct {
	*outFile
	codec  string
	single bool
	source string // of the picture that was written last
}

func (w *pictureFile) Write(_ context.Context, p Picture) error {
	if err := checkCodec(p, w.codec); err != nil {
		return err
	}
	if w.single && w.items > 0 && p.Page > 1 && p.Source == w.source {
		w.node.CountNote("pages", "pages left out", func(count int64) string {
			return fmt.Sprintf("%s holds one picture, so it has the first page and lacks %s: write to a folder such as out/ for all",
				redact.Label(w.name()), plural(count, "page"))
		})
		return nil
	}
	w.source = p.Source
	if w.single && w.items > 0 {
		return w.wrote(errors.New("it holds one picture, but more came: write to a folder such as out/, or to a video"))
	}
	err := w.open(p.Source)
	if err == nil {
		_, err = w.file.Write(p.Data)
	}
	return w.wrote(err)
}

func (w *pictureFile) Close(cause error) error { return w.finish(cause, nil) }

// checkCodec refuses bytes that are no picture, or not of the wanted codec if there is one.
func checkCodec(p Picture, want string) error {
	switch got := still.Sniff(p.Data); {
	case want == npyCodec:
	case got == "":
		return about(p.Meta, fmt.Errorf("%w: its bytes are of no known format", ErrBadPicture))
	case want != "" && got != want:
		return about(p.Meta, fmt.Errorf("it is %s, and the output takes %s: use media.Decode and media.Create",
			strings.ToUpper(got), strings.ToUpper(want)))
	}
	return nil
}
