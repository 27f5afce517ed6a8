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

// afterwards is how long a problem that was only met stands without being met again.
const afterwards = 30 * time.Second

// Board holds each part's current problem. The zero value is ready to use.
type Board struct {
	mu       sync.Mutex
	problems map[string]problem
}

type problem struct {
	message string
	since   time.Time
	unready bool
	// until, unless it is zero, is when the problem ends by itself.
	until time.Time
}

func (p problem) starting() bool { return p.message == ErrStarting.Error() }

// Set records a part's problem, or with nil that it has none. Only a change is
// logged, so a loop that keeps failing in the same way says so once.
func (b *Board) Set(part string, err error) { b.set(part, err, problem{unready: true}) }

// Note is Set for a problem that leaves the process ready, because taking it out of service
// would not help. Status shows it all the same.
func (b *Board) Note(part string, err error) { b.set(part, err, problem{}) }

// Met is Set for work that may never come back to say that it succeeded, as when another
// replica takes it over. The problem ends by itself unless it is met again.
func (b *Board) Met(part string, err error) {
	b.set(part, err, problem{unready: true, until: time.Now().Add(afterwards)})
}

func (b *Board) set(part string, err error, now problem) {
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
	now.message, now.since = err.Error(), before.since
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
		if wanted(problem) && (problem.until.IsZero() || time.Now().Before(problem.until)) {
			lines = append(lines, part+": "+problem.message)
		}
	}
	slices.Sort(lines)
	return lines
}
