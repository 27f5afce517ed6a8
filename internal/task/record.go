// Package task stores tasks: one rule's work for one owner on one hub. A task changes
// only through Apply, in transition.go. The package runner beneath it runs them.
package task

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Bounds on the lists in a task. The counts beside them are exact.
const (
	MaxBlockers = 20
	MaxPlan     = 200
	maxMessage  = 2048
	// maxHeld bounds the objects that all of a task's Holders name together.
	maxHeld = 100
	// maxListSize bounds each of them in bytes, as a name may take kilobytes.
	maxListSize = 96 << 10
)

// Record is a task as it is stored. Fields may be added, but none may change its JSON.
type Record struct {
	ID        string    `json:"id"`
	Hub       string    `json:"hub"`
	Rule      string    `json:"rule"`
	Worker    string    `json:"worker"`
	DryRun    bool      `json:"dryRun,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	OwnerState
	apiv1.TaskStatus

	// Request is what the task was asked to do, if a request opened it and no event.
	// Its meaning is its worker's business. Origin names the request behind the work.
	Request json.RawMessage `json:"request,omitempty"`
	Origin  *apiv1.Origin   `json:"origin,omitempty"`
	// LastChange keeps a repeated event about a maintenance state from reopening the task.
	LastChange string `json:"lastChange,omitempty"`
	// Reopened counts the reasons to run again, and Handled those that a finished
	// attempt had seen. So one that arrives during an attempt is not lost.
	Reopened int `json:"reopened,omitempty"`
	Handled  int `json:"handled,omitempty"`
	// TriggeredAt is when the task heard of its latest trigger, if that was not at CreatedAt. A delay
	// counts from then, unless RunNowBy names a token that has cut it short.
	TriggeredAt time.Time `json:"triggeredAt,omitzero"`
	RunNowBy    string    `json:"runNowBy,omitempty"`
	// DoneAs is how the task's work ended, kept while it is only being checked again.
	DoneAs *Ending `json:"doneAs,omitempty"`

	// SkippedBy names the token that had the task skipped.
	SkippedBy string `json:"skippedBy,omitempty"`
	// UndoneBy is set as well if an undo did. With KeepsOwner, the rule's finalizer stays until
	// a person skips the task.
	UndoneBy   string `json:"undoneBy,omitempty"`
	KeepsOwner bool   `json:"keepsOwner,omitempty"`
	// Left is what the skip leaves behind.
	Left *apiv1.Remains `json:"left,omitempty"`
	// Commands are the latest that people have given the task.
	Commands []apiv1.Command `json:"commands,omitempty"`
	policy.Approval
	// RanUnder is the rule's WorkDigest in the attempt that made the status and the plan.
	RanUnder string       `json:"ranUnder,omitempty"`
	Gate     *policy.Gate `json:"gate,omitempty"`
	// Charged is set once the task has been charged to its rule's budget.
	Charged bool `json:"charged,omitempty"`
	// ChargedUpTo is the number of Changes that the budget for objects has covered.
	ChargedUpTo int `json:"chargedUpTo,omitempty"`
	// OtherHubs are those besides its own on which its rule has had targets.
	OtherHubs []string `json:"otherHubs,omitempty"`
	// Hang is set while the task has ended, and something else holds its terminating owner.
	Hang *Hang `json:"hang,omitempty"`
	// AfterSkip is set while the task is held because a person skipped its predecessor.
	AfterSkip bool `json:"afterSkip,omitempty"`
	// NewestFenced is when the newest object behind the fence was created.
	NewestFenced time.Time `json:"newestFenced,omitzero"`
	Force        *Force    `json:"release,omitempty"`

	Lease *Lease `json:"lease,omitempty"`
	// RestedAt is when a worker last put the task aside, because it lacks the task's rule.
	RestedAt time.Time `json:"restedAt,omitzero"`
	// Failures and Crashes count in a row.
	Failures int `json:"failures,omitempty"`
	Crashes  int `json:"crashes,omitempty"`
	// Took is how long the latest attempt ran.
	Took      time.Duration     `json:"took,omitempty"`
	Interests []action.Interest `json:"interests,omitempty"`
	Saved     json.RawMessage   `json:"saved,omitempty"`
	Snapshots snapshot.Summary  `json:"snapshots,omitzero"`
	// Lineages is how the task notices that what it deletes comes back.
	Lineages action.Lineages `json:"lineages,omitempty"`
	Outbox
}

// OwnerState is the latest that a task knows of its owner.
type OwnerState struct {
	Owner events.Object `json:"owner"`
	// Deleting is set once the owner's deletion has begun, and Gone once it has ended.
	Deleting bool            `json:"deleting,omitempty"`
	Gone     *inventory.Gone `json:"gone,omitempty"`
}

// Outbox is what a task has told the log, and what it has yet to.
type Outbox struct {
	// Intended holds the receipts of batch number Batches until they are in the log.
	Intended []events.Receipt `json:"intended,omitempty"`
	Batches  int              `json:"batches,omitempty"`
	// Announced is the status that the log last heard of, and Announcements their count.
	Announced     string `json:"announced,omitempty"`
	Announcements int    `json:"announcements,omitempty"`
}

// Ending is the reason and the message with which work was done.
type Ending struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Hang describes an owner that is still there after its task has ended.
type Hang struct {
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
	// CheckAt is when to read the owner again. Stuck is set once it has hung for the rule's stuckAfter.
	CheckAt time.Time `json:"checkAt"`
	Stuck   bool      `json:"stuck,omitempty"`
}

// Force is a person's request to force a finalizer off a task's blockers.
type Force struct {
	Finalizer string `json:"finalizer"`
	// Shown holds the UIDs of the blockers that were shown, and More says that they
	// were only the first of their wave.
	Shown []string `json:"shown"`
	More  bool     `json:"more,omitempty"`
	// By names the person, and Reason is theirs.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Lease says which process is running the task.
type Lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// ID returns the ID of a rule's task for an owner.
func ID(hub string, rule events.Rule, uid string) string {
	return IDOf(fmt.Sprintf("%s/%s/%s/%t", hub, rule.Name, uid, rule.DryRun))
}

// IDOf returns the ID of the task that a text identifies.
func IDOf(identity string) string {
	hash := sha256.Sum256([]byte(identity))
	return strings.ToLower(base32.StdEncoding.EncodeToString(hash[:]))[:14]
}

// Key returns the key that a task is stored under.
func Key(hub, id string) string { return events.JoinTokens(hub, id) }

// Due reports whether the task needs an attempt, now or later.
func (r *Record) Due() bool {
	return r.Reopened > r.Handled || !r.State.Ended() && r.State != apiv1.Dead
}

// Unfinished reports whether the task has yet to end, or will run again. A dead task is unfinished.
func (r *Record) Unfinished() bool { return r.Due() || !r.State.Ended() }

// DelayEnd returns when a delay of this length ends for the task, or the zero time if none applies.
func (r *Record) DelayEnd(delay time.Duration) time.Time {
	if delay == 0 || r.RunNowBy != "" {
		return time.Time{}
	}
	// People are shown whole seconds, and the wait is never the shorter for it.
	return cmp.Or(r.TriggeredAt, r.CreatedAt).Add(delay + time.Second - 1).Truncate(time.Second)
}

// Revivable returns why neither a scan nor a replay may start the task again, or
// nil. A task that does not exist is revivable.
func (r *Record) Revivable() error {
	switch {
	case r == nil:
	case r.SkippedBy != "":
		return r.refuse("was skipped by %s", r.SkippedBy)
	case !r.State.Ended():
		return r.refuse("is %s", r.State)
	case r.Due() || r.Lease != nil:
		return r.refuse("is about to run again")
	case r.DryRun:
		return r.refuse("has recorded its plan")
	}
	return nil
}

func (r *Record) refuse(format string, args ...any) error {
	return fmt.Errorf("%w: task %s %s", apiv1.ErrWrongState, r.ID, fmt.Sprintf(format, args...))
}

// status lists a task as stuck whose owner hangs, though its own work has ended.
func (r *Record) status() apiv1.TaskStatus {
	status := r.TaskStatus
	if r.Hang != nil && r.Hang.Stuck && r.State.Ended() {
		status.Stuck, status.WaitingSince = true, r.Hang.Since
		status.Message = strings.TrimSuffix(status.Message, "; "+r.Hang.Cause) + "; " + r.Hang.Cause
	}
	return status
}

// View returns what users see of the task.
func (r *Record) View() *apiv1.Task {
	view := &apiv1.Task{
		ID: r.ID, Hub: r.Hub, Rule: r.Rule, Worker: r.Worker, DryRun: r.DryRun, CreatedAt: r.CreatedAt,
		Owner: r.Owner, Gone: (*apiv1.Gone)(r.Gone), TaskStatus: r.status(), OtherHubs: r.OtherHubs,
		Origin: r.Origin, SkippedBy: r.SkippedBy, ApprovedBy: r.Approval.By, RuleDigest: r.RanUnder,
		UndoneBy: r.UndoneBy, CopiedAt: r.Snapshots.LastAt, Commands: r.Commands,
	}
	if r.Request != nil && json.Unmarshal(r.Request, &view.Request) != nil {
		view.Request = nil // Its worker says that it is unreadable.
	}
	return view
}

// Event returns an event about the task. The fact tells it from the task's others.
func (r *Record) Event(kind events.Type, fact ...string) events.Event {
	status := r.status()
	data := events.Data{
		Hub: r.Hub, Object: &events.Object{Ref: r.Owner.Ref},
		Task: &events.Task{
			ID: r.ID, Rule: r.Rule, DryRun: r.DryRun, State: string(r.State), Reason: r.Reason, Message: status.Message,
			Attempts: r.Attempts, Stuck: status.Stuck, Blockers: r.Blockers, OtherHubs: r.OtherHubs, Until: r.Until,
		},
	}
	r.Origin.Stamp(&data)
	if request := r.View().Request; request != nil {
		data.Maintenance = &request.Maintenance
	}
	return events.New(kind, data, append([]string{r.ID, r.CreatedAt.Format(time.RFC3339Nano)}, fact...)...)
}
