package yamlfile

import (
	"bytes"
	"context"
	"io"
	"os"
	"time"
)

// pollEvery is how often Follow reads its file. Reading by name also sees a file that
// is replaced, or whose folder is a link that Kubernetes swaps.
const pollEvery = 500 * time.Millisecond

// Read returns a file's content. Of a file that is too large, it returns enough for
// Parse to say so.
func Read(path string) ([]byte, error) {
	opened, err := os.Open(path) //nolint:gosec // The user names the file.
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return io.ReadAll(io.LimitReader(opened, MaxSize+1))
}

// Follow calls load with a file's content whenever that has changed, until ctx ends.
// A signal on now has it loaded at once. Otherwise it must read the same twice, since
// half a file can be a valid one that allows more.
//
// report is given the result of each read: nil, or why the file is not in force. A file
// that failed is tried again, as the cause may lie elsewhere. A pipe is not followed.
func Follow(ctx context.Context, path string, now <-chan os.Signal, load func([]byte) error, report func(error)) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return
	}
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	var seen, loaded []byte
	for {
		signalled := false
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-now:
			signalled = true
		}
		content, err := Read(path)
		settled := signalled || bytes.Equal(content, seen)
		seen = content
		if !settled {
			continue
		}
		if err == nil && (loaded == nil || !bytes.Equal(content, loaded)) {
			err = load(content)
		}
		loaded = content
		if err != nil {
			loaded = nil
		}
		report(err)
	}
}
