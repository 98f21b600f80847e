package kernelc_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/handoff"
	"github.com/penstock-go/penstock/internal/kernelc/front"
	"github.com/penstock-go/penstock/internal/kernelc/toptx"
	"github.com/penstock-go/penstock/internal/testkit/fakecuda"
	"github.com/penstock-go/penstock/internal/testkit/gputest"
	"github.com/penstock-go/penstock/internal/testkit/ptxsim"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const imports = `package main
import ("math"; "github.com/penstock-go/penstock/gokernel")
`

// load checks declarations that may use math and gokernel. They start on line 3 of k.go.
func load(t testing.TB, source string) *front.Package {
	t.Helper()
	pkg, err := front.Load(map[string]string{"k.go": imports + source})
	require.NoError(t, err)
	return pkg
}

// simulate installs the fake driver, and has it run the PTX of kernels.
func simulate(t *testing.T) {
	t.Helper()
	buffers.Trim()
	ptxsim.Serve(fakecuda.Install(t, fakecuda.Delay(0)), toptx.Entry, toptx.Fold, toptx.Entry+handoff.ResidentSuffix)
	t.Cleanup(buffers.Trim)
}

// realContext stays open, since making a context takes longer than most tests.
var realContext = sync.OnceValues(func() (*cuda.Context, error) { return cuda.Open(0) })

func requireGPU(t *testing.T) {
	t.Helper()
	gputest.Require(t)
	_, err := realContext()
	require.NoError(t, err)
}

// everywhere runs the test on the CPU, on simulated PTX and on a GPU.
func everywhere(t *testing.T, test func(t *testing.T, device gpustage.Part)) {
	t.Run("cpu", func(t *testing.T) { test(t, gpustage.Device(gpustage.CPU)) })
	t.Run("simulated", func(t *testing.T) {
		simulate(t)
		test(t, gpustage.Device(gpustage.CUDA))
	})
	t.Run("GPU", func(t *testing.T) {
		requireGPU(t)
		test(t, gpustage.Device(gpustage.CUDA))
	})
}

// assemble has ptxas compile a module for the oldest and for a recent GPU in turn.
func assemble(t *testing.T, ptx string, turn int) {
	t.Helper()
	ptxas := testenv.Program(t, filepath.Join(os.Getenv("CUDA_HOME"), "bin", "ptxas"), "ptxas")
	file := filepath.Join(t.TempDir(), "kernel.ptx")
	require.NoError(t, os.WriteFile(file, []byte(ptx), 0o600))
	oldest := "sm_70"
	if exec.CommandContext(t.Context(), ptxas, "-arch", oldest, "--version").Run() != nil {
		oldest = "sm_75" // CUDA 13 knows no older one.
	}
	out, err := exec.CommandContext(t.Context(), ptxas, "-arch", []string{oldest, "sm_90"}[turn%2], "--warning-as-error", "-o", file+".cubin", file).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
