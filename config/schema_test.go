package config_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSchemaAgreesWithTheCheck(t *testing.T) {
	r := newRig()
	text, err := r.Schema()
	require.NoError(t, err)
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", doc))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)

	files := map[string]bool{
		"stages: [gray, {gray: }, take: 3, flip: both, resize: {width: '${W:-3}'}]":           true,
		"stages: [{flaky: , name: a, retry: 3, timeout: 1m30s, dead_letter: {keep: failed}}]": true,
		"source: {merge: [pattern, {file: a.mp4, name: door}]}\ngpu: cpu":                     true,
		"stages: [normalize: {mean: 0.5}, convert: nv12]":                                     true,
		"stages:\ngpu:":                           true,
		"stage: []":                               false,
		"stages: [grey]":                          false,
		"stages: [crop]":                          false,
		"stages: [crop: {width: 1}]":              false,
		"stages: [resize: {width: 0}]":            false,
		"stages: [resize: {width: 1, fit: fill}]": false,
		"stages: [resize: {width: 1, hight: 1}]":  false,
		"stages: [{gray: , sobel: }]":             false,
		"stages: [branch: {sink: gray}]":          false,
		"source: {pattern: , on_error: skip}":     false,
		"source: {file: {path: a.mp4, start: 5}}": false,
		"gpu: {wait: sleep}":                      false,
	}
	examples, err := filepath.Glob("../examples/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	for _, path := range examples {
		example, err := os.ReadFile(path)
		require.NoError(t, err)
		files[string(example)] = true
	}
	for file, valid := range files {
		asJSON, err := yaml.YAMLToJSON([]byte(file))
		require.NoError(t, err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		require.NoError(t, err)
		err = schema.Validate(value)
		assert.Equal(t, valid, err == nil, "the schema on %s: %v", file, err)
		_, err = r.Parse("p.yaml", []byte(file), variables(nil))
		assert.Equal(t, valid, err == nil, "the check on %s: %v", file, err)
	}
}
