// Package config turns pipeline files into pipelines.
//
//	file, err := config.NewRegistry().Load("edges.yaml")
//	...
//	p, err := file.Pipeline()
//
// A [Registry] holds the components that a file may name: the built-in ones, and a program's own, which
// [Source], [Stage], [Op] and [Sink] describe. Loading checks the whole file, opens no source, sink or GPU, and
// returns all that is wrong as [Findings].
//
// The result is the pipeline that the same calls in Go give. Types are compared while loading, so items stay
// typed and pay nothing. Who owns an item, what blocks and what keeps order is as each component's package
// says.
//
// # Settings
//
// A component's settings are a struct, whose exported fields give its checks, its JSON Schema and its entry
// in the reference. A field may be a string, bool, number, time.Duration or encoding.TextUnmarshaler, or a
// pointer, slice, map or struct of those. A pointer stays nil if the key is left out. The tags are:
//
//	yaml:"key"           the key; without it, the field's name in snake_case
//	yaml:",required"     the key must be given
//	yaml:",short"        a bare value stands for this key, as in "take: 100"
//	doc:"..."            what it means
//	default:"..."        its value when left out, in YAML
//	min:"0" max:"1"      the bounds of a number
//	choices:"a,b"        the values that a string may have
package config
