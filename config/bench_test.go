package config_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/kernels"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// BenchmarkFileAgainstGo runs the edges pipeline from a file and from Go in turns, and reports the median of
// the ratios of their times. Small frames would show any cost for each item.
func BenchmarkFileAgainstGo(b *testing.B) {
	for _, size := range []struct{ width, height, frames int }{{32, 18, 1000}, {1280, 720, 10}} {
		b.Run(fmt.Sprintf("%dx%d", size.width, size.height), func(b *testing.B) {
			file, err := config.NewRegistry().Parse("edges.yaml", fmt.Appendf(nil, `
source: {pattern: {width: %d, height: %d, frames: %d}}
stages: [gray, gaussian: {size: 5, sigma: 1.2}, sobel]
sink: discard`, size.width, size.height, size.frames))
			require.NoError(b, err)
			fromFile, err := file.Pipeline()
			require.NoError(b, err)
			inGo := media.Pattern(size.width, size.height, size.frames, 30).
				Via(gpustage.New(kernels.Gray(), kernels.Gaussian(5, 1.2), kernels.Sobel())).
				To(stage.Discard[*frame.Frame]())

			timed := func(p *pipeline.Pipeline) float64 {
				start := time.Now()
				require.NoError(b, p.Run(b.Context()))
				return time.Since(start).Seconds()
			}
			var ratios []float64
			for b.Loop() {
				before, file, after := timed(inGo), timed(fromFile)+timed(fromFile), timed(inGo)
				ratios = append(ratios, file/(before+after))
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "yaml/go")
		})
	}
}
