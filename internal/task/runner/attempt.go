package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// maxRestarts is how often one attempt starts again because its owner changed.
const maxRestarts = 5

// attempt makes one attempt at a task, from the claim to the stored outcome, and says
// when the task's message comes back.
func (r *runner) attempt(ctx context.Context, id string) bus.Reply {
	run, reply := r.claim(ctx, id)
	if run == nil {
		return reply
	}
	ctx, endLease := run.keepLease(ctx)

	outcome := action.Wait("OwnerChanging", "the owner keeps changing").Within(time.Second)
	err := run.catchUp(ctx)
	for try := 0; err == nil && try < maxRestarts; try++ {
		a, facts := run.readOwner(ctx)
		decision := policy.Owner(facts)

		run.noteRemains(ctx, decision)
		found, failure := a.Run(ctx, decision)
		if failure == nil {
			failure = run.review(ctx, found)
		}
		if failure == nil {
			failure = run.letGo(ctx, a, facts, found)
		}
		if !errors.Is(failure, action.ErrOwnerChanged) {
			outcome, err = run.explain(ctx, decision, found, failure)
			break
		}
		run.newsAt = time.Now()
	}

	lineages := run.lineages.Trimmed(err == nil && outcome.State.Ended(), time.Now())
	run.note(func(p *task.Progress) { p.Lineages = lineages })
	interrupted, err := endLease(err)
	// What was done is stored even while the process stops.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bus.AckWait)
	defer cancel()
	if interrupted {
		return run.abandon(ctx)
	}
	return run.finish(ctx, outcome, err)
}

// run is one attempt that has its task's lease. It is the attempt's action.Runtime and
// its guard.Ledger.
type run struct {
	*runner
	state *manager.State
	rule  *rule.Rule
	// claimed is the task as the attempt found it.
	claimed *task.Record
	started time.Time
	// newsAt is a time after the attempt's cause, as far as the task knows of that.
	newsAt time.Time

	// The latest read of the owner, and what the action was given for it.
	seen        task.OwnerState
	facts       policy.OwnerFacts
	ownerReadAt time.Time
	current     *action.Attempt
	// terminating holds, by UID, the terminating dependents that the action was given.
	terminating map[string]*hub.Object

	saved    json.RawMessage
	lineages action.Lineages
	// result collects what there is to store besides the outcome.
	result task.Result

	// mu guards the rest, which the renewal of the lease also uses.
	mu       sync.Mutex
	row      task.Row
	progress task.Progress
}

// noteRemains lists what a person's skip leaves behind, before the owner is let go. Nothing keeps the skip
// from going on, and the action is not even tried if it may be what kills the process.
func (r *run) noteRemains(ctx context.Context, decision policy.Decision) {
	t := r.claimed
	stoppedForUndo := r.facts.UndoneBy != "" && t.Left == nil
	// A task that is done and has a list was skipped just as it finished.
	settled := t.State == apiv1.Skipped || t.State == apiv1.Done && t.Left == nil
	switch {
	case r.result.Left != nil || settled || t.DryRun || t.Request != nil:
	case decision.Reason == policy.Superseded:
		r.result.Left = t.Remaining(nil, "") // What is there belongs to the newer owner.
	case decision.Reason != policy.SkippedByOperator || stoppedForUndo:
	case t.Crashes > 0:
		r.result.Left = t.KnownRemains("the worker stopped during the task's last attempt")
	default:
		r.result.Left = t.Remaining(r.current.Remains(ctx, r.facts))
	}
}

// review checks an action's outcome before it counts, and carries out a person's release.
func (r *run) review(ctx context.Context, outcome action.Outcome) error {
	switch {
	case outcome.Reason == policy.Fenced:
		// Newer objects may mean that the name got a new owner after it was read.
		return r.confirmOwner(ctx)
	case r.claimed.Force != nil && !r.result.Forced && outcome.State != apiv1.Held:
		return r.force(ctx, outcome.Blockers)
	}
	return nil
}

// force takes the finalizer that "sexton release" named off the blockers. They come from
// this attempt's own lists, so they have passed every rule that a dependent must.
func (r *run) force(ctx context.Context, blockers []events.Blocker) error {
	request := r.claimed.Force
	shown := func(b events.Blocker) bool { return slices.Contains(request.Shown, b.UID) }
	// A person is shown only the first blockers of a large wave. The request covers
	// the rest of that wave, and no later one.
	wholeWave := request.More && slices.ContainsFunc(blockers, shown)
	var changes []guard.Change
	var inUse error
	for _, blocker := range blockers {
		object := r.terminating[blocker.UID]
		if object == nil || !object.HasFinalizer(request.Finalizer) || !wholeWave && !shown(blocker) {
			continue
		}
		decision, err := action.MayForce(ctx, object, request.Finalizer)
		if err != nil {
			return err
		}
		if !decision.Allows() {
			decision.Message, decision.Blockers = blocker.String()+" is not released yet: "+decision.Message, blockers
			inUse = action.Objection(decision)
			continue
		}
		change := guard.ForceFinalizerFor(object, request.Finalizer, request.By, request.Reason)
		change.Destructive = false // A person asked for it, so no budget applies.
		changes = append(changes, change)
	}
	if len(changes) == 0 {
		r.result.Forced = inUse == nil
		return inUse
	}
	_, err := r.current.Guard.Apply(ctx, changes...)
	return cmp.Or(err, action.ErrOwnerChanged) // What is left has to be read again.
}

// explain returns the outcome as people should see it, and notes the plan that goes with it.
func (r *run) explain(
	ctx context.Context, decision policy.Decision, outcome action.Outcome, err error,
) (action.Outcome, error) {
	outcome, err = action.Interpret(outcome, err)
	a := r.current
	r.result.Kept, r.result.NewestFenced, r.result.Plan = a.Kept(), a.NewestFenced(), a.Guard.Plan()
	r.result.Warning = a.Warning()
	if a.Warning() != "" && a.Warning() != r.claimed.Warning {
		slog.Warn("a task has a warning",
			"task", r.claimed.ID, "hub", r.hub.Name, "rule", r.rule.Name, "warning", a.Warning())
	}
	if err != nil || r.claimed.DryRun || outcome.State.Ended() {
		return r.noteHanging(outcome), err
	}
	// A task behind a gate shows as held from the start, not only once a change is due.
	gate, _ := policy.Batch(r.batchFacts(0, false))
	if decision.Allows() && !gate.Allows() && outcome.Reason != policy.Paused {
		outcome = action.Hold(gate.Reason, gate.Message)
	}
	if outcome.State == apiv1.Held && r.facts.Unread == nil {
		r.planApproved(ctx, outcome.Reason)
	}
	if outcome.Reason == policy.Delayed {
		r.result.Plan, r.result.PlanError = r.plan(ctx, a.Approval)
		if action.IsPermanent(r.result.PlanError) {
			outcome.Message += ", and the task will then fail: " + r.result.PlanError.Error()
		}
	}
	return outcome, nil
}

// planApproved notes what a held task would change if its hold were approved.
func (r *run) planApproved(ctx context.Context, reason string) {
	held := r.current
	r.result.Plan, r.result.PlanError = r.plan(ctx, held.Approval.Grant(held.Approval.By, reason, held.NewestFenced()))
}

// plan returns what the task would change from here on under an approval, once any delay is over.
func (r *run) plan(ctx context.Context, approval policy.Approval) ([]events.Receipt, error) {
	a, facts := r.current, r.facts
	facts.Approval, facts.DelayedUntil = approval, time.Time{}
	preview := a.Aside()
	preview.Approval, preview.KeepsCopies = approval, false
	preview.Since = slices.MaxFunc([]time.Time{a.Since, a.Guard.ChangedAt()}, time.Time.Compare)
	preview.Runtime = &action.Scratch{Hubs: r.OtherHub, Watched: r.Watch, Memory: r.saved}
	_, err := preview.Plan(ctx, facts)
	return preview.Guard.Plan(), err
}

// OtherHub implements action.Runtime.
func (r *run) OtherHub(ctx context.Context, name string) (*hub.Hub, error) {
	other, err := r.Manager.Clients.Get(name)
	if err != nil {
		return nil, err
	}
	if err := r.inventory.Verify(ctx, other); err != nil || r.claimed.DryRun {
		return other, err
	}
	// A pause of that hub covers what other hubs' rules would change on it.
	return other, r.Brakes.Refresh(ctx, other)
}

// Watch implements action.Runtime.
func (r *run) Watch(interest action.Interest) { r.waker.watch(r.claimed.ID, interest) }

// Saved implements action.Runtime.
func (r *run) Saved() json.RawMessage { return r.saved }

// Save implements action.Runtime.
func (r *run) Save(ctx context.Context, saved json.RawMessage) error {
	if slices.Equal(saved, r.saved) {
		return nil
	}
	save := func(p task.Progress) task.Input { return task.Save{Progress: p, Saved: saved} }
	if _, err := r.store(ctx, time.Now(), save); err != nil {
		return fmt.Errorf("saving the task's progress: %w", err)
	}
	r.saved = saved
	return nil
}
