package event

import (
	"github.com/penstock-go/penstock/internal/disk"
	"github.com/penstock-go/penstock/internal/flow"
	"github.com/penstock-go/penstock/internal/reload"
)

// A replacingFile takes the place of an older file when the stream ends. It also serves standard output and pipes,
// which are written directly.
type replacingFile struct {
	file   *disk.File
	path   string
	ledger *disk.Ledger
	size   int64 // of the whole lines
	syncs  bool  // it is not a pipe or a terminal, which cannot be synced
}

func openReplacing(n *flow.Node, path string) (lineFile, error) {
	ledger := flow.Shared[disk.Ledger](n)
	if err := ledger.Claim(path, ""); err != nil {
		return nil, err
	}
	file, err := disk.Create(n.Context(), path, true)
	if err != nil {
		return nil, err
	}
	file.Earlier = reload.Outputs(n)
	info, err := file.Stat()
	return &replacingFile{file: file, path: path, ledger: ledger, syncs: err == nil && info.Mode().IsRegular()}, nil
}

func (f *replacingFile) write(lines []byte, sync bool) error {
	if _, err := f.file.Write(lines); err != nil {
		if !f.file.Direct() {
			_ = f.file.Truncate(f.size) // The error of the write says more.
		}
		return err
	}
	f.size += int64(len(lines))
	if sync && f.syncs {
		return disk.Bare(f.file.Sync())
	}
	return nil
}

func (f *replacingFile) close(cause error) error {
	var err error
	if cause == nil {
		if err = f.commit(); err == nil {
			return nil
		}
	}
	return f.file.Keep(err)
}

// commit replaces the older file even if this run wrote no lines. The old lines would otherwise look like this
// run's result.
func (f *replacingFile) commit() error {
	if err := f.ledger.Check(f.path, ""); err != nil { // The sources of a hub may have started after the sink.
		return err
	}
	if _, err := f.file.Restore(); err != nil {
		return err
	}
	return f.file.Commit()
}
