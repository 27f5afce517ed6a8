package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
)

// MoveMarker is the annotation that clusterctl puts on what it deletes after a move.
// It counts by its presence, whatever the value.
const MoveMarker = "clusterctl.cluster.x-k8s.io/delete-for-move"

// OwnerFacts is what is known about one rule's work for one owner.
type OwnerFacts struct {
	// Owner is the owner as just read if it is Live, and otherwise as last known.
	Owner events.Object
	Live  bool
	// Unread is why the owner could not be read.
	Unread error
	// Superseded says that a newer object has, or has had, the owner's name.
	Superseded bool
	// Matches says that the rule selects the owner, or did when it was deleted.
	// Triggered says that the owner's state calls for the rule's work.
	Matches, Triggered bool
	// ForeignFinalizer is the rule's finalizer, if the owner carries it and it is not Sexton's own.
	ForeignFinalizer string
	// Unrecorded says that no watcher has yet said when the owner went, or how its deletion began.
	Unrecorded bool
	// FormerCluster says that the owner went before its hub was rebound.
	FormerCluster bool
	// Predecessors are the rules in "after", if the owner calls for this rule's work.
	Predecessors []Predecessor
	// Unknown is why Matches, FormerCluster or Predecessors could not be established.
	Unknown error

	// DryRunEnded says that the task is a dry run's, and the rule is none any more.
	DryRunEnded bool
	// AfterRule says that the task's CleanupRule is terminating, and owes this owner nothing; see OwesWork.
	AfterRule bool
	// Requested says that a request opened the task, and no trigger.
	Requested bool
	// SkippedBy names whoever skipped the task.
	SkippedBy string
	// UndoneBy is set as well if an undo did. KeepsOwner says that the rule's finalizer holds
	// the terminating owner, and nobody has asked to let that go.
	UndoneBy   string
	KeepsOwner bool
	// SkippedBefore is a task for this deletion that a person skipped under another name of the rule or the hub.
	SkippedBefore string
	Approval      Approval
	// Refused is why the rule does not fit the owner's type.
	Refused error
	// Withdraws says that the action has something to undo when its trigger ends.
	Withdraws bool
	// RunsWhenKept says that the action also runs for an owner whose dependents are meant to stay.
	RunsWhenKept bool
	// PausesByObject says that Dependent deals with a Cluster API pause for this action.
	PausesByObject bool
	// Expires says that the action deletes the owner itself, so Dependent deals with its protect label.
	Expires bool
	// DelayedUntil is set while the rule's delay lasts.
	DelayedUntil time.Time
}

// Owner decides whether a rule's work for an owner may run. The first case that
// applies wins, so a person can skip a task whose other facts cannot be established.
func Owner(f OwnerFacts) Decision {
	due := f.Matches && f.Triggered
	order := after(f.Predecessors, f.Approval)
	kept := KeptOnPurpose(f.Owner)
	switch {
	case f.DryRunEnded:
		return decide(Skip, "DryRunEnded", "the rule is no longer a dry run")
	case f.Unread != nil:
		return Decision{Verdict: Fail, Err: f.Unread}
	case f.Superseded:
		return decide(Skip, Superseded, "the name has passed to a newer "+f.Owner.Kind)
	case f.UndoneBy != "":
		return stoppedToUndo(f)
	case f.SkippedBy != "":
		return decide(Skip, SkippedByOperator, "skipped by "+f.SkippedBy+", with the work undone")
	case f.Requested:
		return allow // Request decides whether it may write.
	case f.Unknown != nil:
		return Decision{Verdict: Fail, Err: f.Unknown}
	case f.Unrecorded:
		return decide(Wait, AwaitingWatcher, "waiting for the watcher to record the owner's deletion")
	case f.AfterRule:
		return decide(Skip, RuleDeleted, "the rule had been deleted when this work was called for")
	case !f.Live && !f.Matches:
		return decide(Skip, NotMatched, "the owner no longer matched the rule when it was deleted")
	case f.FormerCluster:
		return decide(Skip, "HubRebound", "the owner was on the cluster that this hub stood for before")
	case order.Verdict == Wait, due && !order.Allows():
		return order
	case !f.Matches && !f.Owner.DeletingAt.IsZero() && f.ForeignFinalizer != "":
		return decide(Skip, NotMatched, "the owner does not match the rule; its finalizer "+f.ForeignFinalizer+
			" stays, because Sexton did not add it")
	case !f.Matches && !f.Owner.DeletingAt.IsZero():
		return decide(Skip, NotMatched, "the owner no longer matches the rule")
	case !due && !f.Withdraws:
		return decide(Skip, NotTriggered, "the owner's present state does not call for this work")
	case isProtected(f.Owner.Labels) && (f.Live || !f.Approval.Protected) && !f.Expires:
		return protectedOwner
	case !due:
		return Decision{Verdict: Withdraw}
	case !kept.Allows() && !f.RunsWhenKept:
		return kept
	case f.SkippedBefore != "" && !f.Approval.After:
		return decide(Hold, SkippedBefore, "task "+f.SkippedBefore+" for this owner was skipped, under what "+
			"may be another name of this rule or hub; approve this task to run it all the same, or skip it too")
	case f.Refused != nil:
		return decide(Wait, RuleRefused, "the rule does not fit this hub: "+f.Refused.Error())
	case !f.DelayedUntil.IsZero():
		return delayed(f.DelayedUntil)
	case !f.RunsWhenKept && !f.PausesByObject && (!f.Live || !f.Owner.DeletingAt.IsZero()):
		return OwnerPause(f.Owner, !f.Live, f.Approval)
	}
	return allow
}

// DeletedRuleFacts is what is known about a task whose CleanupRule is terminating.
type DeletedRuleFacts struct {
	RuleDeletedAt, TaskCreatedAt time.Time
	// OwnerDeletedAt is zero for an owner whose deletion has not begun.
	OwnerDeletedAt time.Time
	// Guarded says that the owner still has the rule's finalizer, or that the task is under way.
	// Followed says that another rule waits for this one.
	Guarded, Followed bool
}

// OwesWork reports whether a deleted rule's task is a person's to decide. Kubernetes' times are whole seconds.
func OwesWork(f DeletedRuleFacts) bool {
	before := func(at time.Time) bool { return !at.IsZero() && at.Before(f.RuleDeletedAt.Add(time.Second)) }
	return f.Guarded || f.Followed || before(f.TaskCreatedAt) || before(f.OwnerDeletedAt)
}

// KeptOnPurpose skips the work for a deletion that was meant to take nothing along.
func KeptOnPurpose(owner events.Object) Decision {
	_, moved := owner.Annotations[MoveMarker]
	switch {
	case owner.Orphaning:
		return decide(Skip, CascadeOrphan, "the owner was deleted with --cascade=orphan, so its dependents stay")
	case moved:
		return decide(Skip, Moved, "clusterctl move deleted the "+owner.Kind+" here, and it lives on elsewhere")
	}
	return allow
}

var protectedOwner = decide(Hold, Protected, "the owner has the label "+ProtectLabel)

// IsSuperseded reports whether an owner has lost its name, and with it the right to
// act. liveUID has the name now, and latestUID is the last that is known to have had
// it. Either may be empty.
func IsSuperseded(uid, liveUID, latestUID string) bool {
	return cmp.Or(liveUID, latestUID, uid) != uid
}

// LastLive is what an owner was when its deletion began. It settles whether a rule with a
// finalizer matches: the finalizer proves nothing, and what is stripped off a terminating
// owner must not end its cleanup. It is stored in the inventory.
type LastLive struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Where holds the result of each rule's "where", by its text.
	Where map[string]bool `json:"where,omitempty"`
}

// Trigger says what starts a task.
type Trigger struct {
	Delete      bool     `yaml:"delete" doc:"A deletion starts a task. Default: true."`
	Maintenance []string `yaml:"maintenance" doc:"The states that start a task; * is any."`
}

// Fires reports whether an owner calls for work, given whether it is being deleted or
// gone, and its maintenance state.
func (t Trigger) Fires(deleting bool, state string) bool {
	listed := slices.Contains(t.Maintenance, state) || slices.Contains(t.Maintenance, "*")
	return deleting && t.Delete || state != "" && listed
}

// SkipIsSpent reports whether a person's skip has outlived what it was for. It must
// not swallow a later deletion or maintenance.
func SkipIsSpent(f OwnerFacts) bool {
	return f.SkippedBy != "" && !f.Requested && f.Live && f.Owner.DeletingAt.IsZero() && !f.Triggered
}

// What a rule's onMissedDelete may say.
const (
	RunMissed  = "run"
	HoldMissed = "hold"
)

// MissedFacts is what is known about how well a deletion was seen.
type MissedFacts struct {
	Kind string
	// Inferred says that the owner was found gone, and FoundDeleting that it was found terminating.
	Inferred, FoundDeleting bool
	// Setting is the rule's onMissedDelete. Without one, the action says whether it holds an inferred deletion.
	Setting        string
	HoldsByDefault bool
	// Unkept is a label or an annotation of the gone owner that the rule reads, and that may have been trimmed away.
	Unkept   string
	Approval Approval
}

// MissedDeletion decides on changes that cannot be taken back, after a deletion that was not
// seen: the owner's last changes, or the way it was deleted, may forbid the work.
func MissedDeletion(f MissedFacts) Decision {
	asked := f.Setting == HoldMissed && (f.Inferred || f.FoundDeleting)
	byDefault := f.Setting == "" && f.HoldsByDefault && f.Inferred
	if f.Unkept != "" && !f.Approval.Hold {
		return decide(Hold, "Trimmed", "the "+f.Kind+" had too many labels or annotations to keep, and the rule reads "+f.Unkept)
	}
	if !asked && !byDefault || f.Approval.Hold {
		return allow
	}
	return decide(Hold, "Inferred",
		"the "+f.Kind+"'s deletion was not seen, so it may have been moved, orphaned or protected at the last moment")
}
