package media_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/testkit/clips"
	"github.com/penstock-go/penstock/internal/testkit/testenv"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/stage"
)

const testVideo = "-f lavfi -i testsrc2=s=64x48:r=10:d=1 "

func TestMP4KeepsEveryFrameTheRateAndItsColours(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	corners := []color.NRGBA{red, {0, 0, 0, 0}, blue, sand}
	for tag, l := range map[string]frame.Layout{
		"smpte170m": {Format: frame.RGBA}, "bt709": {Format: frame.NV12, Matrix: frame.BT709, Range: frame.Full},
	} {
		var frames []*frame.Frame
		for i := range 7 {
			meta := frame.Meta{Rate: frame.Rate{Num: 30000, Den: 1001}, Time: time.Duration(i) * 1001 * time.Second / 30000}
			frames = append(frames, in(frameOf(t, quarters(65, 49, corners...), meta), l))
		}
		path := filepath.Join(t.TempDir(), "x.mp4")
		assert.Contains(t, write(t, path, frames...).notes(), "65x49 is written as 66x50")
		assert.Subset(t, probe(t, path), map[string]string{
			"pix_fmt": "yuv420p", "width": "66", "height": "50", "color_space": tag, "color_range": "tv", "start_time": "0.000000",
			"nb_frames": "7", "nb_read_frames": "7", "r_frame_rate": "30000/1001", "avg_frame_rate": "30000/1001",
		})
		assertCorners(t, open(t, path)[6], 8, red, white, blue, sand)
		assert.Equal(t, []string{"x.mp4"}, list(t, filepath.Dir(path)))
	}
}

func TestVideoIsReadAsItIsTagged(t *testing.T) {
	t.Parallel()
	source := put(t, t.TempDir(), "a.y4m", smallY4M(1))
	for tags, want := range map[string]color.NRGBA{
		// From version 7 on, -colorspace alone would convert the pixels. setparams makes it only a tag.
		"": limited601, "-vf setparams=colorspace=bt709 -colorspace bt709": limited709,
		"-vf setparams=range=pc:colorspace=bt470bg -color_range pc -colorspace bt470bg": full601,
		"-vf scale=16:720": limited709, "-vf scale=16:720 -colorspace smpte170m": limited601,
		"-vf format=yuv420p10le,setparams=colorspace=bt709 -colorspace bt709": limited709,
		"-pix_fmt yuv444p": limited601, "-pix_fmt yuv422p10le": limited601,
	} {
		t.Run(tags, func(t *testing.T) {
			t.Parallel()
			f := openOne(t, ffmpeg(t, "a.mkv", "-i "+source+" -c:v ffv1 "+tags))
			assert.True(t, f.Format.IsYUV(), "YUV stays YUV")
			assertCorners(t, f, 3, want)
		})
	}
}

func TestWhatFramesCannotHoldIsNoted(t *testing.T) {
	t.Parallel()
	o := gather(t, media.Open(ffmpeg(t, "a.mkv", testVideo+"-vf setsar=4/3 -colorspace bt2020nc")))
	require.NoError(t, o.err)
	assert.Contains(t, o.notes(), "not square")
	assert.Contains(t, o.notes(), "BT.2020")
	assert.Contains(t, gather(t, media.Open(ffmpeg(t, "a.y4m", testVideo+"-vf setsar=4/3"))).notes(), "not square")
	assert.NotContains(t, gather(t, media.Open(ffmpeg(t, "b.y4m", testVideo))).notes(), "not square")
}

func TestAVideosOwnTextIsNotTakenForFrames(t *testing.T) {
	t.Parallel()
	const text = "] n: 0 pts: 0 pos: 1 fmt:gray sar:1/1 s:1x1 i:P\ncolor_space:fcc"
	tags := put(t, t.TempDir(), "tags", []byte(strings.ReplaceAll(
		";FFMETADATA1\ntitle=X\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=5\ntitle=X\n", "X", strings.ReplaceAll(text, "\n", "\\\n"))))
	frames := open(t, ffmpeg(t, "a.mkv", testVideo+"-i "+tags+" -map_metadata 1 -map_metadata:s:v 1:g"))
	assert.Equal(t, slices.Repeat([]int{64}, 10), each(frames, func(f *frame.Frame) int { return f.Width }))
}

func TestDeepY4MIsReadIn8Bits(t *testing.T) {
	t.Parallel()
	source := put(t, t.TempDir(), "a.y4m", smallY4M(1))
	assertCorners(t, openOne(t, ffmpeg(t, "a.y4m", "-i "+source+" -strict -1 -pix_fmt yuv420p10le")), 2, limited601)
}

func TestARotationTagIsFollowed(t *testing.T) {
	t.Parallel()
	source := put(t, t.TempDir(), "a.png", pngOf(t, quarters(64, 32, red, green, blue, sand)))
	data := content(t, ffmpeg(t, "a.mp4", "-i "+source+" -pix_fmt yuv420p"))
	// The track's matrix, as a phone that is held upright writes it: a quarter turn clockwise.
	copy(data[bytes.LastIndex(data, []byte("tkhd"))+44:], "\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00\x00\x00\x00\x00")
	f := openOne(t, put(t, t.TempDir(), "a.mp4", data))
	assert.Equal(t, image.Pt(32, 64), size(f))
	assertCorners(t, f, 8, blue, red, sand, green)
}

func TestAVariableRateKeepsEachFrameAtItsTime(t *testing.T) {
	t.Parallel()
	source := ffmpeg(t, "a.mkv", `-f lavfi -i testsrc2=s=64x48:r=25:d=2 -vf select=lt(n\,3)+eq(n\,20)+gt(n\,47)`)
	want, out := []int{0, 40, 80, 800, 1920, 1960}, filepath.Join(t.TempDir(), "x.mp4")
	assert.Equal(t, want, each(open(t, source), millis))
	require.NoError(t, convert(t, source, out).err)
	assert.Equal(t, want, each(open(t, out), millis))
	version, err := exec.CommandContext(t.Context(), "ffmpeg", "-version").Output()
	require.NoError(t, err)
	if !bytes.HasPrefix(version, []byte("ffmpeg version 4.")) { // which guesses how long the last frame lasts
		assert.Equal(t, "2.000000", probe(t, out)["duration"])
	}
}

func TestFramesThatAreLeftKeepTheirTimesAndStillsGetSome(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	out := filepath.Join(t.TempDir(), "x.mp4")
	some := stage.Filter(func(f *frame.Frame) bool { return slices.Contains([]int{2, 3, 9}, f.Index) })
	require.NoError(t, media.Pattern(32, 18, 10, 10).Via(some).To(media.Create(out)).Run(t.Context()))
	assert.Equal(t, []int{0, 100, 700}, each(open(t, out), millis))
	require.NoError(t, media.Open(folderOf(t, "a.png", "b.png", "c.png")).To(media.Create(out, media.FPS(2))).Run(t.Context()))
	assert.Equal(t, []int{0, 500, 1000}, each(open(t, out), millis))
}

func TestAudioAndCoverArtAreNotTheVideo(t *testing.T) {
	t.Parallel()
	cover := put(t, t.TempDir(), "cover.png", pngOf(t, flat(200, 200, red)))
	inputs := "-f lavfi -i sine=d=1 -i " + cover + " " + testVideo
	o := gather(t, media.Open(ffmpeg(t, "a.mp4", inputs+"-map 0 -map 1 -map 2 -c:v:0 png -disposition:v:0 attached_pic")))
	require.NoError(t, o.err)
	assert.Equal(t, slices.Repeat([]image.Point{{64, 48}}, 10), each(o.frames, size))
	assert.Contains(t, o.notes(), "audio is not carried over")
	assert.EqualValues(t, 10, o.stats.Stages[0].Total)

	song := ffmpeg(t, "a.mp4", inputs+"-map 0 -map 1 -c:v png -disposition:v attached_pic")
	assert.ErrorContains(t, gather(t, media.Open(song)).err, "a.mp4: it has no video stream")
}

func TestASizeAndFormatChangeInMidStreamContinues(t *testing.T) {
	t.Parallel()
	first := ffmpeg(t, "a.h264", "-f lavfi -i color=0xc81e28:s=64x48:r=10:d=0.3 -pix_fmt yuv420p")
	second := ffmpeg(t, "b.h264", "-f lavfi -i color=0x1e3cd2:s=33x17:r=10:d=0.2,format=yuv444p")
	frames := open(t, put(t, t.TempDir(), "both.h264", append(content(t, first), content(t, second)...)))
	require.Equal(t, []image.Point{{64, 48}, {64, 48}, {64, 48}, {33, 17}, {33, 17}}, each(frames, size))
	assertCorners(t, frames[2], 5, red)
	assertCorners(t, frames[4], 5, blue)
}

func TestATruncatedVideoGivesItsFramesThenAnError(t *testing.T) {
	t.Parallel()
	for file, args := range map[string]string{"a.mp4": "-movflags +faststart", "a.mkv": "", "a.avi": "", "a.mpg": "-g 1"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			data := content(t, ffmpeg(t, file, "-f lavfi -i testsrc2=s=160x120:r=25:d=4 "+args))
			o := gather(t, media.Open(put(t, t.TempDir(), file, data[:len(data)*2/3])))
			assert.InDelta(t, 62, len(o.frames), 20)
			assert.ErrorContains(t, o.err, file+": the video is truncated")
			assert.NotContains(t, fmt.Sprint(o.err), "showinfo")
		})
	}
}

func TestFFmpegKeepsToTheLimitOnPixels(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	path := clips.Get(t, "h264.mp4").Path
	assert.ErrorIs(t, gather(t, media.Open(path, media.CPUCodecs(), media.MaxPixels(192*160-1))).err, media.ErrTooLarge)
}

func TestOddNamesArePlainNamesToFFmpeg(t *testing.T) {
	name := "-"
	for _, stem := range oddStems() {
		name += stem[:min(len(stem), 20)]
	}
	source := ffmpeg(t, "a.mp4", testVideo)
	t.Chdir(filepath.Dir(source))
	require.NoError(t, os.Rename("a.mp4", name))
	long := fmt.Sprintf("%s%0*d.mp4", name, 246-len(name), 0)
	require.NoError(t, convert(t, name, long).err)
	assert.Equal(t, "10", probe(t, long)["nb_frames"])
}

func TestACancelLeavesAPlayablePartialMP4(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	run := media.Pattern(64, 36, 0, 30).To(media.Create(dir + "/x.mp4")).Start(ctx)
	eventually(t, "ffmpeg writes", func() bool {
		info, err := os.Stat(dir + "/x.partial.mp4")
		return err == nil && info.Size() > 5000
	})
	cancel()
	err := run.Wait()
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "x.partial.mp4")
	assert.Equal(t, []string{"x.partial.mp4"}, list(t, dir))
	frames, _ := strconv.Atoi(probe(t, dir+"/x.partial.mp4")["nb_read_frames"])
	assert.Greater(t, frames, 14)
}

func TestWithoutFFmpegAnMP4SaysWhatToInstall(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	assert.ErrorContains(t, media.Pattern(8, 8, 1, 30).To(media.Create(dir+"/x.mp4")).Run(t.Context()), "apt install ffmpeg")
	assert.Empty(t, list(t, dir))
	assert.ErrorContains(t, gather(t, media.Open(put(t, dir, "a.mp4", []byte("\x00\x00\x00\x18ftypisom")))).err, "apt install ffmpeg")
	assert.NoError(t, media.Pattern(8, 8, 1, 30).To(media.Create(dir+"/x.y4m")).Run(t.Context()))
}

func TestTimesInMillisecondsKeepAConstantRate(t *testing.T) {
	t.Parallel()
	out := filepath.Join(t.TempDir(), "x.mp4")
	require.NoError(t, convert(t, ffmpeg(t, "a.mkv", "-f lavfi -i testsrc2=s=64x48:r=30000/1001:d=0.5"), out).err)
	assert.Equal(t, "30000/1001", probe(t, out)["avg_frame_rate"])
}

func TestWhatIsNoVideoIsSaidPlainly(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	err := gather(t, media.Open(put(t, t.TempDir(), "a.doc", []byte("hello")))).err
	assert.ErrorContains(t, err, "a.doc: it is not a picture, nor a video that ffmpeg can open")
}
