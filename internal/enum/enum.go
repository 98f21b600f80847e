// Package enum gives small integer types their names in text.
package enum

import (
	"fmt"
	"slices"
	"strings"
)

// Names holds the name of each value of E, from 0 up. An empty name marks a value that is not valid.
type Names[E ~uint8 | ~int] struct {
	kind  string
	names []string
}

// Of returns the names of a type that errors call kind.
func Of[E ~uint8 | ~int](kind string, names ...string) Names[E] { return Names[E]{kind, names} }

// Valid reports whether e has a name.
func (n Names[E]) Valid(e E) bool { return int(e) >= 0 && int(e) < len(n.names) && n.names[e] != "" }

// Name returns the name of e, or something like "format(99)".
func (n Names[E]) Name(e E) string {
	if !n.Valid(e) {
		return fmt.Sprintf("%s(%d)", n.kind, int(e))
	}
	return n.names[e]
}

// Parse sets e to the value named by text, in any letter case.
func (n Names[E]) Parse(text []byte, e *E) error {
	i := slices.Index(n.names, strings.ToLower(string(text)))
	if i < 0 || len(text) == 0 {
		valid := slices.DeleteFunc(slices.Clone(n.names), func(name string) bool { return name == "" })
		return fmt.Errorf("unknown %s %q; choose from %s", n.kind, text, strings.Join(valid, ", "))
	}
	*e = E(i)
	return nil
}
