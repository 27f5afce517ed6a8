// Package task stores tasks: one rule's work for one owner on one hub. The
// package runner beneath it runs them.
package task

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// State is where a task stands.
type State string

// The states.
const (
	Pending  State = "pending"
	Waiting  State = "waiting"
	Retrying State = "retrying"
	Held     State = "held"
	Done     State = "done"
	Skipped  State = "skipped"
	Dead     State = "dead"
)

// States lists every state.
var States = []State{Pending, Waiting, Retrying, Held, Done, Skipped, Dead}

// Ended reports whether the state is done or skipped.
func (s State) Ended() bool { return s == Done || s == Skipped }

// Bounds on the lists in a task. The counts beside them are exact.
const (
	MaxBlockers = 20
	MaxPlan     = 200
)

// Task is what users see of a task.
type Task struct {
	ID     string        `json:"id"`
	Hub    string        `json:"hub"`
	Rule   string        `json:"rule"`
	Worker string        `json:"worker"`
	DryRun bool          `json:"dryRun,omitempty"`
	Owner  events.Object `json:"owner"`
	// Gone is set once the owner is.
	Gone *inventory.Gone `json:"gone,omitempty"`
	Status
	// Request is set if the task is a maintenance request. Origin is set on that
	// task, and on those that the request started.
	Request *Request       `json:"request,omitempty"`
	Origin  *action.Origin `json:"origin,omitempty"`
	// SkippedBy names the token that had the task skipped.
	SkippedBy string `json:"skippedBy,omitempty"`
	// ApprovedBy names the token that approved it. No budget applies from then on.
	ApprovedBy string    `json:"approvedBy,omitempty"`
	CreatedAt  time.Time `json:"createdAt"`
}

// Status is the result of the latest attempt.
type Status struct {
	State   State  `json:"state"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Attempts leaves out those that ended in a wait or a hold.
	Attempts     int              `json:"attempts"`
	Stuck        bool             `json:"stuck"`
	Blockers     []events.Blocker `json:"blockers"`
	BlockerCount int              `json:"blockerCount"`
	// Kept lists what was left alone on purpose.
	Kept      []events.Blocker `json:"kept,omitempty"`
	KeptCount int              `json:"keptCount,omitempty"`
	// Plan lists what a dry run, or a task that a brake holds, would change.
	Plan      []events.Receipt `json:"plan,omitempty"`
	PlanCount int              `json:"planCount,omitempty"`
	// Changes counts the task's receipts.
	Changes      int       `json:"changes"`
	LastError    string    `json:"lastError,omitempty"`
	UpdatedAt    time.Time `json:"updatedAt"`
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	NextAttempt  time.Time `json:"nextAttempt,omitzero"`
}

// Record is a task as it is stored.
type Record struct {
	Task

	// Deleting and LastChange keep a repeated event from reopening the task.
	Deleting   bool   `json:"deleting,omitempty"`
	LastChange string `json:"lastChange,omitempty"`
	// Reopened counts the reasons to look again, and Handled those that a finished
	// attempt had seen. So one that arrives during an attempt is not lost.
	Reopened int `json:"reopened,omitempty"`
	Handled  int `json:"handled,omitempty"`

	// Charged is set once the task has been charged to its rule's budget.
	Charged bool `json:"charged,omitempty"`
	// Gate is a hold that lasts until the task is approved.
	Gate *Gate `json:"gate,omitempty"`
	// ApprovedHold says that the approval was for a hold of the action's own.
	ApprovedHold bool `json:"approvedHold,omitempty"`
	// ApprovedProtected says that it was for a gone owner's protect label.
	ApprovedProtected bool `json:"approvedProtected,omitempty"`
	// Approving a fenced task moves its fence up to the newest object that held it.
	NewestFenced  time.Time `json:"newestFenced,omitzero"`
	ApprovedFence time.Time `json:"approvedFence,omitzero"`
	Release       *Release  `json:"release,omitempty"`

	Lease *Lease `json:"lease,omitempty"`
	// Failures and Crashes count in a row.
	Failures int `json:"failures,omitempty"`
	Crashes  int `json:"crashes,omitempty"`
	// Took is how long the latest attempt ran.
	Took      time.Duration     `json:"took,omitempty"`
	Interests []action.Interest `json:"interests,omitempty"`
	Saved     json.RawMessage   `json:"saved,omitempty"`

	// Intended holds the receipts of batch number Batches until they are in the log.
	Intended []events.Receipt `json:"intended,omitempty"`
	Batches  int              `json:"batches,omitempty"`
	// Announced is the status that the log last heard of, and Announcements their count.
	Announced     string `json:"announced,omitempty"`
	Announcements int    `json:"announcements,omitempty"`
}

// Gate is why a task needs approval.
type Gate struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Release is a person's request to force a finalizer off a task's blockers.
type Release struct {
	Finalizer string `json:"finalizer"`
	// Shown holds the UIDs of the blockers that were shown, and More says that they
	// were only the first of their wave.
	Shown []string `json:"shown"`
	More  bool     `json:"more,omitempty"`
}

// Lease says which process is running the task.
type Lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// ID returns the ID of a rule's task for an owner.
func ID(hub string, rule events.Rule, uid string) string {
	return idOf(fmt.Appendf(nil, "%s/%s/%s/%t", hub, rule.Name, uid, rule.DryRun))
}

func idOf(identity []byte) string {
	hash := sha256.Sum256(identity)
	return strings.ToLower(base32.StdEncoding.EncodeToString(hash[:]))[:14]
}

// Key returns the key that a task is stored under.
func Key(hub, id string) string { return events.JoinTokens(hub, id) }

// Due reports whether the task needs an attempt, now or later.
func (r *Record) Due() bool {
	return r.Reopened > r.Handled || !r.State.Ended() && r.State != Dead
}

// RunsUnder reports whether a rule, which may be nil, is still the task's.
func (t *Task) RunsUnder(rule *config.Rule) bool {
	if rule == nil || rule.Action.Worker != t.Worker || !rule.AppliesTo(t.Hub) {
		return false
	}
	_, watched := rule.Watched(t.Owner.Resource)
	return watched
}

// Event returns an event about the task. The fact tells it from the task's others.
func (t *Task) Event(kind events.Type, fact ...string) events.Event {
	data := events.Data{
		Hub: t.Hub, Object: &events.Object{Ref: t.Owner.Ref},
		Task: &events.Task{
			ID: t.ID, Rule: t.Rule, DryRun: t.DryRun, State: string(t.State), Reason: t.Reason, Message: t.Message,
			Attempts: t.Attempts, Stuck: t.Stuck, Blockers: t.Blockers,
		},
	}
	t.Origin.Stamp(&data)
	if t.Request != nil {
		data.Maintenance = &t.Request.Maintenance
	}
	return events.New(kind, data, append([]string{t.ID, t.CreatedAt.Format(time.RFC3339Nano)}, fact...)...)
}
