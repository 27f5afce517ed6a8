package runner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// How soon a task is offered again that another worker has, or that a newer release wrote.
	leasedDelay      = 250 * time.Millisecond
	newerFormatDelay = 5 * time.Second
	// While burst attempts are under way, a check for late arrivals waits for up to maxDeferral.
	burst       = 4
	maxDeferral = 10 * time.Second
)

// claim takes a task's lease, or returns nil and what becomes of its message instead.
func (r *runner) claim(ctx context.Context, id string) (*run, bus.Reply) {
	row, err := r.tasks.Read(ctx, r.hub.Name, id)
	switch {
	case errors.Is(err, bus.ErrCorrupt):
		return nil, bus.Unreadable(err)
	case errors.Is(err, bus.ErrNewerFormat):
		slog.Warn("leaving a task to a newer worker", "error", err)
		return nil, bus.Delay(newerFormatDelay)
	case err != nil:
		return nil, bus.Failed(err)
	}
	t, state, now := row.Value, r.Manager.Current(), time.Now()
	if t != nil && !t.Due() && t.Hang != nil && t.Worker == r.worker {
		return nil, r.checkHanging(ctx, row)
	}
	if t == nil || !t.Due() || t.Worker != r.worker {
		// A stale read must not cost a task its message.
		return nil, replyTo(r.tasks.Confirm(ctx, row), t)
	}
	current := state.Rules.Get(t.Rule)
	if !canRun(current, t) {
		// It needs no message while it rests: a process that can run it sees the write, and wakes it.
		_, err = r.tasks.Put(ctx, row, task.Rest{Holder: r.Bus.ProcessID()}, now)
		return nil, replyTo(err, t)
	}
	// A check for late arrivals lets a burst go first. Its owner is gone, so nobody waits for it.
	if t.State == apiv1.Done && t.Gone != nil && r.unfinished.Load() >= burst && now.Sub(t.UpdatedAt) < maxDeferral {
		return nil, bus.Delay(time.Second)
	}
	if wait := r.stalls.admit(t, now); wait > 0 {
		return nil, bus.Delay(wait)
	}
	newsAt := r.waker.newsAt(row, now)
	row, err = r.tasks.Put(ctx, row, task.Claim{Lease: r.lease(), OtherHubs: current.OtherHubs(t.Hub)}, now)
	if err != nil {
		return nil, replyTo(err, t)
	}
	t = row.Value
	lineages := action.Lineages{}
	maps.Copy(lineages, t.Lineages)
	return &run{
		runner: r, state: state, rule: current, claimed: t, started: now, seen: t.OwnerState, saved: t.Saved,
		row: row, lineages: lineages, newsAt: newsAt,
		progress: task.Progress{Outbox: t.Outbox, Changes: t.Changes, Snapshots: t.Snapshots, Lineages: t.Lineages},
	}, bus.Reply{}
}

// replyTo says what becomes of the message of a task that is not run now.
func replyTo(err error, t *task.Record) bus.Reply {
	switch {
	case err == nil:
		return bus.Ack()
	case errors.Is(err, bus.ErrConflict):
		return bus.Delay(5 * time.Millisecond)
	case errors.Is(err, task.ErrLeased):
		return bus.Delay(leasedDelay)
	case errors.Is(err, task.ErrTooEarly):
		return bus.Delay(time.Until(t.NextAttempt))
	}
	return bus.Failed(err)
}

func (r *runner) lease() task.Lease {
	return task.Lease{Holder: r.Bus.ProcessID(), Until: time.Now().Add(bus.AckWait).UTC()}
}

// keepLease renews the lease until end is called. The context ends if that fails, or
// if the rule changes or goes. end takes the attempt's error. It returns whether the
// attempt was interrupted through no fault of its own, or else the error's true cause.
func (r *run) keepLease(ctx context.Context) (_ context.Context, end func(error) (interrupted bool, _ error)) {
	inForce, leave := r.Manager.While(ctx, r.state, func(state *manager.State) string {
		return cmp.Or(state.Rules.On(r.hub.Name).Get(r.rule.Name), &rule.Rule{}).Digest
	})
	leased, cancel := context.WithCancelCause(inForce)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		ticker := time.NewTicker(bus.Heartbeat)
		defer ticker.Stop()
		for {
			select {
			case <-leased.Done():
				return
			case <-ticker.C:
			}
			if _, err := r.storeProgress(context.WithoutCancel(leased)); err != nil {
				cancel(err)
			}
		}
	})
	r.waker.begin(r.claimed)
	unfinished := !r.claimed.State.Ended()
	if unfinished {
		r.unfinished.Add(1)
	}

	return leased, func(err error) (bool, error) {
		interrupted := err != nil && inForce.Err() != nil
		if err != nil && leased.Err() != nil {
			err = context.Cause(leased)
		}
		leave()
		renewing.Wait()
		if unfinished {
			r.unfinished.Add(-1)
		}
		return interrupted, err
	}
}

// note changes what the next write will say that the attempt has done.
func (r *run) note(change func(*task.Progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
}

// stored returns the task as this attempt last wrote it.
func (r *run) stored() *task.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.row.Value
}

func (r *run) storeProgress(ctx context.Context) (*task.Record, error) {
	return r.store(ctx, time.Now(), func(p task.Progress) task.Input { return p })
}

// store applies an input that is made from the attempt's progress, and returns the task
// with whatever others have added to it meanwhile.
func (r *run) store(ctx context.Context, now time.Time, input func(task.Progress) task.Input) (*task.Record, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	progress := r.progress
	progress.Lease = r.lease()
	row, err := r.tasks.Put(ctx, r.row, input(progress), now)
	for errors.Is(err, bus.ErrConflict) {
		row, err = r.tasks.Update(ctx, r.hub.Name, r.claimed.ID, input(progress), now)
		// On a cluster the read may trail our own claim, and show an older lease.
		if errors.Is(err, task.ErrLeaseLost) && row.Revision < r.row.Revision {
			err = bus.ErrConflict
		}
	}
	if err != nil {
		return nil, err
	}
	r.row = row
	return row.Value, nil
}
