package repair

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/task"
)

// mendTasks gives every owner in the inventory the tasks that it calls for.
func (r *repair) mendTasks(ctx context.Context) error {
	var calling []owner
	err := r.eachCalling(ctx, func(o owner) { calling = append(calling, o) })
	if err == nil {
		r.snapshots, err = r.bus.OpenSnapshots(ctx)
	}
	if err != nil {
		return err
	}
	for _, o := range calling {
		for _, fact := range o.Unpublished {
			r.log.takeCauses(fact)
		}
		for _, ruleName := range o.Rules {
			if err := r.mendTask(ctx, o.hub, ruleName, o.Entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// mendTask leaves dry runs out, as they only plan.
func (r *repair) mendTask(ctx context.Context, hubName, ruleName string, entry *inventory.Entry) error {
	cause := task.Cause{
		Subject: task.Subject{Hub: hubName, Rule: events.Rule{Name: ruleName}, Owner: entry.Object},
		Starts:  true, Gone: entry.Gone,
	}
	key, deleted := task.Key(hubName, cause.TaskID()), inventory.DeletedAt(entry.Object, entry.Gone)
	h := cmp.Or(r.log.tasks[key], &history{})
	row, err := r.tasks.Read(ctx, hubName, cause.TaskID())
	if err != nil {
		return err
	}

	switch inForce := r.rules.On(hubName).Get(ruleName); {
	case inForce != nil && !inForce.TriggeredBy(!deleted.IsZero(), entry.States):
		return nil
	case inForce != nil && !inForce.DryRun:
		cause.Rule.Worker, cause.LateArrivals = inForce.Worker, inForce.Action.LateArrivals
	default:
		cause.Rule.Worker = h.worker
	}
	// A gone owner has only the tasks that its deletion called for. The rule may have been a dry run then.
	neverCalled := entry.Gone != nil && row.Value == nil && h.firstAt.IsZero() &&
		(!deleted.Before(r.log.wholeSince) || r.wasDryRun(ctx, cause.Subject))
	// Mere doubt holds no task without a sign that it has lost something. A list opens that of a living owner.
	unheardOf := r.damage.Doubtful() && row.Value == nil && entry.Gone == nil && h.status == nil && h.stop == nil
	if cause.Rule.Worker == "" || neverCalled || unheardOf {
		return nil
	}

	r.mended.Insert(key)
	return r.store(ctx, row, h, cause, deleted)
}

// mendOthers looks at the records that no owner calls for. The inventory may have lost that owner's deletion.
func (r *repair) mendOthers(ctx context.Context) error {
	if !r.damage.HitBucket(bus.Tasks) {
		return nil
	}
	var others []task.Row
	err := r.tasks.ScanAll(ctx, func(row task.Row) {
		if row.Value.Due() && !row.Value.DryRun && !r.mended.Has(row.Key) {
			others = append(others, row)
		}
	})
	for i := 0; err == nil && i < len(others); i++ {
		err = r.store(ctx, others[i], cmp.Or(r.log.tasks[others[i].Key], &history{}), task.Cause{}, time.Time{})
	}
	return err
}

// store gives a task, which may be lost, what its history has to add.
func (r *repair) store(ctx context.Context, row task.Row, h *history, cause task.Cause, deleted time.Time) (err error) {
	rebuild := task.Rebuild{Cause: cause}
	switch {
	case row.Value == nil:
		rebuild = h.rebuild(cause, nil, deleted, r.log.wholeSince)
		rebuild.Snapshots, err = snapshot.Recover(ctx, r.snapshots, cause.Hub, cause.TaskID())
	case r.damage.Doubtful():
		rebuild = h.rebuild(cause, row.Value, deleted, time.Time{})
	case r.damage.HitBucket(bus.Tasks):
		rebuild = h.rebuild(cause, row.Value, deleted, r.log.wholeSince)
	}
	if err != nil {
		return err
	}
	after, err := r.tasks.Put(ctx, row, rebuild, time.Now())
	if err != nil {
		return err
	}
	// A task that had not begun, or that only hears news, has lost nothing.
	lostSomething := rebuild.Gate != nil || rebuild.Stop != nil || rebuild.Ended != nil || row.Value == nil && h.status != nil
	if after.Revision != row.Revision && lostSomething {
		r.count(after.Value)
	}
	if after.Value.Hang != nil {
		return r.tasks.Wake(ctx, after.Value) // The workers wake the rest when they start.
	}
	return nil
}

func (r *repair) wasDryRun(ctx context.Context, s task.Subject) bool {
	s.Rule.DryRun = true
	row, _ := r.tasks.Read(ctx, s.Hub, s.TaskID()) // Without an answer, the real task is held.
	return row.Value != nil || r.log.tasks[task.Key(s.Hub, s.TaskID())] != nil
}

// rebuild returns what the history adds to a record, which is nil if it is lost, and may be an
// earlier version if it is not. deleted is when the owner's deletion began, if it has.
func (h *history) rebuild(cause task.Cause, stored *task.Record, deleted, wholeSince time.Time) task.Rebuild {
	called := latest(h.calledAt, deleted)
	rebuild := task.Rebuild{Cause: cause, CreatedAt: h.firstAt, Changes: h.changes, OtherHubs: h.otherHubs}
	// Only what came after the record is news, and the log must lack none of that.
	news, known := called, latest(deleted, h.pendingAt)
	if stored == nil {
		rebuild.Change = h.change
	} else {
		news, known = latest(called, stored.UpdatedAt), stored.UpdatedAt
	}

	facts := policy.RebuildFacts{LogWhole: !known.Before(wholeSince)}
	if h.rests() && h.statusAt.After(news) {
		rebuild.Ended, rebuild.EndedAt = h.status, h.statusAt
	}
	switch skipped := rebuild.Ended != nil && rebuild.Ended.Reason == policy.SkippedByOperator; {
	case h.stopAt.After(news):
		rebuild.Stop = h.stop
	case skipped && stored == nil:
		rebuild.Stop = &task.Stop{SkippedBy: cmp.Or(h.stopped().SkippedBy, "an operator")}
	case stored == nil:
		facts.SkippedEarlier = h.stopped().SkippedBy != "" && !h.statusAt.After(called)
	}
	if h.gateAt.After(news) && (stored == nil || stored.Gate == nil) {
		facts.Gate = h.gate
	}
	rebuild.Gate = policy.Rebuild(facts)
	return rebuild
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (r *repair) count(t *task.Record) {
	held := t.Due() && t.Gate != nil && t.Gate.Reason == policy.Rebuilt
	if held {
		r.held++
	} else {
		r.restored++
	}
	slog.Warn("a task was rebuilt",
		"task", t.ID, "hub", t.Hub, "rule", t.Rule, "owner", t.Owner.String(), "needsApproval", held)
}

// countLost names the unfinished tasks that only the log knows of.
func (r *repair) countLost(ctx context.Context) error {
	for _, h := range r.log.tasks {
		if h.status == nil || h.rests() || h.status.DryRun || h.worker != "" {
			continue
		}
		row, err := r.tasks.Read(ctx, h.hub, h.id)
		if err != nil {
			return err
		}
		if row.Value == nil {
			r.lost++
			slog.Error("a task is lost, and cannot be rebuilt",
				"task", h.id, "hub", h.hub, "rule", h.status.Rule, "owner", h.owner.String(), "state", h.status.State)
		}
	}
	return nil
}
