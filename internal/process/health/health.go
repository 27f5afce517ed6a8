// Package health collects what is wrong with a process.
package health

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// ErrStarting is the state of a part that has not yet done its first work.
var ErrStarting = errors.New("starting")

// slowStart is how long a part may be starting before that is worth telling an operator.
const slowStart = 20 * time.Second

// Board holds each part's current problem. The zero value is ready to use.
type Board struct {
	mu       sync.Mutex
	problems map[string]problem
}

type problem struct {
	message string
	since   time.Time
	unready bool
}

func (p problem) starting() bool { return p.message == ErrStarting.Error() }

// Set records a part's problem, or with nil that it has none. Only a change is
// logged, so a loop that keeps failing in the same way says so once.
func (b *Board) Set(part string, err error) { b.set(part, err, true) }

// Note is Set for a problem that leaves the process ready, because taking it out of service
// would not help. Status shows it all the same.
func (b *Board) Note(part string, err error) { b.set(part, err, false) }

func (b *Board) set(part string, err error, unready bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before, had := b.problems[part]
	if err == nil {
		delete(b.problems, part)
		if had && !before.starting() {
			slog.Info("working again", "part", part)
		}
		return
	}
	if b.problems == nil {
		b.problems = map[string]problem{}
	}
	now := problem{message: err.Error(), since: before.since, unready: unready}
	if !had {
		now.since = time.Now()
	}
	b.problems[part] = now
	if before.message != now.message && !errors.Is(err, ErrStarting) {
		slog.Error("not working; retrying", "part", part, "error", err)
	}
}

// Problems returns a sorted line for each part that is not ready.
func (b *Board) Problems() []string { return b.lines(func(p problem) bool { return p.unready }) }

// Faults returns a sorted line for each problem, except that a part has only just started.
func (b *Board) Faults() []string {
	return b.lines(func(p problem) bool { return !p.starting() || time.Since(p.since) > slowStart })
}

func (b *Board) lines(wanted func(problem) bool) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines := make([]string, 0, len(b.problems))
	for part, problem := range b.problems {
		if wanted(problem) {
			lines = append(lines, part+": "+problem.message)
		}
	}
	slices.Sort(lines)
	return lines
}
