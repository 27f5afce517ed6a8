package task

import (
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Input is something that happens to a task. The inputs come from four sides:
//
//   - the hub: Cause;
//   - a person or an outside system: Submit, and the commands Retry, RunNow, Skip, Approve, Release,
//     Revive and Undo;
//   - a worker: Claim, Rest, Progress, Save, Abandon, Result and OwnerChecked;
//   - the repair of a damaged data folder: Rebuild.
type Input interface {
	apply(r *Record, now time.Time) error
}

// Subject says which task an input is about, and is all that it takes to create it.
type Subject struct {
	Hub   string
	Rule  events.Rule
	Owner events.Object
}

// TaskID returns the ID of the subject's task.
func (s Subject) TaskID() string { return ID(s.Hub, s.Rule, s.Owner.UID) }

// Cause is news of an owner. Causes may come twice, and in any order.
type Cause struct {
	Subject
	// Starts is false for a cause that only concerns a task which exists already.
	Starts bool
	// Listed says that a list has shown the owner to call for the rule's work right now.
	// That is no news to a task which is under way, and which the workers wake.
	Listed bool
	// PredecessorEnded says that a rule in "after" has ended its task for the owner.
	PredecessorEnded bool
	// Finalized says that the owner is terminating and carries the rule's finalizer.
	Finalized bool
	// Expires says that the rule deletes the owner itself. Change then stands for the date.
	Expires bool
	// Change identifies a change of the maintenance state.
	Change string
	// Origin is the request that set the state, and OriginEnded says that it is over.
	Origin      *apiv1.Origin
	OriginEnded bool
	Gone        *inventory.Gone
	// LateArrivals has Gone reopen a task that is done.
	LateArrivals bool
	// NothingLeftAfter, if set, says that nothing has arrived since the attempt that had this count of
	// Reopened. Gone does not reopen a task that is done and still has that count.
	NothingLeftAfter *int
	// LostAt, if set, is when the store lost tasks of which nothing is known.
	LostAt time.Time
}

// Submit creates the task of a request, under the origin's ID, unless that exists.
type Submit struct {
	Subject
	Request json.RawMessage
	Origin  apiv1.Origin
	// After, if set, is a time that the task must be younger than, whatever our clock says.
	After time.Time
}

// Command is an input from a person, which the log hears of before it takes effect.
type Command interface {
	Input
	event(before, after *Record) events.Event
}

// Retry has a task tried again now, whatever its state. It undoes a skip.
type Retry struct{ Actor, Reason string }

// RunNow ends a task's delay.
type RunNow struct{ Actor, Reason string }

// Skip has a task end with its work undone, and let its owner go.
type Skip struct {
	Actor, Reason string
	// RuleRemoved says that no worker would carry the skip out. The task then ends at
	// once, and its finalizer stays until "sexton uninstall" takes it off.
	RuleRemoved bool
}

// Approve lets a held task go on. If the task is now held for something else than the
// person was shown, or under another version of its rule, nothing is approved.
type Approve struct {
	Actor, Reason string
	Shown         apiv1.Approval
}

// Release has a finalizer forced off the objects that block a task. Shown holds the
// UIDs of those that the person saw.
type Release struct {
	Actor, Reason, Finalizer string
	Shown                    []string
}

// Revive creates the task of a gone owner for a scan or a replay, or starts one that
// has ended afresh: no earlier approval or charge covers the new work.
type Revive struct {
	Subject
	Actor, Reason string
	// Type is that of its event.
	Type events.Type
	Gone inventory.Gone
	// Gate, if set, has the task wait for approval.
	Gate *policy.Gate
}

func (c Retry) event(r, _ *Record) events.Event {
	return r.command(events.OperatorRetry, c.Actor, c.Reason)
}

func (c RunNow) event(r, _ *Record) events.Event {
	return r.command(events.OperatorRunNow, c.Actor, c.Reason)
}

func (c Skip) event(r, _ *Record) events.Event {
	if c.RuleRemoved {
		return r.command(events.OperatorSkip, c.Actor, Detail("its rule was removed", c.Reason))
	}
	return r.command(events.OperatorSkip, c.Actor, c.Reason)
}

func (c Approve) event(r, _ *Record) events.Event {
	return r.command(events.OperatorApprove, c.Actor, c.Reason)
}

func (c Release) event(r, _ *Record) events.Event {
	return r.command(events.OperatorRelease, c.Actor, Detail(c.Finalizer, c.Reason))
}

func (c Revive) event(_, r *Record) events.Event { return r.command(c.Type, c.Actor, c.Reason) }

// Detail returns the detail of a command's event: what it was about, and then the reason, if one was given.
func Detail(about, reason string) string {
	if reason == "" {
		return about
	}
	return about + ": " + reason
}

func (r *Record) command(kind events.Type, actor, detail string) events.Event {
	event := r.Event(kind, strconv.Itoa(r.Reopened), actor)
	event.Data.Actor, event.Data.Detail = actor, detail
	return event
}

// Claim takes a task's lease for an attempt.
type Claim struct {
	Lease
	// OtherHubs are those that the attempt's rule reaches.
	OtherHubs []string
}

// Rest puts a task aside, because its rule is not in force for the worker that got it.
type Rest struct{ Holder string }

// Progress is what an attempt has done so far. It renews the lease.
type Progress struct {
	Lease
	Outbox
	Changes   int
	Snapshots snapshot.Summary
	Lineages  action.Lineages
	// Charged and Gate are set if this attempt was charged to the budget, or caught by a breaker.
	Charged bool
	Gate    *policy.Gate
	// ChargedUpTo is set if it was charged for objects.
	ChargedUpTo int
}

// Save is Progress along with what the action must remember.
type Save struct {
	Progress
	Saved json.RawMessage
}

// Abandon hands a task back untried, because its process or its rule is stopping.
type Abandon struct{ Progress }

// Result ends an attempt.
type Result struct {
	Progress
	// Claimed is the record as the attempt found it, and Seen the owner as it read it.
	Claimed *Record
	Seen    OwnerState

	// Outcome counts only if there is no Failure.
	Outcome action.Outcome
	Failure error
	Kept    []events.Blocker
	Warning string
	// Hanging is what still holds the terminating owner, if the outcome ends the task.
	Hanging string
	// Plan is what a dry run or a held task would change, and PlanError why that is incomplete.
	Plan         []events.Receipt
	PlanError    error
	NewestFenced time.Time
	// Left is what a person's skip leaves behind, if the attempt has looked.
	Left *apiv1.Remains
	// SkipSpent and Forced say that a person's skip, or release, has run its course.
	SkipSpent, Forced bool
	Interests         []action.Interest
	Took              time.Duration

	// RuleDigest is the WorkDigest of the rule that the attempt ran under.
	RuleDigest string
	// StuckAfter and GiveUpAfter are the rule's. RetryDelay is the wait after a failure,
	// and Fallback the timer of a wait that a watch should end.
	StuckAfter, GiveUpAfter, RetryDelay, Fallback time.Duration
}

// OwnerChecked says what holds the owner of a task that has ended, or with "" that nothing does.
type OwnerChecked struct {
	Hanging string
	// Explained says that another rule's unfinished task holds the owner, and says why itself.
	Explained bool
	// Recheck is how soon to look again.
	Recheck time.Duration
}

// Why Apply refuses an input. A command is refused with apiv1.ErrWrongState.
var (
	ErrNotFound  = errors.New("there is no such task")
	ErrNotDue    = errors.New("the task needs no attempt")
	ErrLeased    = errors.New("another worker is running the task")
	ErrTooEarly  = errors.New("the task's next attempt is still ahead")
	ErrLeaseLost = errors.New("another worker has taken the task over")
)
