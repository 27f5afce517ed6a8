package apiv1

import (
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/text"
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
	// Shown holds the UIDs of their Items. The skip is then also refused if other objects have taken their place.
	Shown []string `json:"shown,omitempty"`
}

// Covers returns why a skip that leaves these remains would leave what its sender was not shown, or nil.
// A list that has shrunk refuses nothing, or a task that is busy deleting could not be stopped.
func (s Skip) Covers(now *Remains) error {
	if s.Leaves == nil || now.Incomplete != "" {
		return nil
	}
	if now.Count > *s.Leaves {
		return fmt.Errorf("%w: the skip would leave %s, and not the %d that were shown; look again",
			ErrWrongState, text.Count(now.Count, "object"), *s.Leaves)
	}
	var others []string
	for _, item := range now.Items {
		if item.UID != "" && !slices.Contains(s.Shown, item.UID) {
			others = append(others, item.String())
		}
	}
	// Those that were only counted may have moved up into the list.
	if unlisted := max(*s.Leaves-len(s.Shown), 0); len(others) > unlisted {
		return fmt.Errorf("%w: the skip would leave what was not shown: %s; look again", ErrWrongState, text.List(others, 3))
	}
	return nil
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
