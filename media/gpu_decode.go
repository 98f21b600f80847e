package media

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/gpu/devmem"
	"github.com/penstock-go/penstock/internal/nvidia/gpujpeg"
	"github.com/penstock-go/penstock/media/internal/mjpeg"
	"github.com/penstock-go/penstock/media/internal/still"
)

// A gpuDecoder is a decode stage that makes device frames of plain JPEGs, and host frames of all other pictures.
type gpuDecoder struct {
	*gpuCodec
	cpu    *cpuDecoder
	nvJPEG *gpujpeg.Decoder

	total func() int64 // the pictures that the sources expect
	seen  atomic.Int64 // the JPEGs so far
}

// openGPUDecoder returns nil if the stage is to use only the CPU.
func openGPUDecoder(cpu *cpuDecoder) *gpuDecoder {
	o, n := cpu.options, cpu.node
	if o.hostOnly || n.Subrun() != nil || cpu.how.Portable || o.input != "" && !holdsJPEGs(o.input) {
		return nil
	}
	config, ok := gpuJPEGConfig(n.NextGPU())
	if !ok || checkNVJPEG() != nil {
		return nil
	}
	decoder := gpujpeg.NewDecoder(n.Context(), config)
	return &gpuDecoder{gpuCodec: newGPUCodec(o, n, "decoded", decoder.Close), cpu: cpu, nvJPEG: decoder, total: n.SourceTotal()}
}

// checkNVJPEG returns why the library cannot be loaded, or nil.
func checkNVJPEG() error {
	_, err := gpujpeg.LoadNVJPEG()
	return err
}

// holdsJPEGs tells the inputs of Open that may gain from the GPU's decoder. Video has no use for it, and a
// live source must not queue for batches.
func holdsJPEGs(input string) bool {
	info, err := os.Stat(input)
	if err != nil {
		return !urlScheme.MatchString(input) && disk.IsGlob(input)
	}
	return info.IsDir() || info.Mode().IsRegular() && (still.ByName(input) == still.JPEG || isMJPEG(input))
}

// parallel has a worker for each picture of each batch. Most of them sleep while their batch is on the GPU.
func (d *gpuDecoder) parallel() flow.Parallel[Picture] {
	workers := max(d.cpu.workers, d.nvJPEG.Calls())
	return flow.Parallel[Picture]{Workers: workers, Capacity: 2 * workers, MaxWeight: d.cpu.memory, Weight: d.weight}
}

// weight knows the size of a plain JPEG's frame. The estimate for other pictures is up to four times as large,
// which would leave too few pictures in the stage to fill its batches.
func (d *gpuDecoder) weight(p Picture) int64 {
	if isForNVJPEG(p) {
		if j, err := d.readPlain(p); err == nil {
			return int64(j.layout().Size() + len(p.Data))
		}
	}
	return d.cpu.decodedBytes(p)
}

func isForNVJPEG(p Picture) bool { return still.Sniff(p.Data) == still.JPEG && !p.live }

// A plainJPEG is a picture whose header nvJPEG can take.
type plainJPEG struct {
	data    []byte
	header  gpujpeg.Header
	details still.Details
}

func (j *plainJPEG) layout() frame.Layout { return j.header.Layout(j.details.Orientation) }

var errNeedsSRGB = errors.New("its colours must be converted to sRGB")

// readPlain returns an error for a JPEG that the CPU is to decode, or to find fault with.
func (d *gpuDecoder) readPlain(p Picture) (j plainJPEG, err error) {
	h, err := still.ReadHeader(p.Data, d.cpu.maxPixels)
	if err != nil {
		return j, err
	}
	j.data, j.details = p.Data, still.Describe(p.Data, h)
	// Looking for the end reads the whole picture. The decoder does that anyway, and cuts off what follows the end.
	if !bytes.HasSuffix(j.data, []byte("\xff\xd9")) {
		j.data = mjpeg.WithEnd(j.data)
	}
	j.data = mjpeg.WithTables(j.data)
	if j.header, err = gpujpeg.ReadHeader(j.data); err != nil {
		return j, err
	}
	j.details.Fit(j.layout().Format)
	if profile := j.details.Profile; d.cpu.srgb && profile != nil && !profile.IsSRGB() {
		return j, errNeedsSRGB
	}
	return j, nil
}

func (d *gpuDecoder) decode(_ context.Context, p Picture) (*frame.Frame, error) {
	if !isForNVJPEG(p) || d.isOneOfFew() {
		return d.fallBack(p)
	}
	j, why := d.readPlain(p)
	if why != nil {
		f, err := d.fallBack(p)
		if err == nil {
			d.node.CountNote("codec", "JPEGs on the CPU", func(count int64) string {
				return fmt.Sprintf("%s decoded on the CPU, not by nvJPEG (%v)", plural(count, "JPEG"), about(p.Meta, why))
			})
		}
		return f, err
	}
	f, err := d.nvJPEG.Decode(j.data, j.header, j.details.Orientation)
	switch {
	case err == nil:
		if d.count() {
			d.noteUsed("by " + d.nvJPEG.String())
		}
		d.cpu.noteDetails(p, j.details)
		f.Meta = decodedMeta(p, still.JPEG, j.details)
		return f, nil
	case errors.Is(err, devmem.ErrFull):
		d.node.Note("device memory", devmem.FullNote)
	case !errors.Is(err, gpujpeg.ErrRefused):
		return nil, gpuFailure(err)
	}
	d.noteRefusal(p.Meta, err)
	return d.fallBack(p)
}

// isOneOfFew counts a JPEG, and reports whether the run has so few that the CPU is done before nvJPEG would have
// started. A source that does not know its total may have many, and so may a stage that makes many of one.
func (d *gpuDecoder) isOneOfFew() bool {
	seen, total := d.seen.Add(1), d.total()
	if total == 0 || max(seen, total) > gpujpeg.FewPictures() {
		d.node.Note("few", "")
		return false
	}
	d.node.Note("few", "JPEG is decoded on the CPU: nvJPEG would take longer to start than these few pictures take")
	return true
}

// fallBack decodes on the CPU.
func (d *gpuDecoder) fallBack(p Picture) (f *frame.Frame, err error) {
	err = d.onCPU(func() error {
		f, err = d.cpu.decodeOnCPU(p)
		return err
	})
	return f, err
}
