package handofftest

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/internal/gputest"
)

// OnBothApart is OnBoth for a test that ruins the device. On a GPU it runs in a process of its own,
// which has to be able to exit.
func OnBothApart(t *testing.T, test func(t *testing.T, onGPU bool)) {
	t.Run("fake", func(t *testing.T) {
		Install(t)
		test(t, false)
	})
	t.Run("GPU", func(t *testing.T) {
		gputest.Require(t)
		const marker = "PENSTOCK_TEST_APART"
		if os.Getenv(marker) != "" {
			test(t, true)
			return
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		cmd := exec.CommandContext(ctx, os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		cmd.Env = append(os.Environ(), marker+"=1")
		out, err := cmd.CombinedOutput()
		t.Logf("%s", out)
		require.NoError(t, err)
		require.Contains(t, string(out), "--- PASS: "+t.Name())
	})
}
