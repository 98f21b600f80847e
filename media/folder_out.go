package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/redact"
	"github.com/penstock-go/penstock/internal/reload"
	"github.com/penstock-go/penstock/media/internal/still"
)

// folderWriter writes each picture to a file of its own.
type folderWriter struct {
	node *flow.Node
	target
	sink   *target // the step's Payload, by which a tree knows it
	acked  bool
	folder *disk.Folder // made for the first picture
	id     string       // of the picture being written
}

func folderSink(t target, o *options) flow.Sink[Picture] {
	step := t.writeStep(o)
	step.Inline, step.Fallible, step.Retries = true, true, true
	return flow.NewSink(step, func(n *flow.Node, done flow.Out[struct{}]) (flow.In[Picture], error) {
		if err := t.check(); err != nil {
			return flow.In[Picture]{}, named(t.path, err)
		}
		w := &folderWriter{node: n, target: t, sink: n.Payload().(*target), acked: n.Acked()}
		in := flow.Map(n, flow.Parallel[Picture]{}, func(_ context.Context, p Picture) (struct{}, error) {
			return struct{}{}, w.write(p)
		}, done)
		return flow.In[Picture]{
			Push: func(p Picture, ticket *flow.Ticket) {
				w.id = ticket.ID()
				in.Push(p, ticket)
			},
			End: func() {
				n.Close(w.close)
				done.End()
			},
		}, nil
	})
}

func (w *folderWriter) open() (err error) {
	if w.folder == nil {
		w.folder, err = ledger(w.node).Folder(w.path, reload.Outputs(w.node))
	}
	return named(w.path, err)
}

func (w *folderWriter) write(p Picture) error {
	if err := checkCodec(p, w.codec); err != nil {
		return err
	}
	name := w.nameOf(p)
	switch file, err := treesOf(w.node).fileOf(p.Meta, w.sink); {
	case err != nil:
		return flow.Fatal(err)
	case file != nil:
		return w.writeMirrored(file, p, name)
	}
	if err := w.foresee(p); err != nil {
		return flow.Fatal(err)
	}
	if video, ok := w.node.Subrun().(*treeFile); ok && w.folder == nil {
		if err := w.openForFrames(video); err != nil {
			return flow.Fatal(err)
		}
	}
	if err := w.open(); err != nil {
		return flow.Fatal(err)
	}
	if w.acked {
		if err := w.checkBeside(name.Stem+name.Ext, p); err != nil {
			return err
		}
		err := w.folder.PutForGood(name, p.Index, p.Source, identity(p, w.id), p.Data)
		if errors.Is(err, disk.ErrInput) {
			return err // It is this message's fault, and must not stop each worker in turn.
		}
		return flow.Fatal(err)
	}
	got := w.folder.Take(name)
	if err := w.checkBeside(got, p); err != nil {
		return err
	}
	err := w.folder.Write(got, p.Source, p.Data)
	if err == nil {
		noteRenamed(w.node, name, got)
	}
	return flow.Fatal(err)
}

func noteRenamed(n *flow.Node, want disk.Name, got string) {
	if want.Stem != "" && got != want.Stem+want.Ext {
		n.CountNote("renamed", "renamed", func(count int64) string {
			return fmt.Sprintf("%s got another name, since its own was taken or too long: %s is %s",
				plural(count, "file"), redact.Label(want.Input), redact.Label(got))
		})
	}
}

// foresee refuses, at the first picture, a run that would stop halfway at an input whose result gets its name
// and place. If the stages have renamed the picture, the inputs' names tell nothing.
func (w *folderWriter) foresee(p Picture) error {
	if w.folder != nil || w.codecFor == nil || p.Name != filepath.Base(p.Source) {
		return nil
	}
	files := ledger(w.node)
	for _, input := range files.Listed() {
		name := w.nameFor(filepath.Base(input), w.codecFor(still.ByName(input)))
		if !strings.EqualFold(name.Input, name.Stem+name.Ext) {
			continue // Another input's name is avoided, and is no clash.
		}
		path := disk.Join(w.path, name.Stem+name.Ext)
		if err := files.Check(path, ""); err != nil {
			return named(path, err)
		}
	}
	return nil
}

// close leaves a folder even if no picture came. It fails if the pictures are gone with their folder.
func (w *folderWriter) close(cause error) error {
	if cause != nil {
		return nil
	}
	if err := w.open(); err != nil {
		return err
	}
	return named(w.path, w.folder.Check())
}

// nameOf adds its number to the name of a page, as in scan-2.png.
func (w *folderWriter) nameOf(p Picture) disk.Name {
	name := w.nameFor(p.Name, still.Sniff(p.Data))
	if p.Page > 0 && name.Stem != "" {
		name.Stem += fmt.Sprint("-", p.Page)
		name.Input = name.Stem + filepath.Ext(name.Input)
	}
	return name
}

func (t target) nameFor(input, codec string) disk.Name {
	name := disk.Name{Ext: cmp.Or(t.ext, still.Ext(codec))}
	if input == "" {
		return name
	}
	name.Input = disk.Plain(input)
	name.Stem = name.Input
	if own, ext := still.ByName(name.Input), filepath.Ext(name.Input); own != "" && ext != name.Input {
		name.Stem = strings.TrimSuffix(name.Input, ext)
		if own == codec && t.ext == "" {
			name.Ext = ext
		}
	}
	return name
}

// identity is the same for a picture that is delivered again, and differs between inputs. A file that is
// fed anew, in another message, counts as the same input if it says where it is from.
func identity(p Picture, id string) string {
	if p.Source != "" {
		_, id, _ = strings.Cut(id, "#") // what remains tells apart the results of one input
	}
	if p.Name != "" {
		p.Index = 0 // a file's place in its folder changes as others are added
	}
	return fmt.Sprintf("%q %q %d %d %d %q", p.Source, p.Name, p.Index, p.Time, p.Captured.UnixMicro(), id)
}
