package policy

import (
	"cmp"
	"slices"

	"github.com/sexton-hq/sexton/events"
)

// moveMarker is the annotation that clusterctl puts on what it deletes after a move.
// It counts by its presence, whatever the value.
const moveMarker = "clusterctl.cluster.x-k8s.io/delete-for-move"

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
	// Unrecorded says that the owner is gone, and no watcher has yet said when.
	Unrecorded bool
	// FormerCluster says that the owner went before its hub was rebound.
	FormerCluster bool
	// Predecessors are the rules in "after", if the owner calls for this rule's work.
	Predecessors []Predecessor
	// Unknown is why Matches, FormerCluster or Predecessors could not be established.
	Unknown error

	// DryRunEnded says that the task is a dry run's, and the rule is none any more.
	DryRunEnded bool
	// Requested says that a request opened the task, and no trigger.
	Requested bool
	// SkippedBy names whoever skipped the task.
	SkippedBy string
	Approval  Approval

	// Refused is why the rule does not fit the owner's type.
	Refused error
	// Withdraws says that the action has something to undo when its trigger ends.
	Withdraws bool
	// SparesMoved says that the action leaves an owner alone that clusterctl moved.
	SparesMoved bool
}

// Owner decides whether a rule's work for an owner may run. The first case that
// applies wins, so a person can skip a task whose other facts cannot be established.
func Owner(f OwnerFacts) Decision {
	due := f.Matches && f.Triggered
	order := after(f.Predecessors, f.Approval)
	_, moved := f.Owner.Annotations[moveMarker]
	switch {
	case f.DryRunEnded:
		return decide(Skip, "DryRunEnded", "the rule is no longer a dry run")
	case f.Unread != nil:
		return Decision{Verdict: Fail, Err: f.Unread}
	case f.Superseded:
		return decide(Skip, Superseded, "the name has passed to a newer "+f.Owner.Kind)
	case f.SkippedBy != "":
		return decide(Skip, SkippedByOperator, "skipped by "+f.SkippedBy+", with the work undone")
	case f.Requested:
		return allow // Request decides whether it may write.
	case f.Unknown != nil:
		return Decision{Verdict: Fail, Err: f.Unknown}
	case f.Unrecorded:
		return decide(Wait, AwaitingWatcher, "the owner is gone; waiting for the watcher to record when")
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
	case isProtected(f.Owner.Labels) && (f.Live || !f.Approval.Protected):
		return protectedOwner
	case !due:
		return Decision{Verdict: Withdraw}
	case f.Refused != nil:
		return decide(Wait, RuleRefused, "the rule does not fit this hub: "+f.Refused.Error())
	case moved && f.SparesMoved:
		return decide(Skip, "Moved", "clusterctl move deleted the Cluster here, and the cluster itself lives on")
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
	Delete bool `yaml:"delete"`
	// Maintenance lists states; "*" is every state.
	Maintenance []string `yaml:"maintenance"`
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

// MissedDeletion decides on changes that cannot be taken back, after a deletion that
// was inferred: the owner's last changes were not seen, and may forbid the work.
func MissedDeletion(kind string, inferred bool, approval Approval) Decision {
	if !inferred || approval.Hold {
		return allow
	}
	return decide(Hold, "Inferred",
		"the "+kind+"'s deletion was not seen, so it may have been moved or protected at the last moment")
}

// HostFacts is what is known about an owner that stands for a host outside Kubernetes.
type HostFacts struct {
	Live bool
	// Terminated says that the live owner asks for its host to be removed.
	Terminated bool
	// UnderWay says that the host's ids were saved while the owner existed and asked for that.
	UnderWay bool
}

// Host decides whether an owner's host may be taken out of service for good.
func Host(f HostFacts) Decision {
	switch {
	case !f.Live && !f.UnderWay:
		return decide(Skip, "OwnerGone", "the owner went with no decommission under way, so its host is left alone")
	case f.Live && !f.Terminated:
		return decide(Withdraw, "NotInTermination",
			"the owner was deleted while not in termination, so its host is left alone")
	}
	return allow
}
