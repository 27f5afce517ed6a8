package apiv1

import (
	"time"

	"github.com/sexton-hq/sexton/events"
)

// Verdict is what a replay makes of an event.
type Verdict string

// The verdicts.
const (
	// ReplayOpens says that a task is opened, or in a preview would be.
	ReplayOpens   Verdict = "opens"
	ReplayNothing Verdict = "nothing"
	ReplayFailed  Verdict = "failed"
)

// ReplayStep is one line of /v1/replay: an event as one rule takes it.
type ReplayStep struct {
	Event string      `json:"event"`
	Type  events.Type `json:"type"`
	Time  time.Time   `json:"time"`
	Hub   string      `json:"hub"`
	Owner events.Ref  `json:"owner"`
	// Rule is empty when the verdict holds for every rule.
	Rule    string  `json:"rule,omitempty"`
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	// Task is the ID of the task that is opened, and Plan the start of its changes.
	Task      string           `json:"task,omitempty"`
	Plan      []events.Receipt `json:"plan,omitempty"`
	PlanCount int              `json:"planCount,omitempty"`
	// Expect stands for the rules in force. A replay that sends it is refused once they have changed.
	Expect string `json:"expect,omitempty"`
}
