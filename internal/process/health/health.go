// Package health collects what keeps a process from being ready.
package health

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
)

// ErrStarting is the state of a part that has not yet done its first work.
var ErrStarting = errors.New("starting")

// Board holds each part's current problem. The zero value is ready to use.
type Board struct {
	mu       sync.Mutex
	problems map[string]string
}

// Set records a part's problem, or with nil that it has none. Only a change is
// logged, so a loop that keeps failing in the same way says so once.
func (b *Board) Set(part string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before, had := b.problems[part]
	if err == nil {
		delete(b.problems, part)
		if had && before != ErrStarting.Error() {
			slog.Info("working again", "part", part)
		}
		return
	}
	if b.problems == nil {
		b.problems = map[string]string{}
	}
	b.problems[part] = err.Error()
	if before != err.Error() && !errors.Is(err, ErrStarting) {
		slog.Error("not working; retrying", "part", part, "error", err)
	}
}

// Problems returns a sorted line for each part that is not ready.
func (b *Board) Problems() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines := make([]string, 0, len(b.problems))
	for part, problem := range b.problems {
		lines = append(lines, part+": "+problem)
	}
	slices.Sort(lines)
	return lines
}
