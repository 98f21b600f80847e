package media

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/internal/filetree"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/redact"
	"github.com/penstock-go/penstock/media/internal/ffmpeg"
	"github.com/penstock-go/penstock/media/internal/still"
	"github.com/penstock-go/penstock/pipeline"
)

// Create returns the sink that writes frames to output:
//
//   - x.png, x.jpg, x.webp or x.avif holds one picture.
//   - x.mp4, x.mkv, x.webm, x.mov, x.ts and x.gif hold a video that ffmpeg encodes.
//   - x.y4m and x.mjpeg hold a video too, and x.npy an array with one entry for each frame.
//   - In dir/ each picture is named after its input; a JPEG stays a JPEG and all else becomes PNG. dir/*.png,
//     dir/*.jpg, dir/*.webp, dir/*.avif and dir/*.npy choose the format. The frames of a video become 000001.png onward.
//     The subfolders of a tree are mirrored.
//   - dir/*.mp4, and likewise dir/*.mkv or dir/*.y4m, holds a video for each video that [Open] reads.
//   - "-" is standard output, in Y4M; stills go there as pictures.
//
// Two inputs never share an output, and an output never overwrites an input. An older file is replaced only
// once the new one is whole. A video that an error or a cancel cuts short is kept as x.partial.mp4, and the
// run's error names it.
//
// If the output is the input's own folder, a file there that no earlier run wrote is replaced like any older file. But if the
// run reads a tree, has [Resume], reads HEIC or AVIF, or writes WebP or AVIF, then the file stays and the input fails.
//
// A single file confirms its items only at the end, so it cannot follow a source that waits for acks. A
// folder then confirms each picture once it is synced to disk.
//
// It takes [FPS] and the options of [Encode]. For video that ffmpeg encodes, it also takes [Codec], [Bitrate],
// [Preset], [Keyframes], [KeyframesByCount] and [CopyAudio].
func Create(output string, opts ...Option) pipeline.Sink[*frame.Frame] {
	o := collect(opts, creating...)
	t := parseTarget(output, o)
	var sink flow.Sink[*frame.Frame]
	switch {
	case t.codec == npyCodec && t.folder:
		sink = flow.Into(arrayStage(o, func(f *frame.Frame) []*frame.Frame { return []*frame.Frame{f} }, false), t.pictureSink(o))
	case t.folder && !t.videos, still.Writable(t.codec):
		t.codecFor = o.codecFor
		sink = flow.Into(encodeStage(o), t.pictureSink(o))
	default:
		sink = fileSink(t, o, func(out *outFile) (flow.Writer[*frame.Frame], error) { return newRecording(out, t, o) })
	}
	return pipeline.Sink[*frame.Frame](sink)
}

// CreatePictures is [Create] without the encoding, for a folder, one picture, x.mjpeg or "-". The bytes are
// written as they are, so a picture in another format than output asks for is an error.
func CreatePictures(output string) pipeline.Sink[Picture] {
	o := collect(nil)
	t := parseTarget(output, o)
	o.require(t.codec == "" || still.Writable(t.codec),
		"%s: this kind of file is made of frames: use media.Decode and media.Create", redact.Label(output))
	return pipeline.Sink[Picture](t.pictureSink(o))
}

// The kinds of output besides the codecs of stills.
const (
	videoCodec = "video" // any that ffmpeg encodes
	y4mCodec   = "y4m"
	npyCodec   = "npy"
)

var outputCodecs = map[string]string{
	".png": still.PNG, ".jpg": still.JPEG, ".jpeg": still.JPEG, ".mjpeg": still.JPEG, ".mjpg": still.JPEG,
	".webp": still.WebP, ".avif": still.AVIF, ".y4m": y4mCodec, ".npy": npyCodec,
}

// target is what the name of an output says.
type target struct {
	path     string
	folder   bool
	videos   bool          // the folder gets a video for each input
	numbered bool          // each file holds a batch of frames
	codec    string        // empty where each picture has its own
	ext      string        // that all files in a folder get, if any
	muxer    *ffmpeg.Muxer // set if the codec is videoCodec
	unsure   bool          // a folder only if it exists, since the name may as well be a file of an unknown kind

	codecFor func(input string) string // what the sink encodes a picture of that codec as; nil if it does not encode
}

const outputHint = "write x.png, x.jpg, x.webp, x.avif, x.mp4, x.mkv, x.webm, x.mov, x.ts, x.gif, x.y4m, x.mjpeg or x.npy, or end a folder's name with /"

// parseTarget also sets the codec of o to the one that the name asks for.
func parseTarget(output string, o *options) target {
	dir, name := filepath.Split(output)
	ext := filepath.Ext(name)
	t := target{path: output, codec: outputCodecs[strings.ToLower(ext)]}
	// The first release took a name such as x.mov for a folder if there was one, so it still is.
	if muxer := ffmpeg.MuxerFor(strings.ToLower(ext)); muxer != nil && (muxer.Ext == ".mp4" || !filetree.IsFolder(output)) {
		t.codec, t.muxer, o.encoding.Muxer = videoCodec, muxer, muxer
	}
	if (t.codec == still.WebP || t.codec == still.AVIF) && filetree.IsFolder(output) {
		t.codec = ""
	}
	switch {
	case !o.requirePath(output):
	case output == "-", output == os.DevNull:
	case name == "*"+ext && ext != "":
		t.path, t.folder, t.ext = cmp.Or(dir, "."), true, ext
		t.videos = t.codec == videoCodec || t.codec == y4mCodec
		o.require(t.codec != "" && !isMJPEG(name),
			"%s: a folder takes *.png, *.jpg, *.webp, *.avif or *.npy, or a kind of video such as *.mp4", redact.Label(output))
	case t.codec != "" && (name[0] == '*' || strings.HasSuffix(name, "*"+ext)):
		o.require(false, "%s: a * stands for the whole name, as in dir/*.png", redact.Label(output))
	case t.codec == "":
		t.folder, t.unsure = true, ext != "" && ext != name && ext != "."
	}
	if still.Writable(t.codec) {
		o.codec, o.srgb = t.codec, isMJPEG(name)
	}
	return t
}

func (o *options) requirePath(output string) bool {
	isPath := output != "" && !urlScheme.MatchString(output)
	o.require(isPath, "the output must be a path or -, got %q", inputName(output))
	return isPath
}

func (t target) name() string {
	if t.path == "-" {
		return "standard output"
	}
	return t.path
}

// checkKind refuses a name whose extension is of no kind that can be written.
func (t target) checkKind() error {
	ext := filepath.Ext(t.path)
	switch {
	case !t.unsure || filetree.IsFolder(t.path):
		return nil
	case strings.EqualFold(ext, ".m3u8"), strings.EqualFold(ext, ".mpd"):
		return fmt.Errorf("cannot write %s playlists: write x.ts, which can be played while it grows, or x.mp4, or use the sink hls", ext)
	}
	return fmt.Errorf("cannot write %s files: %s", ext, outputHint)
}

// check compares what the name says with what is there.
func (t target) check() error {
	info, err := os.Stat(t.path)
	switch {
	case t.path == "-" && isTerminal(os.Stdout):
		return errors.New("it is a terminal: pipe it to a program, or name a file")
	case t.path == "-":
	case unexpanded(t.path):
		return errTilde
	case err == nil && t.folder && !info.IsDir():
		return errors.New("it is a file, not a folder: " + outputHint)
	case err == nil && !t.folder && info.IsDir():
		return errors.New("it is a folder: end its name with / to write pictures into it")
	}
	return nil
}

// isTerminal avoids File.Fd, which would put the file in blocking mode.
func isTerminal(f *os.File) (is bool) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
	}
	return is
}

func (t target) pictureSink(o *options) flow.Sink[Picture] {
	if t.folder {
		return folderSink(t, o)
	}
	return fileSink(t, o, func(out *outFile) (flow.Writer[Picture], error) {
		out.recording = isMJPEG(t.path)
		return &pictureFile{outFile: out, codec: t.codec, single: !out.recording && t.codec != ""}, nil
	})
}
