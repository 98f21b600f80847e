package gpustage_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/gpustage"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

type shot struct {
	Camera      string
	Frame, Mask *frame.Frame
	Places      []uint32
	Shade       byte
}

func shotFrame(s *shot) **frame.Frame { return &s.Frame }
func shotMask(s *shot) **frame.Frame  { return &s.Mask }
func shotPlaces(s *shot) *[]uint32    { return &s.Places }

var (
	places = gpustage.List(shotPlaces, mostPlaces)
	shade  = gpustage.Scalar(func(s *shot) *byte { return &s.Shade })
)

// shots returns items whose frames have pixels of 254, and the same with those found and painted.
func shots(t *testing.T, n int, widths ...int) (in, painted []shot) {
	for i, f := range frames(t, n, widths...) {
		s := shot{Camera: string(rune('a' + i)), Frame: f, Shade: byte(i)}
		want := shot{Camera: s.Camera, Frame: onHeap(f), Shade: s.Shade, Places: []uint32{}}
		for k := range uint32(i % 4) {
			f.Pix[9*k+1], want.Frame.Pix[9*k+1], want.Places = 254, s.Shade, append(want.Places, 9*k+1)
		}
		in, painted = append(in, s), append(painted, want)
	}
	return in, painted
}

func sameShots(t *testing.T, in, want []shot, st pipeline.Stage[shot, shot]) pipeline.StageStats {
	t.Helper()
	var got []shot
	stats, err := try(t, in, st, func(s shot) {
		if s.Frame = onHeap(s.Frame); s.Mask != nil {
			s.Mask = onHeap(s.Mask)
		}
		s.Places = append([]uint32{}, s.Places...)
		got = append(got, s)
	})
	require.NoError(t, err)
	require.Equal(t, want, got)
	return stats
}

func detectAndDraw(device gpustage.Part, batch func(int)) (detect, draw pipeline.Stage[shot, shot]) {
	return gpustage.Field(shotFrame, shotPlaces, add(1), find(batch), gpustage.Batch(4, time.Minute), device),
		gpustage.Field(shotFrame, shotFrame, paint(places, shade), device)
}

func TestAModelRunsOnABatchAndItsFindsAreDrawnOnTheOriginal(t *testing.T) {
	everywhere(t, func(t *testing.T, device gpustage.Part) {
		for _, width := range []int{large + 1, small} {
			var calls atomic.Int32
			detect, draw := detectAndDraw(device, func(int) { calls.Add(1) })
			in, want := shots(t, 10, width)
			stats := sameShots(t, in, want, pipeline.Chain(detect, draw))
			assert.Equal(t, "add1+find+paint", stats.Name)
			if stats.Device != "cpu" {
				assert.EqualValues(t, 3, calls.Load())
			}
			apart := pipeline.Chain(pipeline.Chain(detect, stage.Queue[shot](2)), draw)
			sameShots(t, in, want, apart)
		}
	})
}

func TestOnlyTheEndsOfAdjacentStagesCrossTheLink(t *testing.T) {
	fake := useFake(t)
	in, want := shots(t, 8, large)
	sameShots(t, in, want, pipeline.Chain(detectAndDraw(onCUDA, func(int) {})))
	pixels, before := len(in)*len(in[0].Frame.Pix), fake.Traffic()
	assert.InDelta(t, pixels, before.BytesIn, 1000)
	assert.InDelta(t, pixels, before.BytesOut, 1000)

	whole := frames(t, 8, large)
	first := gpustage.New(add(1), onCUDA, gpustage.Batch(4, time.Minute))
	got, _ := pictures(t, whole, pipeline.Chain(first, pipeline.Chain(gpustage.New(add(2), onCUDA), gpustage.New(add(3), onCUDA))))
	sameFrames(t, added(whole, 6), got)
	assert.Equal(t, pixels, fake.Traffic().BytesOut-before.BytesOut)
}

func TestStagesOnDifferentDevicesStayApart(t *testing.T) {
	useFake(t)
	in := frames(t, 4, small)
	got, stats := pictures(t, in, pipeline.Chain(gpustage.New(add(1), onCUDA), gpustage.New(add(2), gpustage.Device(gpustage.CPU))))
	sameFrames(t, added(in, 3), got)
	assert.Equal(t, []string{"add2", "cpu"}, []string{stats.Name, stats.Device})
}

func TestASideThatOneOpWritesIsReadByTheNextAndReachesTheItem(t *testing.T) {
	everywhere(t, func(t *testing.T, device gpustage.Part) {
		in, want := shots(t, 9, small, small, small, large)
		for _, s := range want {
			for _, at := range s.Places {
				s.Frame.Pix[at]--
			}
		}
		st := gpustage.Field(shotFrame, shotFrame, add(1), findAside(places), paint(places, shade), add(255), gpustage.Batch(4, time.Minute), device)
		sameShots(t, in, want, st)
	})
}

func TestAFieldDerivedFromAnotherHasItsScore(t *testing.T) {
	everywhere(t, func(t *testing.T, device gpustage.Part) {
		in, _ := shots(t, 3, large)
		var want []shot
		for i := range in {
			s := in[i]
			in[i].Mask = in[0].Frame // to be replaced, and so released
			s.Frame, s.Places = onHeap(s.Frame), []uint32{}
			s.Frame.Score = float64(sumGo(s.Frame.Pix))
			s.Mask = added([]*frame.Frame{s.Frame}, 1)[0]
			want = append(want, s)
		}
		sameShots(t, in, want, pipeline.Chain(gpustage.Field(shotFrame, shotFrame, score, device), gpustage.Field(shotFrame, shotMask, add(1), device)))
	})
}

func TestAListOverItsLimitFailsItsItem(t *testing.T) {
	everywhere(t, func(t *testing.T, device gpustage.Part) {
		in, _ := shots(t, 1, small)
		in[0].Places = make([]uint32, mostPlaces+1)
		_, err := try(t, in, gpustage.Field(shotFrame, shotFrame, paint(places, shade), device), func(shot) {})
		require.ErrorContains(t, err, "a list has 6 elements, and its limit is 5")
	})
}
