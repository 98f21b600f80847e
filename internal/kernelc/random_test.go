package kernelc_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/kernelc/front"
	"github.com/penstock-go/penstock/internal/kernelc/ir"
	"github.com/penstock-go/penstock/internal/kernelc/op"
	"github.com/penstock-go/penstock/internal/kernelc/togo"
	"github.com/penstock-go/penstock/internal/kernelc/toptx"
	"github.com/penstock-go/penstock/internal/testkit/randomkernel"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
)

var (
	programs     = flag.Int("programs", 8, "how many random programs Go compiles, with their twins")
	firstSeed    = flag.Int("seed", 0, "the seed of the first random program")
	writeRecords = flag.String("write-records", "", "a file to write the twins' results to")
	readRecords  = flag.String("read-records", "", "a file with the twins' results, for a machine without Go")
)

// Go compiles each program with its generated twin, and compares the twin with the plain function. The other ways to
// run a program must then give what the twin gave.
func TestRandomProgramsGiveTheSameBytesEverywhere(t *testing.T) {
	records := twinRecords(t)
	var passing, failing int
	ops := make([]op.Op, len(records))
	for i, r := range records {
		ops[i] = interpreted(compileRandom(t, r.Seed, 1)[0])
		for _, outcome := range r.Outcomes {
			passing += min(len(outcome.Bytes), 1)
			failing += min(len(outcome.Failure), 1)
		}
	}
	t.Logf("%d programs; %d items have results, and %d fail", len(records), passing, failing)
	assert.Greater(t, passing, len(records)*3/4, "most programs must have results to compare")

	everywhere(t, func(t *testing.T, device gpustage.Part) {
		for i, r := range records {
			replay(t, r, ops[i], device)
			if randomkernel.Channels(r.Seed) == 0 && r.Seed%5 == 0 {
				replay(t, r, ops[i], device, gpustage.Mode(gpustage.Handoff))
			}
		}
	})
	t.Run("ptxas", func(t *testing.T) {
		for i, o := range ops {
			if i == 0 || len(ops) > 8 {
				t.Run(fmt.Sprint(records[i].Seed), func(t *testing.T) { assemble(t, o.PTX, i/8) })
			}
		}
	})
}

// This needs no compiler but ours, so it has time for more programs.
func TestMoreRandomProgramsGiveTheSameBytesFromPTXAndRows(t *testing.T) {
	simulate(t)
	for i, k := range compileRandom(t, 1_000_000, 24) {
		o := interpreted(k)
		r, err := randomkernel.NewRecord[randomkernel.Values](1_000_000+i, o.Op)
		require.NoError(t, err)
		replay(t, r, o, gpustage.Device(gpustage.CUDA))

		parsed, err := ir.Parse(k.Program.String())
		require.NoError(t, err)
		require.Equal(t, k.Program.Code, parsed.Code)
	}
}

// The assembler of CUDA 13.0 left out this program's shift by 200.
func TestAShiftPastTheWidthGivesZeroEverywhere(t *testing.T) {
	const seed = 2697
	o := interpreted(compileRandom(t, seed, 1)[0])
	require.Contains(t, randomkernel.Source(seed), "(math.MaxUint64)) << 200")
	r, err := randomkernel.NewRecord[randomkernel.Values](seed, o.Op)
	require.NoError(t, err)
	everywhere(t, func(t *testing.T, device gpustage.Part) { replay(t, r, o, device) })
}

func TestProgramsThatOnceCrashedTheAssemblerAssemble(t *testing.T) {
	for _, seed := range []int{1041, 2292, 2310} {
		assemble(t, interpreted(compileRandom(t, seed, 1)[0]).PTX, 1)
	}
}

func TestAHeavyKernelAssemblesWithinTheRegistersOfAResidentBlock(t *testing.T) {
	k, err := load(t, `func k(in [80]float32, p [3]int8) (out [80]float32) {
		for range int(in[0]) { for i := range in { in[i] = in[i]*in[79-i] + float32(p[i%3]) } }
		return in
	}`).Compile("k")
	require.NoError(t, err)
	assemble(t, toptx.Handoff(k.Program), 0)
}

func replay(t *testing.T, r randomkernel.Record, o op.Op, options ...gpustage.Part) {
	t.Helper()
	outcomes, err := randomkernel.Replay[randomkernel.Values](r, append(options, o.Op)...)
	require.NoError(t, err, "seed %d", r.Seed)
	for i, want := range r.Outcomes {
		if got := outcomes[i]; got.Failure != want.Failure || !bytes.Equal(got.Bytes, want.Bytes) {
			t.Fatalf("item %d: %s\nfailure %q, want %q\n%s", i, r.Difference(got.Bytes, want.Bytes), got.Failure, want.Failure, randomkernel.Source(r.Seed))
		}
	}
}

func randomSource(first, n int) string {
	var source strings.Builder
	source.WriteString(randomkernel.Common + "var _ gokernel.Gray\n")
	for i := range n {
		source.WriteString(randomkernel.Source(first + i))
	}
	return source.String()
}

func compileRandom(t *testing.T, first, n int) (kernels []*front.Kernel) {
	t.Helper()
	pkg := load(t, randomSource(first, n))
	for seed := first; seed < first+n; seed++ {
		k, err := pkg.Compile(fmt.Sprint("k", seed))
		if err != nil {
			t.Fatalf("%v\n%s", err, randomkernel.Source(seed))
		}
		kernels = append(kernels, k)
	}
	return kernels
}

// interpreted returns the op that a pipeline file would have for the program.
func interpreted(k *front.Kernel) op.Op {
	p := *k.Program
	p.Tables = slices.Clone(p.Tables)
	for i := range p.Tables {
		if p.Tables[i].Name != "" {
			p.Tables[i].Data = gpustage.Bytes(randomkernel.Table[:])
		}
	}
	values := gpustage.Slices[randomkernel.Values]()
	kernel := op.Interpreted(&p, values, values)
	kernel.Params = op.ParamsOf(gpustage.NewParam(randomkernel.Given))
	return kernel.Map()
}

func twinRecords(t *testing.T) (records []randomkernel.Record) {
	t.Helper()
	if *readRecords != "" {
		data, err := os.ReadFile(*readRecords)
		require.NoError(t, err)
		require.NoError(t, gob.NewDecoder(bytes.NewReader(data)).Decode(&records))
		return records
	}
	const atOnce = 100 // Go needs much memory for a larger package.
	for first, end := *firstSeed, *firstSeed+*programs; first < end; first += atOnce {
		records = append(records, runTwins(t, first, min(atOnce, end-first))...)
	}
	if *writeRecords != "" {
		var data bytes.Buffer
		require.NoError(t, gob.NewEncoder(&data).Encode(records))
		require.NoError(t, os.WriteFile(*writeRecords, data.Bytes(), 0o600))
	}
	return records
}

const twinsMain = `package main

import (
	"encoding/gob"
	"log"
	"os"

	"github.com/penstock-go/penstock/gokernel"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/testkit/randomkernel"
)

func record(seed int, kernel gokernel.ParamFunc[params], plain any) randomkernel.Record {
	r, err := randomkernel.NewRecord[values](seed, kernel.With(gpustage.NewParam(params(randomkernel.Given))).Map())
	if err == nil && randomkernel.IsDefined(seed) {
		err = randomkernel.CheckPlain(r, plain)
	}
	if err != nil {
		log.Fatal(err, "\n", randomkernel.Source(seed))
	}
	return r
}

func main() { gob.NewEncoder(os.Stdout).Encode([]randomkernel.Record{%s}) }
`

// runTwins builds and runs a package with n programs. An overlay puts it inside the module, where it can import internal packages.
func runTwins(t *testing.T, first, n int) (records []randomkernel.Record) {
	t.Helper()
	generated, err := togo.File("main", compileRandom(t, first, n))
	require.NoError(t, err)
	var calls strings.Builder
	for seed := first; seed < first+n; seed++ {
		fmt.Fprintf(&calls, "record(%d, k%[1]dKernel, k%[1]d),", seed)
	}
	here, err := os.Getwd()
	require.NoError(t, err)
	dir, replace := t.TempDir(), map[string]string{}
	for name, text := range map[string]string{
		"k.go": imports + randomSource(first, n), "k_kernel.go": string(generated), "main.go": fmt.Sprintf(twinsMain, &calls),
	} {
		replace[filepath.Join(here, "twins", name)] = filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))

	var stderr strings.Builder
	run := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "run", "-overlay", filepath.Join(dir, "overlay.json"), "./twins")
	run.Stderr = &stderr
	out, err := run.Output()
	require.NoError(t, err, "%.8000s", &stderr)
	require.NoError(t, gob.NewDecoder(bytes.NewReader(out)).Decode(&records))
	return records
}
