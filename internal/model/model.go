// Package model runs an ONNX model inside an op of a GPU stage.
//
// An op calls [Open], looks at what the model declares, and calls [Model.Start] with the tensors of one row: one
// frame, or one crop. Its twin then calls [Model.Run], and its Launch calls [Model.Launch] or [Model.LaunchToHost].
// These put rows into batches of a size that the model takes.
//
// Package input turns pictures into rows, and package boxes turns a detector's rows into boxes.
package model

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/internal/onnx"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	// usualBatch is the batch of a model that takes any.
	usualBatch = 16
	// maxRowBytes refuses an input that can only be a mistake.
	maxRowBytes = 1 << 30
)

// A Model is loaded for one run of a stage, and closed when that ends.
type Model struct {
	Path string

	// DeclaredInputs and DeclaredOutputs are as the file has them. Free dimensions are negative.
	DeclaredInputs, DeclaredOutputs []tensor.Tensor

	// Inputs and Outputs are the tensors of one row, as in a batch of 1. Start sets them. The Data of the outputs is
	// what the model gave for an input of zeros.
	Inputs, Outputs []tensor.Tensor

	setup   *gpustage.Setup
	lib     *onnx.Library
	session *onnx.Session // on the CPU
	names   []string      // of the outputs
	fixed   int           // the only batch that the model takes, or 0 if it takes any
	queue   queue
	gpus    []*gpu

	runs, rows, padded *atomic.Int64
}

// Open loads a model on the CPU.
func Open(setup *gpustage.Setup, path string) (*Model, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the model %s does not exist", path)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("the model %s is not a file", path)
	}
	lib, err := onnx.Load()
	if err != nil {
		return nil, err
	}
	m := &Model{Path: path, setup: setup, lib: lib}
	if len(setup.Devices) > 0 && substitute == nil {
		// The check allocates on the current device, which is the first of the machine unless we choose one.
		var whyNot error
		err := withoutResidentKernels(func() error {
			return setup.Devices[0].Do(func() error {
				whyNot = lib.CheckCUDA()
				return nil
			})
		})
		if whyNot != nil {
			return nil, m.cpuOnly(whyNot)
		}
		if err != nil {
			return nil, err
		}
	}
	trim := prepareMalloc()
	if m.session, err = lib.Open(path, nil); err != nil {
		return nil, m.explainLoading(err)
	}
	setup.Defer(func() error {
		m.session.Close()
		trim()
		return nil
	})
	m.DeclaredInputs, m.DeclaredOutputs = m.session.Inputs, m.session.Outputs
	m.queue.changed.L = &m.queue.mu
	return m, nil
}

func (m *Model) cpuOnly(why error) error {
	return fmt.Errorf("ONNX Runtime %w: %w", gpustage.ErrCPUOnly, why)
}

func (m *Model) explainLoading(err error) error {
	says := func(signs ...string) bool {
		return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(err.Error(), sign) })
	}
	switch {
	case says("Protobuf parsing failed", "does not have a graph", "No graph was found", "Missing opset"):
		return fmt.Errorf("%s is not an ONNX model, or is cut short; export the model to ONNX, or download it again", m.Path)
	case says("not a registered function/op", "No Op registered", "Could not find an implementation", "IR version", "Opset"):
		return fmt.Errorf("%s needs an operator or a version that ONNX Runtime %s lacks; install a newer one, or export the model with an older opset: %w",
			m.Path, m.lib.Version, err)
	}
	return fmt.Errorf("cannot load the model %s: %w", m.Path, err)
}

// explain names the model in an error of running it, and says what to do if memory is short.
func (m *Model) explain(err error) error {
	if failure, ok := errors.AsType[*onnx.Error](err); ok && failure.OutOfMemory() || errors.Is(err, cuda.ErrOutOfMemory) {
		return fmt.Errorf("there is too little memory to run %s; use a smaller batch or input, or free memory on the device: %w", m.Path, err)
	}
	return fmt.Errorf("running %s: %w", m.Path, err)
}

// Note puts a sentence in the run's summary, as [gpustage.Setup.Note] does.
func (m *Model) Note(key, text string) { m.setup.Note(key, text) }

// Metadata returns what the model's maker stored under a key, or "". It must be called before UseDevices.
func (m *Model) Metadata(key string) (string, error) { return m.session.Metadata(key) }

// Start runs the model once, to learn the shapes of the outputs that have these names, or of all if there are none.
//
// inputs has the model's inputs in order, with every dimension known but the first. If batched, that one counts rows.
// Otherwise it must be known too, and the model runs one row at a time.
func (m *Model) Start(inputs []tensor.Tensor, batched bool, outputs []string) error {
	m.Inputs, m.fixed = inputs, 1
	if batched {
		m.Inputs, m.fixed = withBatch(inputs, 1), max(inputs[0].Dims[0], 0)
	}
	for _, in := range m.Inputs {
		size := float64(in.ElemSize()) * float64(max(m.fixed, 1))
		for _, d := range in.Dims {
			size *= float64(d)
		}
		if size < 1 || size > maxRowBytes {
			return fmt.Errorf("an input must be numbers, of at most %d bytes; %s takes %v", maxRowBytes, m.Path, in)
		}
	}
	if err := m.Select(outputs); err != nil {
		return err
	}
	size := max(m.fixed, 1)
	all, err := m.probe(size, false)
	if err != nil {
		return m.explain(err)
	}
	m.Outputs, err = m.row(all, 0, size)
	return err
}

// Select keeps only the outputs that have these names, in that order, or all if there are no names.
func (m *Model) Select(names []string) error {
	if len(names) == 0 {
		for _, t := range m.DeclaredOutputs {
			names = append(names, t.Name)
		}
	}
	var outputs []tensor.Tensor
	for i, name := range names {
		named := func(t tensor.Tensor) bool { return t.Name == name }
		switch at := slices.IndexFunc(m.DeclaredOutputs, named); {
		case at < 0:
			return fmt.Errorf("%s has no output %q; it gives %s", m.Path, name, tensor.List(m.DeclaredOutputs))
		case m.DeclaredOutputs[at].Type == "":
			return fmt.Errorf("the output %q of %s is no tensor of numbers; list only the outputs that you need", name, m.Path)
		case slices.Index(names, name) < i:
			return fmt.Errorf("the output %q is listed twice", name)
		}
		if at := slices.IndexFunc(m.Outputs, named); at >= 0 {
			outputs = append(outputs, m.Outputs[at])
		}
	}
	m.names, m.Outputs = names, outputs
	return nil
}

// Use says how the op will run the model.
type Use struct {
	// Crops says that one item may have many rows.
	Crops bool
	// Varying says that the op can take outputs whose shapes change from run to run. It must use LaunchToHost.
	Varying bool
}

// UseDevices gets the model ready for the stage's devices, or for the CPU.
func (m *Model) UseDevices(use Use) error {
	m.runs, m.rows, m.padded = m.setup.Counter("model runs"), m.setup.Counter("model inputs"), m.setup.Counter("model padding")
	onGPU := len(m.setup.Devices) > 0
	if m.fixed == 0 && !onGPU && !use.Crops {
		m.fixed = 1 // On the CPU a batch is no quicker than its rows on their own cores.
	}
	if m.fixed == 0 {
		if why := m.whyNoBatches(); why != "" {
			m.fixed = 1
			m.Note("free batch", m.Path+" declares a free batch, but "+why)
		}
	}
	if !onGPU {
		m.setup.WantBatch(m.fixed)
		return nil
	}
	m.session.Close()
	return m.openGPUs(use.Varying && m.mayVary())
}

// mayVary reports whether the file leaves a dimension of an output open that is not the batch.
func (m *Model) mayVary() bool {
	for _, t := range m.DeclaredOutputs {
		dims := t.Dims
		if m.fixed != 1 && len(dims) > 0 {
			dims = dims[1:]
		}
		if slices.Contains(m.names, t.Name) && (len(t.Dims) == 0 || slices.ContainsFunc(dims, func(d int) bool { return d < 0 })) {
			return true
		}
	}
	return false
}

// inBatch describes the tensors of a batch of rows. A batch of 1 is the row as it stands, since a model that runs one
// row at a time need not have a dimension for the batch.
func inBatch(row []tensor.Tensor, size int) []tensor.Tensor {
	if size == 1 {
		return slices.Clone(row)
	}
	return withBatch(row, size)
}

// withBatch returns descriptions of the tensors whose first dimension is size.
func withBatch(tensors []tensor.Tensor, size int) []tensor.Tensor {
	sized := slices.Clone(tensors)
	for i, t := range sized {
		sized[i].Dims, sized[i].Data = slices.Concat([]int{size}, t.Dims[1:]), nil
	}
	return sized
}

// row returns row i of the outputs of a batch.
func (m *Model) row(outputs []tensor.Tensor, i, size int) ([]tensor.Tensor, error) {
	if size == 1 {
		return outputs, nil
	}
	if slices.ContainsFunc(outputs, func(t tensor.Tensor) bool { return len(t.Dims) == 0 || t.Dims[0] != size }) {
		return nil, fmt.Errorf("%s takes a batch of %d, so each output must start with that dimension; it gives %s", m.Path, size, tensor.List(outputs))
	}
	rows := withBatch(outputs, 1)
	for k := range rows {
		rows[k].Data = outputs[k].Data[i*rows[k].Size():][:rows[k].Size()]
	}
	return rows, nil
}

// count adds a run to the stats.
func (m *Model) count(rows, size int) {
	m.runs.Add(1)
	m.rows.Add(int64(rows))
	m.padded.Add(int64(size - rows))
}

// CheckShapes returns an error unless a row's outputs have the dimensions of [Model.Outputs].
func (m *Model) CheckShapes(outputs []tensor.Tensor) error {
	if !slices.EqualFunc(outputs, m.Outputs, func(a, b tensor.Tensor) bool { return slices.Equal(a.Dims, b.Dims) }) {
		return fmt.Errorf("the outputs of %s must keep their shapes, but it gave %s and then %s", m.Path, tensor.List(m.Outputs), tensor.List(outputs))
	}
	return nil
}
