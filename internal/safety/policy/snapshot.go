package policy

// The reasons of the holds that concern undoing.
const (
	NoSnapshot = "NoSnapshot"
	Undone     = "Undone"
)

// snapshotTries is how many attempts in a row fail for want of a copy before the task is held.
const snapshotTries = 3

// SnapshotFacts is what is known about the copies for a task's next changes.
type SnapshotFacts struct {
	// Failure is why they could not be read or stored.
	Failure error
	// Failures counts the task's failed attempts in a row, and Held says that it is held for this already.
	Failures int
	Held     bool
	Approval Approval
}

// Snapshot decides whether changes that need copies may be made. A passing fault is only tried
// again. One that lasts holds the task, so that a person can waive the copies.
func Snapshot(f SnapshotFacts) Decision {
	switch {
	case f.Failure == nil, f.Approval.NoSnapshot:
		return allow
	case !f.Held && f.Failures < snapshotTries:
		return Decision{Verdict: Fail, Err: f.Failure}
	}
	return decide(Hold, NoSnapshot, f.Failure.Error()+"; this is tried again, and an approval goes on without copies")
}

// stoppedToUndo decides on a task that "sexton undo" has stopped. Letting its owner go would
// have Kubernetes and other controllers delete still more, so that takes a further word.
func stoppedToUndo(f OwnerFacts) Decision {
	if f.KeepsOwner {
		return decide(Hold, Undone, "stopped by "+f.UndoneBy+` to undo it; "sexton skip" lets the owner go, `+
			`and "sexton retry" goes on with the cleanup`)
	}
	return decide(Skip, SkippedByOperator, "stopped by "+f.UndoneBy+" to undo it")
}
