package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This runs on a GPU where there is one.
func TestLoopSettlesInBothModes(t *testing.T) {
	var out strings.Builder
	require.NoError(t, compare(t.Context(), &out, 1000))
	assert.Regexp(t, `(?s)^handoff mode on .*steps: 0\.0000.*p50.*█.*stream mode on .*steps: 0\.0000.*p50.*█`, out.String())
}
