package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/config/internal/tree"
	"github.com/penstock-go/penstock/internal/filetree"
	"github.com/penstock-go/penstock/internal/option"
)

// An Option changes how a file is loaded. The zero Option changes nothing.
type Option option.Of[options]

type options struct {
	in, out, device *string
	stages          []string
	lookup          func(string) (string, bool)
	keepGoing       bool
	resume          bool
}

// In stands in for the file's source, as --in does. A source that has a path gets input for it and keeps
// its other settings; any other becomes a file source, or a jsonl source for an input such as x.jsonl. The text is taken
// as it is, without variables.
func In(input string) Option {
	return option.New[Option]("In", nil, func(o *options) { o.in = &input })
}

// Out stands in for the file's sink, as --out does, by the rules of [In]. An output such as x.jsonl gets
// the sink jsonl in the place of file, and a picture, a video or a folder gets file in the place of jsonl.
func Out(output string) Option {
	return option.New[Option]("Out", nil, func(o *options) { o.out = &output })
}

// Via stands in for the file's stages, as --stage does. Each is the YAML of a stage, or of a list of
// them. With none, the file's stages stay.
func Via(stages ...string) Option {
	return option.New[Option]("Via", nil, func(o *options) { o.stages = stages })
}

// Device stands in for the file's gpu.device, as --device does.
func Device(device string) Option {
	return option.New[Option]("Device", nil, func(o *options) { o.device = &device })
}

// Variables gives the values of ${NAME}. The default is os.LookupEnv.
func Variables(lookup func(name string) (value string, set bool)) Option {
	return option.New[Option]("Variables", nil, func(o *options) { o.lookup = lookup })
}

// KeepGoing makes file sources go on past a bad file in a folder. The run then ends without an error, so
// watch for such files with pipeline.OnItemError.
func KeepGoing() Option {
	return option.New[Option]("KeepGoing", nil, func(o *options) { o.keepGoing = true })
}

// Resume makes the file source leave out the files that an earlier run has done, as --resume does.
func Resume() Option { return option.New[Option]("Resume", nil, func(o *options) { o.resume = true }) }

// override changes the tree before its variables are replaced, so those in a part that is gone need not be set.
func (o *options) override(root *tree.Node, r *Registry, report *tree.Report) {
	if o.device != nil {
		device := tree.Text(tree.Position{File: "--device"}, *o.device)
		if gpu := root.Get("gpu"); gpu != nil && gpu.Kind == tree.Map {
			gpu.Set("device", device)
		} else {
			root.Set("gpu", tree.Pair("device", device))
		}
	}
	if len(o.stages) > 0 {
		root.Set("stages", parseStages(o.stages, report))
	}
	// These come last, because the stages decide what a path such as - stands for.
	if o.in != nil {
		r.setPath(root, sourceRole, tree.Text(tree.Position{File: "--in"}, *o.in))
	}
	if o.out != nil {
		r.setPath(root, sinkRole, tree.Text(tree.Position{File: "--out"}, *o.out))
	}
}

func (r *Registry) setPath(root *tree.Node, role role, path *tree.Node) {
	if end := root.Get(string(role)); end != nil {
		for _, e := range end.Entries {
			if c := r.find(role, e.Key.Text); c == nil || c.spec.Field("path") == nil || !suitsPath(c.name, path.Text) {
				continue
			}
			if e.Value.Kind == tree.Map {
				e.Value.Set("path", path)
			} else {
				end.Set(e.Key.Text, tree.Pair("path", path))
			}
			return
		}
	}
	if !isJSONLines(path.Text) && (isMediaPath(path.Text) || !r.hasRecordsAt(role, root)) {
		root.Set(string(role), tree.Pair("file", tree.Pair("path", path)))
		return
	}
	settings := tree.Pair("path", path)
	if old := root.Get("source"); old != nil && role == sourceRole {
		keepEventTime(old, settings)
	}
	root.Set(string(role), tree.Pair("jsonl", settings))
}

// keepEventTime lets a file stand in for a broker, with the same windows.
func keepEventTime(source, settings *tree.Node) {
	for _, e := range source.Entries {
		for _, key := range []string{"time", "lateness", "max_ahead"} {
			if value := e.Value.Get(key); value != nil {
				settings.Set(key, value)
			}
		}
	}
}

// hasRecordsAt reports whether the rest of the file shows that its source must give records, or its sink take them.
func (r *Registry) hasRecordsAt(end role, root *tree.Node) bool {
	b := (&File{registry: r}).builder(new(tree.Report)) // What is wrong with the file is reported later.
	var stages []*entry
	if list := root.Get("stages"); list != nil {
		stages = b.entries(stageRole, list.Items)
	}
	if end == sourceRole {
		return wantsRecords(stages, b.optional(sinkRole, root.Get("sink")))
	}
	return slices.ContainsFunc(append(stages, b.optional(sourceRole, root.Get("source"))), func(e *entry) bool {
		return e != nil && e.Component != nil && !slices.ContainsFunc(e.variants, func(v variant) bool { return !v.out.is(records) })
	})
}

// suitsPath reports whether the source or sink of that name suits a path that --in or --out gives.
func suitsPath(component, path string) bool {
	switch component {
	case "file":
		return !isJSONLines(path)
	case "jsonl":
		return !isMediaPath(path)
	}
	return true
}

func isMediaPath(path string) bool {
	return filetree.IsFolder(path) || strings.HasSuffix(filepath.ToSlash(path), "/") || filetree.IsMedia(path)
}

func parseStages(texts []string, report *tree.Report) *tree.Node {
	list := &tree.Node{Kind: tree.List}
	for i, text := range texts {
		name := "--stage"
		if len(texts) > 1 {
			name = fmt.Sprintf("--stage#%d", i+1)
		}
		switch n := tree.Parse(name, []byte(text), report); {
		case n == nil:
			list.Items = append(list.Items, &tree.Node{Kind: tree.Bad})
		case n.Kind == tree.List:
			list.Items = append(list.Items, n.Items...)
		default:
			list.Items = append(list.Items, n)
		}
	}
	return list
}
