package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// readOwner finds out what is true of the owner now: the task only says whom to read.
// It returns what the action would be given, and the facts for policy.
func (r *run) readOwner(ctx context.Context) (*action.Attempt, policy.OwnerFacts) {
	r.terminating = map[string]*hub.Object{}
	r.current = &action.Attempt{
		Task: r.claimed.View(), Rule: r.rule.ForAttempt(r.earlierRules()...), Hub: r.hub,
		Guard: r.Brakes.Guard(r.hub, r.rule),
		Owner: r.seen.Owner, Approval: r.approval(), Runtime: r, Remembered: r.remembered, GoneOwners: r.goneOwners,
		Lineages: r.lineages, Feed: r.waker.feed,
	}
	r.current.Task.Changes = r.progress.Changes
	r.current.Guard.Ledger, r.current.Guard.Snapshot, r.current.KeepsCopies = r, r.snapshot, r.takesSnapshots()
	if r.claimed.Force != nil {
		r.current.Observe = func(dependent *hub.Object) {
			if dependent.Terminating() {
				r.terminating[string(dependent.UID)] = dependent
			}
		}
	}
	r.facts = r.gatherFacts(ctx, r.current)
	r.current.Since = r.causedBy()
	r.facts.AfterRule = r.rule.Deleted() && (r.rule.Expires() && r.progress.Changes == 0 || !r.owedByDeletedRule())
	r.facts.DelayedUntil = r.delayedUntil()
	r.result.SkipSpent = policy.SkipIsSpent(r.facts)
	return r.current, r.facts
}

// causedBy returns a time at which the owner was already as the attempt has found it: being deleted, or gone.
// The rules in "after" had ended by then too.
func (r *run) causedBy() time.Time {
	if r.claimed.Deleting && (r.claimed.Gone == nil) == (r.current.Live != nil) && len(r.rule.After) == 0 {
		return r.newsAt
	}
	return r.ownerReadAt
}

// delayedUntil returns the end of the rule's delay while that lasts. A scan's task waits for a person instead.
func (r *run) delayedUntil() time.Time {
	t, now := *r.claimed, time.Now().UTC()
	if r.seen.Deleting && !t.Deleting {
		t.TriggeredAt, t.RunNowBy = now, ""
	}
	if end := t.DelayEnd(r.rule.Delay.Duration); end.After(now) && !r.fromScan() {
		return end
	}
	return time.Time{}
}

func (r *run) owedByDeletedRule() bool {
	object, live := r.rule.Object, r.current.Live
	return policy.OwesWork(policy.DeletedRuleFacts{
		RuleDeletedAt: object.DeletedAt, TaskCreatedAt: r.claimed.CreatedAt,
		OwnerDeletedAt: inventory.DeletedAt(r.seen.Owner, r.seen.Gone), Followed: object.Followed,
		// A task that is under way stays a person's, also once the finalizer has gone.
		Guarded: live != nil && live.HasFinalizer(r.rule.Finalizer) || !r.claimed.State.Ended() && r.claimed.State != apiv1.Pending,
	})
}

// gatherFacts stops at a fact that settles the matter. It also tells the attempt of its owner.
func (r *run) gatherFacts(ctx context.Context, a *action.Attempt) policy.OwnerFacts {
	if r.claimed.DryRun && !r.rule.DryRun {
		return policy.OwnerFacts{DryRunEnded: true}
	}
	selection := hub.Selection{Namespace: a.Owner.Namespace, Name: a.Owner.Name}
	r.Watch(action.Interest{Hub: r.hub.Name, Resource: r.resource(), Selection: selection})
	if err := r.Brakes.Refresh(ctx, r.hub); err != nil {
		return policy.OwnerFacts{Unread: err}
	}
	holder, err := r.readHolder(ctx)
	r.ownerReadAt = time.Now()
	if err != nil || holder.Supersedes(a.Owner.UID) {
		return policy.OwnerFacts{Owner: a.Owner, Unread: err, Superseded: err == nil}
	}
	if live := holder.Live; live != nil {
		r.seen = r.stateOf(live, holder.Entry)
		a.Owner, a.Live = r.seen.Owner, live
		live.RestOn(append(r.earlierRules(), r.rule).Basis(live.Type, holder.LastLive))
	}
	a.FoundDeleting = holder.Entry != nil && holder.Entry.FoundDeleting

	facts := r.rule.Facts(a, holder.LastLive)
	stored := r.stored()
	facts.SkippedBy, facts.UndoneBy, facts.Requested = stored.SkippedBy, stored.UndoneBy, r.claimed.Request != nil
	holding := a.Live != nil && a.Live.Terminating() && a.Live.HasFinalizer(r.rule.Finalizer)
	facts.KeepsOwner = stored.KeepsOwner && holding
	if facts.SkippedBy != "" || facts.Requested || facts.Unknown != nil {
		return facts
	}
	if a.Live != nil && a.Live.Terminating() && !r.seen.Deleting {
		facts.Unrecorded = true
		return facts
	}
	if a.Live == nil {
		facts.Unrecorded, facts.Matches = r.learnDeletion(holder.Entry)
		if r.seen.Gone == nil {
			return facts
		}
		a.Owner, a.Fence, a.Inferred = r.seen.Owner, r.seen.Gone.Fence, r.seen.Gone.Inferred
		facts.Owner, facts.Matches = a.Owner, facts.Matches && !r.narrowedSince(holder.Entry)
		facts.FormerCluster, facts.Unknown = r.fromFormerCluster(ctx, holder.Entry)
	}
	if facts.Unknown == nil && !r.claimed.DryRun && (a.Live == nil || facts.Triggered) {
		facts.Predecessors, facts.Unknown = r.predecessors(ctx, holder)
	}
	if facts.Unknown == nil && holder.Entry != nil {
		var before earlier
		before, facts.Unknown = r.underOtherNames(ctx, holder.Entry)
		facts.SkippedBefore, facts.Owner.Orphaning = before.skippedTask, facts.Owner.Orphaning || before.orphaning
	}
	return facts
}

// stateOf returns what is known of a live owner. Only the watcher can tell how it was deleted,
// since the orphan finalizer is soon gone, so a deletion counts once the watcher has recorded it.
func (r *run) stateOf(live *hub.Object, entry *inventory.Entry) task.OwnerState {
	state := task.OwnerState{Owner: r.rule.Describe(live)}
	if !live.Terminating() {
		return state
	}
	recorded := entry != nil && !entry.Object.DeletingAt.IsZero()
	needless := r.rule.Action.RunsWhenKept || !r.rule.Trigger.Delete || r.claimed.Request != nil
	state.Deleting = recorded || r.claimed.Deleting || needless
	state.Owner.Orphaning = state.Owner.Orphaning || recorded && entry.Object.Orphaning ||
		r.seen.Owner.Orphaning && r.seen.Owner.DeletingAt.Equal(state.Owner.DeletingAt)
	state.Owner.Foreground = state.Owner.Foreground || r.seen.Owner.Foreground || recorded && entry.Object.Foreground
	if recorded { // The fields stay as they were when the deletion began.
		state.Owner.Fields = expr.MergeFields(r.rule.Watch.Fields.Among(entry.Object.Fields), state.Owner.Fields)
	}
	return state
}

func (r *run) resource() hub.Resource {
	resource, _ := r.rule.Watched(r.seen.Owner.Resource)
	return resource
}

// readHolder returns what has the owner's name now.
func (r *run) readHolder(ctx context.Context) (inventory.Holder, error) {
	owner := r.seen.Owner
	holder, err := r.inventory.HolderOf(ctx, r.hub, r.resource(), owner.Ref)
	// On a cluster, a read from a trailing replica may show the owner's predecessor. No
	// watcher need have seen the owner of a task that a scan has opened.
	entry := holder.Entry
	if holder.Live == nil && entry != nil && entry.Object.UID != owner.UID && !r.fromScan() &&
		!slices.Contains(entry.Earlier, owner.UID) && !entry.Object.CreatedAt.After(owner.CreatedAt) {
		return holder, fmt.Errorf("the inventory still shows an earlier %s", owner.Ref)
	}
	return holder, err
}

func (r *run) fromScan() bool {
	return r.claimed.Gate != nil && r.claimed.Gate.Reason == policy.Orphaned
}

// narrowedSince reports whether the rule, as it is now, would not have selected a gone owner.
func (r *run) narrowedSince(entry *inventory.Entry) bool {
	if entry == nil || entry.Gone == nil || r.fromScan() {
		return false
	}
	if matched, settled := r.rule.Matched(entry.LastLive); settled {
		return !matched
	}
	return !r.rule.SelectsGone(entry.LastLive, entry.Object.Labels)
}

// learnDeletion finds the fence of an owner that is gone. Only the watcher knows it,
// along with the owner's last state and the rules that this matched.
func (r *run) learnDeletion(entry *inventory.Entry) (unrecorded, matched bool) {
	switch owner := r.seen.Owner; {
	case r.seen.Gone != nil:
	case entry == nil:
		// The inventory has forgotten it. The owner still existed at this fence.
		r.seen.Gone = &inventory.Gone{Fence: owner.CreatedAt, Inferred: true}
		if !owner.DeletingAt.IsZero() && owner.DeletingAt.Before(r.claimed.CreatedAt) {
			r.seen.Gone.Fence = owner.DeletingAt
		}
	case entry.Gone == nil:
		return true, false
	case !slices.Contains(entry.Rules, r.rule.Name):
		return false, false
	default:
		r.seen = task.OwnerState{Owner: entry.Object, Gone: entry.Gone, Deleting: true}
	}
	return false, true
}

// fromFormerCluster reports whether a gone owner dates from before a rebind. The
// inventory was dropped then, but the log still has that cluster's events.
func (r *run) fromFormerCluster(ctx context.Context, entry *inventory.Entry) (bool, error) {
	if entry != nil {
		return false, nil
	}
	rebound, err := r.inventory.ReboundAt(ctx, r.hub.Name)
	return r.seen.Gone.Fence.Before(rebound.Truncate(time.Second)), err
}

// earlierRules returns those of the rules in "after" that have tasks for such an owner.
func (r *run) earlierRules() (earlier rule.Set) {
	for _, name := range r.rule.After {
		if first := r.state.Rules.On(r.hub.Name).WithTasks().Watching(r.seen.Owner.Resource).Get(name); first != nil {
			earlier = append(earlier, first)
		}
	}
	return earlier
}

// predecessors returns how the rules in "after" stand with the owner.
func (r *run) predecessors(ctx context.Context, holder inventory.Holder) (found []policy.Predecessor, _ error) {
	for _, first := range r.earlierRules() {
		name := first.Name
		onDeletion := r.seen.Deleting && first.TriggeredBy(true, nil)
		p := policy.Predecessor{
			Rule: name, TaskID: task.ID(r.hub.Name, first.Ref(), r.seen.Owner.UID), WasSkipped: r.claimed.AfterSkip,
			Due:         onDeletion && holder.Entry != nil && slices.Contains(holder.Entry.Rules, name),
			SameTrigger: onDeletion && r.rule.TriggeredBy(true, nil),
		}
		if live := holder.Live; live != nil {
			matches, err := first.MatchesSince(holder.LastLive, live)
			if err != nil {
				return nil, err
			}
			p.Due = matches && first.Triggered(live)
			p.SameTrigger = p.SameTrigger || first.InMaintenance(live) && r.rule.InMaintenance(live)
		}
		row, err := r.tasks.Read(ctx, r.hub.Name, p.TaskID)
		if err != nil {
			return nil, err
		}
		if other := row.Value; other != nil {
			p.HasTask, p.Unfinished = true, other.Unfinished()
			// A wait that has no clock running is one that is meant to last.
			p.Delayed = other.State == apiv1.Waiting && other.WaitingSince.IsZero() &&
				(other.Reason == policy.Delayed || other.Reason == policy.After)
			p.MissedDeletion = onDeletion && !other.Deleting
			// A task that never heard of this deletion ended for something else.
			if other.State == apiv1.Skipped && !p.MissedDeletion {
				p.SkippedAs, p.SkippedBy = other.Reason, other.SkippedBy
			}
		}
		found = append(found, p)
	}
	return found, nil
}

// confirmOwner checks, after the dependents were listed and just before they are
// changed, that the attempt's view of the owner still holds.
func (r *run) confirmOwner(ctx context.Context) error {
	if r.current.Live != nil {
		_, err := r.current.Reconfirm(ctx)
		return err
	}
	holder, err := r.readHolder(ctx)
	if err == nil && (holder.Live != nil || holder.Supersedes(r.seen.Owner.UID)) {
		return action.ErrOwnerChanged
	}
	return err
}

// approval returns what a person has allowed under the rule as it is now.
func (r *run) approval() policy.Approval { return r.claimed.Approval.Under(r.rule.WorkDigest) }
