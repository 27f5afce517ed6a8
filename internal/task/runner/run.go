package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// maxRestarts is how often one run starts again because its owner changed.
	maxRestarts = 5
	// After maxCrashes attempts in a row that never reported back, the task may be
	// what kills the process. It then counts as failing, and backs off.
	maxCrashes = 10
	// While burst attempts are under way, a last look waits for up to maxGiveWay.
	burst      = 4
	maxGiveWay = 10 * time.Second
)

var errLeaseLost = errors.New("another worker has taken the task over")

// run is one delivery of one task, from the claim to the recorded outcome.
type run struct {
	*runner
	rule        *config.Rule
	started     time.Time
	wasGone     bool
	ownerReadAt time.Time
	// skipSpent says that the owner has left the state for which it was skipped.
	skipSpent bool

	// task is the record as the current attempt found it, with what it has learned.
	task    task.Record
	attempt *action.Attempt
	// plan is what a dry run or a held task would change.
	plan []events.Receipt

	// mu guards the rest, which the heartbeat also writes.
	mu  sync.Mutex
	row bus.Row[task.Record]
	// intended is what the record's field of that name should hold.
	intended []events.Receipt
}

// claim takes the task's lease, or says what becomes of the message instead.
func (r *run) claim(record *task.Record) (reply bus.Reply, claimed bool) {
	r.rule, r.started = r.rules[record.Rule], time.Now()
	switch lease := record.Lease; {
	case !record.Due() || record.Worker != r.worker:
		return bus.Ack(), false
	case !record.RunsUnder(r.rule) || r.rule.DryRun && !record.DryRun:
		return bus.Delay(unknownRuleDelay), false
	case lease != nil && lease.Holder != r.holder && r.started.Before(lease.Until):
		return bus.Delay(leasedDelay), false
	case record.State == task.Retrying && record.Reopened == record.Handled && r.started.Before(record.NextAttempt):
		return bus.Delay(time.Until(record.NextAttempt)), false
	case r.givesWay(record):
		return bus.Delay(time.Second), false
	case lease != nil:
		// The attempt that took this lease never reported back.
		record.Attempts++
		record.Crashes++
	}
	record.Lease = r.lease()
	return bus.Reply{}, true
}

// givesWay reports whether a last look for late arrivals should let a burst pass
// first. Its owner is gone, so nobody waits for it.
func (r *run) givesWay(record *task.Record) bool {
	return record.State == task.Done && record.Gone != nil && r.unfinished.Load() >= burst && time.Since(record.UpdatedAt) < maxGiveWay
}

func (r *run) lease() *task.Lease {
	return &task.Lease{Holder: r.holder, Until: time.Now().Add(bus.AckWait).UTC()}
}

func (r *run) execute(ctx context.Context) bus.Reply {
	r.task, r.intended, r.wasGone = *r.row.Value, r.row.Value.Intended, r.row.Value.Gone != nil
	if !r.task.State.Ended() {
		r.unfinished.Add(1)
		defer r.unfinished.Add(-1)
	}
	r.waker.begin(&r.task.Task)
	outcome, err := r.whileLeased(ctx, r.attemptAfresh)

	// What was done is recorded even while the process stops.
	recording, cancel := context.WithTimeout(context.WithoutCancel(ctx), bus.AckWait)
	defer cancel()
	if err != nil && ctx.Err() != nil {
		return r.abandon(recording)
	}
	return r.settle(recording, outcome, err)
}

// whileLeased renews the lease during work, and cancels work if that fails.
func (r *run) whileLeased(ctx context.Context, work func(context.Context) (action.Outcome, error)) (action.Outcome, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer cancel(nil)
	renewing.Go(func() {
		ticker := time.NewTicker(bus.Heartbeat)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if err := r.update(context.WithoutCancel(ctx), func(*task.Record) {}); err != nil {
					cancel(err)
				}
			}
		}
	})
	outcome, err := work(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return outcome, err
}

func (r *run) attemptAfresh(ctx context.Context) (action.Outcome, error) {
	if r.task.Crashes >= maxCrashes && r.task.SkippedBy == "" {
		return action.Outcome{}, fmt.Errorf("the worker stopped during each of the last %d attempts", r.task.Crashes)
	}
	if err := r.publishIntended(ctx); err != nil {
		return action.Outcome{}, err
	}
	if r.task.State == task.Pending {
		if err := r.announce(ctx); err != nil {
			return action.Outcome{}, err
		}
	}
	for range maxRestarts {
		if outcome, err := r.look(ctx); !errors.Is(err, action.ErrOwnerChanged) {
			return outcome, err
		}
		r.mu.Lock()
		r.task.SkippedBy = r.row.Value.SkippedBy
		r.mu.Unlock()
	}
	return action.Wait("OwnerChanging", "the owner keeps changing").Within(time.Second), nil
}

// update changes the record and renews the lease. Others may have added facts to
// the record meanwhile, so change must set only what this run owns.
func (r *run) update(ctx context.Context, change func(*task.Record)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply := func(record *task.Record) (bool, error) {
		if record.Lease == nil || record.Lease.Holder != r.holder {
			return false, errLeaseLost
		}
		record.Lease, record.Intended = r.lease(), r.intended
		change(record)
		return true, nil
	}
	row := r.row
	row.Value = new(*row.Value)
	_, err := apply(row.Value)
	if err == nil {
		err = r.env.Tasks.Put(ctx, &row)
	}
	for errors.Is(err, bus.ErrConflict) {
		// On a cluster the read may trail our own claim, and show an older lease.
		row, err = r.env.Tasks.Update(ctx, r.hub.Name, r.row.Value.ID, apply)
		if errors.Is(err, errLeaseLost) && row.Revision < r.row.Revision {
			err = bus.ErrConflict
		}
	}
	if err == nil {
		r.row = row
	}
	return err
}

// abandon hands the task back untried, because the process is stopping.
func (r *run) abandon(ctx context.Context) bus.Reply {
	_ = r.update(ctx, func(record *task.Record) { // Failing that, the lease runs out.
		record.Lease, record.Changes = nil, r.task.Changes
	})
	return bus.Delay(0)
}
