package runner

import (
	"context"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// A task waits for its turn at an owner for maxTurnWait, and keeps its slot for turnStall.
const (
	maxTurnWait = 5 * time.Second
	turnStall   = time.Second
)

// ownerTurns has the tasks of one owner take their finalizers off one at a time. Each removal
// tests the whole list, so of those that are sent together all but one would have to be repeated.
// The zero value is ready to use.
type ownerTurns struct {
	mu     sync.Mutex
	queues map[string]*ownerQueue
}

type ownerQueue struct {
	turn    chan struct{}
	members int
}

// take returns when it is the caller's turn, or has waited long enough. behind says that another came first.
func (t *ownerTurns) take(ctx context.Context, uid string) (behind bool, leave func()) {
	t.mu.Lock()
	if t.queues == nil {
		t.queues = map[string]*ownerQueue{}
	}
	q := t.queues[uid]
	if behind = q != nil; !behind {
		q = &ownerQueue{turn: make(chan struct{}, 1)}
		t.queues[uid] = q
	}
	q.members++
	t.mu.Unlock()

	defer time.AfterFunc(turnStall, func() { remote.Stalled(ctx) }).Stop()
	hasTurn := false
	select {
	case q.turn <- struct{}{}:
		hasTurn = true
	case <-time.After(maxTurnWait):
	case <-ctx.Done():
	}
	return behind, func() {
		if hasTurn {
			<-q.turn
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if q.members--; q.members == 0 {
			delete(t.queues, uid)
		}
	}
}

// letGo takes the rule's finalizer off the owner, if the outcome ends the task.
func (r *run) letGo(ctx context.Context, a *action.Attempt, facts policy.OwnerFacts, outcome action.Outcome) error {
	if !a.LetsGo(facts, outcome) {
		return nil
	}
	behind, leave := r.ownerTurns.take(ctx, a.Owner.UID)
	defer leave()
	if behind && outcome.State == apiv1.Done {
		now, err := a.Reconfirm(ctx)
		if err != nil {
			return err
		}
		a.Live.Become(now)
	}
	return a.RemoveFinalizer(ctx, facts, outcome)
}
