package apiv1

import (
	"time"

	"github.com/sexton-hq/sexton/events"
)

// Verb names a command that a person gives a task. Each of the first five is the last part of a route.
type Verb string

// The verbs.
const (
	VerbApprove Verb = "approve"
	VerbRunNow  Verb = "run-now"
	VerbRelease Verb = "release"
	VerbRetry   Verb = "retry"
	VerbSkip    Verb = "skip"
	VerbUndo    Verb = "undo"
	VerbScan    Verb = "scan"
	VerbReplay  Verb = "replay"
)

// Command records who steered a task, and why.
type Command struct {
	Verb Verb `json:"verb"`
	// Finalizer is the one that a release named.
	Finalizer string    `json:"finalizer,omitempty"`
	By        string    `json:"by"`
	Reason    string    `json:"reason,omitempty"`
	At        time.Time `json:"at"`
}

// Steering is the body of POST /v1/tasks/{id}/retry and /run-now. It may be left out.
type Steering struct {
	// Reason says why, for the record.
	Reason string `json:"reason,omitempty"`
	// Expect, if given, must still be that of the task's Action.
	Expect string `json:"expect,omitempty"`
}

// Skip is the body of POST /v1/tasks/{id}/skip. It may be left out.
type Skip struct {
	Steering
	// Leaves, if given, is the count of the Remains that were shown. The skip is refused if there are more now.
	Leaves *int `json:"leaves,omitempty"`
}

// Remains is what a skip leaves behind, and the answer of GET /v1/tasks/{id}/remains.
type Remains struct {
	// Items are the first of Count objects, in the order in which the task would have dealt with them.
	Items []events.Blocker `json:"items"`
	Count int              `json:"count"`
	// Incomplete, if set, says why there may be more.
	Incomplete string `json:"incomplete,omitempty"`
}

// Holder is a finalizer on a task's terminating blockers.
type Holder struct {
	Finalizer string `json:"finalizer"`
	// Objects are the first of the Count blockers that carry it.
	Objects []events.Blocker `json:"objects"`
	Count   int              `json:"count"`
}

// Approvals is the answer of GET /v1/approvals.
type Approvals struct {
	// Tasks holds the IDs of the oldest of the Count tasks that one approval may cover together.
	Tasks []string `json:"tasks"`
	Count int      `json:"count"`
	// Held counts all held tasks that pass the filter.
	Held int `json:"held"`
}
