package runner

import (
	"context"
	"sync"

	"github.com/sexton-hq/sexton/internal/bus"
)

// turns lets one message of a task run at a time within this process, and one
// more wait. So a burst of wakes neither polls nor uses up the worker's slots.
type turns struct {
	mu sync.Mutex
	// next has a key for each running task; the value is its waiter, if any.
	next map[string]chan bool
}

// inTurn returns a handler that calls handle when it is the message's turn.
func (t *turns) inTurn(handle func(context.Context, string) bus.Reply) func(context.Context, string) bus.Reply {
	return func(ctx context.Context, id string) bus.Reply {
		finish, ours := t.take(id)
		if !ours {
			return bus.Superseded()
		}
		defer finish()
		return handle(ctx, id)
	}
}

// take blocks until it is the caller's turn, or a newer message takes its place.
func (t *turns) take(id string) (finish func(), ours bool) {
	t.mu.Lock()
	if t.next == nil {
		t.next = map[string]chan bool{}
	}
	waiter, running := t.next[id]
	if !running {
		t.next[id] = nil
		t.mu.Unlock()
		return func() { t.finish(id) }, true
	}
	if waiter != nil {
		waiter <- false
	}
	turn := make(chan bool, 1)
	t.next[id] = turn
	t.mu.Unlock()
	return func() { t.finish(id) }, <-turn
}

func (t *turns) finish(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if waiter := t.next[id]; waiter != nil {
		t.next[id] = nil
		waiter <- true
	} else {
		delete(t.next, id)
	}
}
