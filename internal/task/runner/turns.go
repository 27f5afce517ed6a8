package runner

import (
	"context"
	"sync"

	"github.com/sexton-hq/sexton/internal/bus"
)

// turns lets one message of a task run at a time within this process, and one
// more wait. So a burst of wakes neither polls nor uses up the worker's slots.
type turns struct {
	mu      sync.Mutex
	running map[string]*turn
}

// turn is the run of one message.
type turn struct {
	// waiter, if set, is given the next turn, or nil if that is a newer message's.
	waiter chan *turn
	// slotless is closed when the run has given up its slot.
	slotless chan struct{}
}

// inTurn returns a handler that calls handle when it is the message's turn.
func (t *turns) inTurn(handle bus.TaskHandler) bus.TaskHandler {
	return func(ctx context.Context, id string, freeSlot func()) bus.Reply {
		ours, hasSlot := t.take(id, freeSlot)
		if ours == nil {
			return bus.Superseded()
		}
		defer t.finish(id)
		if !hasSlot {
			return bus.Delay(0)
		}
		return handle(ctx, id, sync.OnceFunc(func() {
			freeSlot()
			close(ours.slotless)
		}))
	}
}

// take blocks until it is the caller's turn, or returns nil when a newer message takes its place.
// Behind a run that has given up its slot, the caller gives up its own.
func (t *turns) take(id string, freeSlot func()) (_ *turn, hasSlot bool) {
	t.mu.Lock()
	before := t.running[id]
	if before == nil {
		defer t.mu.Unlock()
		return t.begin(id), true
	}
	if before.waiter != nil {
		before.waiter <- nil
	}
	next := make(chan *turn, 1)
	before.waiter = next
	t.mu.Unlock()
	select {
	case ours := <-next:
		return ours, true
	case <-before.slotless:
		freeSlot()
		return <-next, false
	}
}

func (t *turns) begin(id string) *turn {
	if t.running == nil {
		t.running = map[string]*turn{}
	}
	t.running[id] = &turn{slotless: make(chan struct{})}
	return t.running[id]
}

func (t *turns) finish(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if waiter := t.running[id].waiter; waiter != nil {
		waiter <- t.begin(id)
	} else {
		delete(t.running, id)
	}
}
