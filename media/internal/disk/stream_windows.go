package disk

import (
	"context"
	"os"
)

const openFlags = os.O_RDONLY

func awaitInput(ctx context.Context, _ *os.File) error { return context.Cause(ctx) }

func openDirect(_ context.Context, y string) (*os.File, error) {
	if y == "-" {
		return os.Stdout, nil
	}
	return os.OpenFile(y, os.O_WRONLY, 0)
}

// syncFolder does nothing, since Windows cannot sync a folder.
func syncFolder(string) error { return nil }
