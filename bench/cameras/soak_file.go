package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"text/template"
)

// pipelineFile is one version of the soak's pipeline file.
type pipelineFile struct {
	Version                        int
	Cameras                        []soakCamera
	Folder, Model, Tracker, Output string
	Detect                         int
	MaxSize                        int64
}

var pipelineText = template.Must(template.New("").Parse(`source:
  cameras:
{{- range .Cameras}}
    {{.Entry}}
{{- end}}
stages:
  - branch:
      sink:
        record: {path: "{{.Folder}}/rec/{source}/{index}.mp4", every: 2s, max_size: {{.MaxSize}}}
  - motion: {output: picture, threshold: {{.Threshold}}}
  - detect: {model: "{{.Model}}", head: yolox, when: index % {{.Detect}} == 0}
  - {{.Tracker}}
  - zones: { {{.Mark}}: [[0, 0], [100, 100]] }
  - branch:
      stages:
        - filter: score > 0.002
      sink:
        clips: {path: "{{.ClipFolder}}/{source}/{time}.mp4", before: 1s, after: 1s}
sink:
  jsonl: "{{.Output}}"
`))

// Entry is the camera's line in the file. On a busy machine the server can fall silent for seconds, which must not count
// as a lost connection.
func (c soakCamera) Entry() string { return fmt.Sprintf("%s: {url: %q, silence: 1m}", c.name, c.url) }

// Mark names the line of the stage zones. That name is in the JSON of each frame, and so shows which version has made it.
func (f pipelineFile) Mark() string { return fmt.Sprint("version", f.Version) }

// Threshold changes with each version.
func (f pipelineFile) Threshold() int { return 20 + f.Version%10 }

// ClipFolder is where this version saves its clips.
func (f pipelineFile) ClipFolder() string { return filepath.Join(f.Folder, "clips", f.Mark()) }

func (f pipelineFile) path() string { return filepath.Join(f.Folder, "soak.yaml") }

func (f pipelineFile) save() error {
	var text bytes.Buffer
	if err := pipelineText.Execute(&text, f); err != nil {
		return err
	}
	return os.WriteFile(f.path(), text.Bytes(), 0o600)
}
