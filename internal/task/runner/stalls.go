package runner

import (
	"sync"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// One rule may have maxStalled attempts on a hub that have given up their slots. Of those,
	// maxSuspects may be of tasks that have hung before, which leaves room for owners that have not.
	maxStalled  = 256
	maxSuspects = taskSlots
	// A task has hung if it took this long to fail.
	slowFailure = time.Second
	// The tasks that find no room come back this far apart, so that thousands cost little.
	comebackSpacing = 10 * time.Millisecond
)

// stalls bounds the attempts that only wait for another system. They hold none of the worker's
// slots, so each rule has room of its own for them. The zero value is ready to use.
type stalls struct {
	mu sync.Mutex
	// attempts holds the running attempts by task, and rooms the rules that have stalled ones.
	attempts map[string]*seat
	rooms    map[string]*room
}

// seat is one running attempt.
type seat struct {
	// rule is empty until the attempt has been admitted.
	rule             string
	freeSlot         func()
	stalled, suspect bool
}

type room struct {
	stalled, suspects int
	// lastComeback is when the task that was turned away last is due again.
	lastComeback time.Time
}

// enter notes an attempt that has a slot. It returns what to call when that stalls, and when it ends.
func (s *stalls) enter(id string, freeSlot func()) (stall, leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempts == nil {
		s.attempts, s.rooms = map[string]*seat{}, map[string]*room{}
	}
	ours := &seat{freeSlot: freeSlot}
	s.attempts[id] = ours
	stall = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.attempts[id] == ours {
			s.setAside(ours)
		}
	}
	return stall, func() { s.leave(id) }
}

// admit returns 0 if an attempt that has entered may go on, and otherwise when its task should come back.
func (s *stalls) admit(t *task.Record, now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	ours := s.attempts[t.ID]
	ours.rule, ours.suspect = t.Rule, hungBefore(t)
	if r := s.rooms[t.Rule]; r != nil && (r.stalled >= maxStalled || ours.suspect && r.suspects >= maxSuspects) {
		wait := max(r.lastComeback.Sub(now), time.Second) + comebackSpacing
		r.lastComeback = now.Add(wait)
		return wait
	}
	if ours.suspect {
		s.setAside(ours)
	}
	return 0
}

// hungBefore is false for a task with news, such as a person's skip, which may need no call at all.
func hungBefore(t *task.Record) bool {
	failed := t.State == apiv1.Retrying || t.Reason == action.HubAway
	return failed && t.Took >= slowFailure && t.Reopened == t.Handled
}

func (s *stalls) setAside(attempt *seat) {
	if attempt.stalled {
		return
	}
	r := s.rooms[attempt.rule]
	if r == nil {
		r = &room{}
		s.rooms[attempt.rule] = r
	}
	attempt.stalled = true
	r.stalled++
	if attempt.suspect {
		r.suspects++
	}
	attempt.freeSlot()
}

func (s *stalls) leave(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ours := s.attempts[id]
	delete(s.attempts, id)
	if !ours.stalled {
		return
	}
	r := s.rooms[ours.rule]
	r.stalled--
	if ours.suspect {
		r.suspects--
	}
	if r.stalled == 0 {
		delete(s.rooms, ours.rule)
	}
}
