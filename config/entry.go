package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/config/internal/spec"
	"github.com/penstock-go/penstock/config/internal/tree"
	"github.com/penstock-go/penstock/pipeline"
)

// common is the keys that stand beside a component's name.
type common struct {
	Name       string          `doc:"What it is called in errors, the summary and the graph."`
	OnError    pipeline.Policy `doc:"What becomes of an item that fails here. fail ends the run, skip goes on without the item, reject fails it back to its source and goes on."`
	Retry      *retry          `doc:"Try an item again before it counts as failed."`
	Timeout    time.Duration   `doc:"The limit on each attempt. Work on a GPU cannot have one."`
	DeadLetter *tree.Node      `ref:"sink" doc:"A sink for the items that fail here, as they came in. The run goes on. A sink that encodes pictures cannot have one."`
}

type retry struct {
	Attempts int           `yaml:",required,short" min:"1" doc:"How many attempts an item gets in all."`
	Backoff  time.Duration `default:"100ms" doc:"The wait before the second attempt. It doubles each time."`
}

var commonSpec = specOf[common]()

// An entry is one use of a component in a file.
type entry struct {
	*Component // nil if the file does not name one
	common
	at       tree.Position
	beside   *tree.Node // the common keys
	given    *tree.Node // the settings
	settings any        // nil if they are not usable
}

// entry reads "name", or "name: settings" with the common keys beside it.
func (b *builder) entry(role role, n *tree.Node) *entry {
	e := &entry{at: n.Position, beside: &tree.Node{Kind: tree.Map}}
	var others []tree.Entry
	switch n.Kind {
	case tree.Bad:
		return e
	case tree.Scalar:
		others = []tree.Entry{{Key: n}}
	case tree.Map:
		for _, kv := range n.Entries {
			if commonSpec.Field(kv.Key.Text) != nil && (role != sourceRole || kv.Key.Text == "name") {
				e.beside.Entries = append(e.beside.Entries, kv)
			} else {
				others = append(others, kv)
			}
		}
	}
	if len(others) == 0 {
		got := n.String()
		if n.Kind == tree.Map {
			got = "no " + string(role) + "'s name"
		}
		b.report.Add(n.Position, "expected one %s, such as %s, got %s", role, examples[role], got)
		return e
	}
	main := max(0, slices.IndexFunc(others, func(kv tree.Entry) bool { return b.registry.find(role, kv.Key.Text) != nil }))
	name := others[main].Key
	e.at, e.given, e.Component = name.Position, others[main].Value, b.registry.find(role, name.Text)
	if e.Component == nil {
		b.report.Add(e.at, "unknown %s %v; %s", role, name, b.adviseName(role, name.Text))
		return e
	}
	misplaced := false
	for _, kv := range slices.Delete(others, main, main+1) {
		b.report.Add(kv.Key.Position, "%s", b.adviseStray(e, kv.Key))
		misplaced = misplaced || e.spec.Field(kv.Key.Text) != nil
	}
	commonSpec.Decode(e.name, e.at, e.beside, &e.common, b.report)
	if settings := reflect.New(e.Component.settings).Interface(); !misplaced && e.spec.Decode(e.name, e.at, e.given, settings, b.report) {
		e.settings = settings
	}
	return e
}

var examples = map[role]string{sourceRole: "file: {path: in.mp4}", stageRole: "resize: {width: 640}", sinkRole: "file: {path: out/}"}

func (b *builder) adviseName(role role, name string) string {
	for _, other := range roles {
		if b.registry.find(other, name) != nil {
			return fmt.Sprintf("that is a %s", other)
		}
	}
	if role != stageRole && strings.ContainsAny(name, `./\`) {
		return "for a file, write file: {path: ...}"
	}
	return spec.Advise(name, b.registry.names(role))
}

// adviseStray explains a key that stands beside a component's name and does not belong there.
func (b *builder) adviseStray(e *entry, key *tree.Node) string {
	another := b.registry.find(e.role, key.Text) != nil
	switch {
	case e.spec.Field(key.Text) != nil:
		return fmt.Sprintf("%v is a setting of %s; indent it further than %[2]s", key, e.name)
	case another && e.role == stageRole:
		return fmt.Sprintf("%s and %s are two stages; start each with a -", e.name, key.Text)
	case another && e.role == sourceRole:
		return fmt.Sprintf("%s and %s are two sources; list them under merge", e.name, key.Text)
	case another:
		return fmt.Sprintf("%s and %s are two sinks; put one in a branch", e.name, key.Text)
	case e.role == sourceRole:
		return fmt.Sprintf("unknown key %v; only name can stand beside a source", key)
	}
	return fmt.Sprintf("unknown key %v beside %s; %s", key, e.name, spec.Advise(key.Text, commonSpec.Keys()))
}

// value returns what the file gives for a setting, or nil.
func (e *entry) value(key string) *tree.Node {
	if short := e.spec.Short(); short != nil && short.Key == key && !e.given.Empty() && e.given.Kind != tree.Map {
		return e.given
	}
	return e.given.Get(key)
}

// locate returns the value of the key that a message starts with, or else the component's name.
func (e *entry) locate(message string) tree.Position {
	if value := e.value(message[:max(0, strings.IndexAny(message, " :"))]); value != nil {
		return value.Position
	}
	if path := e.value("path"); path != nil && path.Line == 0 && strings.Contains(message, path.Text) {
		return path.Position // It came from a flag, so the file is not to blame.
	}
	return e.at
}

// variantFor returns the variant that takes items of this kind, or nil.
func (c *Component) variantFor(in *kind) *variant {
	if i := slices.IndexFunc(c.variants, func(v variant) bool { return v.in == nil || v.in.is(in) }); i >= 0 {
		return &c.variants[i]
	}
	return nil
}

// suited lists the variants that can work with the entry's settings.
func (e *entry) suited() []variant {
	if e.Component == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(e.variants), func(v variant) bool {
		return v.suits != nil && (e.settings == nil || !v.suits(e.settings))
	})
}
