package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/config/internal/spec"
)

// Schema returns the JSON Schema of the files that the registry can load, for editors.
func (r *Registry) Schema() ([]byte, error) {
	if r.err != nil {
		return nil, r.err
	}
	definitions := spec.Schema{"variable": spec.Variable}
	for _, role := range roles {
		definitions[string(role)] = r.schemaOf(role)
	}
	schema := documentSpec.Object()
	maps.Copy(schema, spec.Schema{"$schema": "http://json-schema.org/draft-07/schema#", "title": "Penstock pipeline", "definitions": definitions})
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

func (r *Registry) schemaOf(role role) spec.Schema {
	object := commonSpec.Object()
	properties := object["properties"].(spec.Schema)
	if role == sourceRole {
		maps.DeleteFunc(properties, func(key string, _ any) bool { return key != "name" })
	}
	forms := []spec.Schema{object, spec.Ref("variable")}
	var exactlyOne []spec.Schema
	for _, c := range r.withRole(role) {
		settings := c.spec.Schema()
		settings["description"] = c.doc
		properties[c.name] = settings
		exactlyOne = append(exactlyOne, spec.Schema{"required": []string{c.name}})
		if c.spec.Optional() {
			forms = append(forms, spec.Schema{"const": c.name, "description": c.doc})
		}
	}
	object["oneOf"] = exactlyOne
	return spec.AnyOf(forms...)
}

// Reference returns a Markdown page with every key and component.
func (r *Registry) Reference() (string, error) {
	if r.err != nil {
		return "", r.err
	}
	var page strings.Builder
	page.WriteString("# Pipeline file reference\n\nEvery key and component, generated from the components' descriptions.\n\n| | Components |\n|---|---|\n")
	for _, role := range roles {
		var links []string
		for _, name := range r.names(role) {
			links = append(links, fmt.Sprintf("[%s](#%[1]s-%s)", name, role))
		}
		fmt.Fprintf(&page, "| %s | %s |\n", role.heading(), strings.Join(links, ", "))
	}
	page.WriteString("\n## Top-level keys\n")
	documentSpec.WriteTable(&page)
	page.WriteString("\n## Keys beside a component\n\nAny stage or sink can have these, and a source can have `name`.\n")
	commonSpec.WriteTable(&page)
	for _, role := range roles {
		fmt.Fprintf(&page, "\n## %s\n", role.heading())
		for _, c := range r.withRole(role) {
			c.writeEntry(&page)
		}
	}
	return page.String(), nil
}

func (r role) heading() string { return strings.ToUpper(string(r[:1])) + string(r[1:]) + "s" }

func (c *Component) writeEntry(page *strings.Builder) {
	var facts []string
	if c.role != sourceRole {
		facts = append(facts, "Takes "+c.taken()+".")
	}
	if given := cmp.Or(c.gives, c.kinds(func(v variant) *kind { return v.out })); given != "" {
		facts = append(facts, "Gives "+given+".")
	}
	if short := c.spec.Short(); short != nil {
		facts = append(facts, fmt.Sprintf("`%s: x` is short for `%[1]s: {%s: x}`.", c.name, short.Key))
	}
	fmt.Fprintf(page, "\n### %s (%s)\n\n%s\n\n%s\n", c.name, c.role, c.doc, strings.Join(facts, " "))
	c.spec.WriteTable(page)
}

func (c *Component) taken() string {
	return cmp.Or(c.takes, c.kinds(func(v variant) *kind { return v.in }), "any items")
}

func (c *Component) kinds(of func(variant) *kind) string {
	var names []string
	for _, v := range c.variants {
		if k := of(v); k != nil && !slices.Contains(names, k.String()) {
			names = append(names, k.String())
		}
	}
	return strings.Join(names, " or ")
}
