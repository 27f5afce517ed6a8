package apiv1

import "time"

// Extent is how much of a task's work an undo brings back.
type Extent string

// The extents.
const (
	UndoFull    Extent = "full"
	UndoPartial Extent = "partial"
	UndoNone    Extent = "none"
)

// Undo says whether a task's work, done and planned, can be undone.
type Undo struct {
	Extent Extent `json:"extent"`
	// Until is when its oldest copy expires. A full store drops copies sooner.
	Until time.Time `json:"until,omitzero"`
	// Expired says that some or all of its copies have been dropped.
	Expired bool `json:"expired,omitempty"`
	// Message says all of this for people, as the end of a sentence about the task.
	Message string `json:"message"`
	// Steps are what a person must do to take back its changes outside Kubernetes.
	Steps []string `json:"steps,omitempty"`
}

// ConcernsUndo reports whether a task has changed something, or may yet.
func (t *Task) ConcernsUndo() bool {
	return !t.DryRun && t.Request == nil && (t.Changes > 0 || !t.CopiedAt.IsZero() || !t.State.Ended())
}

// UndoRequest is the body of POST /v1/tasks/{id}/undo.
type UndoRequest struct {
	Reason string `json:"reason,omitempty"`
}

// SnapshotItem is one line of GET /v1/snapshots. One field is set, and a task is
// followed by the parts of its snapshots, oldest first.
type SnapshotItem struct {
	Task *UndoTask     `json:"task,omitempty"`
	Part *SnapshotPart `json:"part,omitempty"`
}

// UndoTask is a task, with what it takes to restore its copies safely.
type UndoTask struct {
	Task
	// Clusters holds, by hub, the UID of the kube-system namespace that the copies belong with.
	Clusters map[string]string `json:"clusters"`
	// Triggers are the maintenance states that start a rule on one of those hubs.
	Triggers []Trigger `json:"triggers,omitempty"`
	// Unfinished names the owner's other tasks that have not ended, and were not asked for.
	Unfinished []string `json:"unfinished,omitempty"`
}

// Trigger says which maintenance states of a type start a rule's work.
type Trigger struct {
	Hub      string `json:"hub"`
	Rule     string `json:"rule"`
	Resource string `json:"resource"`
	// Source says where the state is kept, such as "field:spec.maintenance".
	Source string `json:"source"`
	// States may hold "*" for every state.
	States []string `json:"states"`
}

// SnapshotPart is a piece of a snapshot, encrypted with age.
type SnapshotPart struct {
	// Snapshot is the snapshot's ID. This is its part Index of Parts, counted from zero.
	Snapshot string `json:"snapshot"`
	Index    int    `json:"index"`
	Parts    int    `json:"parts"`
	// Checksum is the CRC-32 of Data, in hex.
	Checksum string `json:"checksum"`
	Data     []byte `json:"data"`
}
