//go:build chaos

package chaos

import (
	"slices"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/test/chaos/audit"
)

// notes collects, by hub, what the checker must know besides the audit log.
type notes struct {
	mu   sync.Mutex
	runs map[string]*audit.Run
}

func newNotes(hubs ...string) *notes {
	n := &notes{runs: map[string]*audit.Run{}}
	for _, name := range hubs {
		n.runs[name] = &audit.Run{}
	}
	return n
}

// everyHub stands for the name of each.
const everyHub = ""

func (n *notes) on(hub string, edit func(*audit.Run)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, run := range n.runs {
		if hub == everyHub || hub == name {
			edit(run)
		}
	}
}

func (n *notes) of(hub string) (copied audit.Run) {
	n.on(hub, func(run *audit.Run) {
		copied = *run
		// The others only grow.
		copied.Pauses, copied.Lags, copied.Stops = slices.Clone(run.Pauses), slices.Clone(run.Lags), slices.Clone(run.Stops)
		copied.Wishes = slices.Clone(run.Wishes)
	})
	return copied
}

// The lists of spans in a run.
func pauses(run *audit.Run) *[]audit.Span { return &run.Pauses }
func lags(run *audit.Run) *[]audit.Span   { return &run.Lags }
func stops(run *audit.Run) *[]audit.Span  { return &run.Stops }

// begin adds a span to a list, from now until end is first called.
func (n *notes) begin(hub string, list func(*audit.Run) *[]audit.Span) (end func()) {
	positions := map[*audit.Run]int{}
	n.on(hub, func(run *audit.Run) {
		positions[run] = len(*list(run))
		*list(run) = append(*list(run), audit.Span{From: time.Now(), To: time.Now().Add(patience)})
	})
	return sync.OnceFunc(func() {
		n.on(hub, func(run *audit.Run) { (*list(run))[positions[run]].To = time.Now() })
	})
}

// holdsFor counts the tasks that were approved for a reason.
func (n *notes) holdsFor(reason string) (count int) {
	n.on(everyHub, func(run *audit.Run) {
		for _, hold := range run.Holds {
			if hold.Reason == reason {
				count++
			}
		}
	})
	return count
}
