// Package filetree finds the files that a pattern such as photos/**/*.jpg names, one folder at a time.
package filetree

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/penstock-go/penstock/internal/disk"
)

// A Pattern names some of the files below one folder.
type Pattern struct {
	// Root is that folder, as it was spelled. It is empty for the working folder.
	Root string

	levels []string // the rest of the pattern, split at each slash
	glob   string   // the same, joined
}

// IsTree reports whether an input has ** in it, and is not the name of something that exists.
func IsTree(input string) bool {
	if !strings.Contains(input, "**") || strings.Contains(input, "://") {
		return false
	}
	_, err := os.Lstat(input)
	return err != nil
}

// Parse takes a glob, a folder or a file. A folder stands for the files that lie directly in it.
func Parse(input string) (*Pattern, error) {
	if info, err := os.Stat(input); err == nil {
		if info.IsDir() {
			return newPattern(input, "*"), nil
		}
		dir, name := filepath.Split(input)
		return newPattern(dir, literal.Replace(name)), nil
	}
	levels, root := strings.Split(filepath.ToSlash(input), "/"), 0
	for len(levels) > 1 && (!strings.ContainsAny(levels[0], "*?[{") || IsFolder(input[:root+len(levels[0])])) {
		root += len(levels[0]) + 1 // A folder that exists is taken as it is spelled, so that "shots [2024]/**" matches.
		levels = levels[1:]
	}
	if last := levels[len(levels)-1]; last == "" || last == "**" {
		levels = append(levels, "*")
	}
	p := newPattern(input[:root], slices.DeleteFunc(levels, func(level string) bool { return level == "" || level == "." })...)
	switch {
	case slices.ContainsFunc(p.levels, func(level string) bool { return level != "**" && strings.Contains(level, "**") }):
		return nil, errors.New("** stands for whole folders, so it needs a slash on each side: write it as in photos/**/*.jpg")
	case slices.ContainsFunc(p.levels, func(level string) bool { return level == ".." || !doublestar.ValidatePattern(level) }):
		return nil, errors.New("no such file, and not a glob either: close each [ and { before the next slash, and put no .. after a wildcard")
	}
	if _, err := os.Stat(p.folder()); err != nil {
		return nil, disk.Bare(err)
	}
	return p, nil
}

var literal = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

func newPattern(root string, levels ...string) *Pattern {
	return &Pattern{Root: root, levels: levels, glob: strings.Join(levels, "/")}
}

// IsFolder reports whether there is a folder of that name, or a link to one.
func IsFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func (p *Pattern) folder() string { return cmp.Or(p.Root, ".") }

// IsFlat reports whether the pattern names only files that lie directly in its root.
func (p *Pattern) IsFlat() bool { return len(p.levels) == 1 }

// matches takes the path of a file from the root, with slashes.
func (p *Pattern) matches(rel string) bool { return doublestar.MatchUnvalidated(p.glob, rel) }

func (p *Pattern) matchesInAnyCase(rel string) bool {
	return doublestar.MatchUnvalidated(strings.ToLower(p.glob), strings.ToLower(rel))
}

// enters reports whether there may be matches in a folder, or below it.
func (p *Pattern) enters(rel string) bool {
	for i, name := range strings.Split(rel, "/") {
		switch {
		case p.levels[i] == "**":
			return true
		case i == len(p.levels)-1 || !doublestar.MatchUnvalidated(p.levels[i], name):
			return false
		}
	}
	return true
}

var videoExtensions = []string{
	".mp4", ".m4v", ".mov", ".mkv", ".webm", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".avi", ".flv", ".wmv", ".y4m",
	".3gp", ".mxf", ".vob", ".ogv", ".asf", ".dv", ".h264", ".hevc", ".mjpeg", ".mjpg",
}

// pictureExtensions are those of the common kinds of picture. GIF is not among them, since it may be a video too.
var pictureExtensions = []string{".jpg", ".jpeg", ".png", ".heic", ".webp", ".avif", ".tif", ".tiff", ".bmp"}

// IsMedia reports whether a file is named like a video, a common kind of picture, or an array of frames.
func IsMedia(name string) bool {
	ext := strings.ToLower(filepath.Ext(name))
	return IsVideo(name) || slices.Contains(pictureExtensions, ext) || ext == ".gif" || ext == ".npy"
}

// IsVideo reports whether a file is named like a video.
func IsVideo(name string) bool {
	return slices.Contains(videoExtensions, strings.ToLower(filepath.Ext(name)))
}

// NamesVideos reports whether a glob asks for videos by their extension, as *.mp4 and *.{mov,mkv} do, and for no
// common kind of picture.
func NamesVideos(glob string) bool {
	wanted := strings.ToLower(path.Ext(filepath.ToSlash(glob)))
	matches := func(ext string) bool {
		ok, _ := doublestar.Match(wanted, ext) // A bad pattern matches nothing.
		return ok
	}
	return slices.ContainsFunc(videoExtensions, matches) && !slices.ContainsFunc(pictureExtensions, matches)
}

// NamesExtensionOf reports whether the pattern ends in the file's extension, spelled out.
func (p *Pattern) NamesExtensionOf(name string) bool {
	ext := filepath.Ext(name)
	return ext != "" && ext == path.Ext(p.glob)
}
