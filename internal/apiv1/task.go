package apiv1

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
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

// Task is what users see of a task.
type Task struct {
	ID     string        `json:"id"`
	Hub    string        `json:"hub"`
	Rule   string        `json:"rule"`
	Worker string        `json:"worker"`
	DryRun bool          `json:"dryRun,omitempty"`
	Owner  events.Object `json:"owner"`
	// Gone is set once the owner is.
	Gone *Gone `json:"gone,omitempty"`
	TaskStatus
	// Request is set if the task is a maintenance request. Origin is set on that
	// task, and on those that the request started.
	Request *Request `json:"request,omitempty"`
	Origin  *Origin  `json:"origin,omitempty"`
	// RuleDigest stands for the rule's selection and action in the latest attempt.
	RuleDigest string `json:"ruleDigest,omitempty"`
	// OtherHubs are the hubs besides its own on which the task's rule has had targets.
	OtherHubs []string `json:"otherHubs,omitempty"`
	// Followers names the rules that come after the task's own. A list leaves them out.
	Followers []string `json:"followers,omitempty"`
	// Finalizer is the one that the task's rule holds on the owner. A list leaves it out.
	Finalizer string `json:"finalizer,omitempty"`
	// SkippedBy names the token or person that had the task skipped.
	SkippedBy string `json:"skippedBy,omitempty"`
	// UndoneBy is set as well if it was stopped for an undo.
	UndoneBy string `json:"undoneBy,omitempty"`
	// CopiedAt is when it last stored copies of what it deleted.
	CopiedAt time.Time `json:"copiedAt,omitzero"`
	// Undo says whether it can be undone. A list leaves that out, and so does a task with nothing to undo.
	Undo *Undo `json:"undo,omitempty"`
	// Commands are the latest that people have given it, oldest first.
	Commands []Command `json:"commands,omitempty"`
	// Actions are the commands that it accepts now, and Left is what a skip has left behind. A list leaves both out.
	Actions []Action `json:"actions,omitempty"`
	Left    *Remains `json:"left,omitempty"`
	// Refusal says why the caller may give it no command but a skip. A list leaves it out.
	Refusal string `json:"refusal,omitempty"`
	// Hidden says that its details are left out, as its rule reaches a hub that the caller may not see.
	Hidden bool `json:"hidden,omitempty"`
	// ApprovedBy names the token or person that approved it. No budget applies from then on.
	ApprovedBy string    `json:"approvedBy,omitempty"`
	CreatedAt  time.Time `json:"createdAt"`
}

// Gone describes an owner's deletion.
type Gone struct {
	// Fence is the second of the deletion by the hub's clock.
	Fence    time.Time `json:"fence"`
	Inferred bool      `json:"inferred,omitempty"`
}

// TaskStatus is the result of the latest attempt.
type TaskStatus struct {
	State   State  `json:"state"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Attempts leaves out those that ended in a wait or a hold.
	Attempts     int              `json:"attempts"`
	Stuck        bool             `json:"stuck"`
	Blockers     []events.Blocker `json:"blockers"`
	BlockerCount int              `json:"blockerCount"`
	// Holders counts the finalizers of all blockers, if there are more of those than are listed.
	Holders []Holder `json:"holders,omitempty"`
	// Kept lists what was left alone on purpose.
	Kept      []events.Blocker `json:"kept,omitempty"`
	KeptCount int              `json:"keptCount,omitempty"`
	// Plan lists what a dry run, or a task that a brake holds, would change.
	Plan      []events.Receipt `json:"plan,omitempty"`
	PlanCount int              `json:"planCount,omitempty"`
	// Warning is something that people should know, and that does not stop the work.
	Warning string `json:"warning,omitempty"`
	// Changes counts the task's receipts.
	Changes   int       `json:"changes"`
	LastError string    `json:"lastError,omitempty"`
	UpdatedAt time.Time `json:"updatedAt"`
	// WaitingSince is when the task began to wait or to fail. It is stuck stuckAfter later.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	NextAttempt  time.Time `json:"nextAttempt,omitzero"`
	// Until is the date that the task waits for, or has waited for: the end of a delay, or its owner's expiry.
	Until time.Time `json:"until,omitzero"`
}

// ErrWrongState says that a request does not fit the task's state.
var ErrWrongState = errors.New("not possible")

// Approvable returns why an approval would not help the task, or nil.
func (t *Task) Approvable() error {
	switch {
	case t.State != Held || t.DryRun:
		return fmt.Errorf("%w: task %s is not held, or is a dry run", ErrWrongState, t.ID)
	case t.Reason == policy.Paused:
		return fmt.Errorf("%w: task %s is paused; \"sexton resume\" lifts that", ErrWrongState, t.ID)
	case t.Reason == policy.Undone:
		return fmt.Errorf("%w: task %s was stopped to undo it; skip it, or retry it", ErrWrongState, t.ID)
	case t.Reason == policy.Protected && t.Gone == nil:
		return fmt.Errorf("%w: the owner of task %s is protected; take its label off", ErrWrongState, t.ID)
	}
	return nil
}

// Delayed returns why the task has no delay to cut short, or nil.
func (t *Task) Delayed() error {
	if t.State != Waiting || t.Reason != policy.Delayed {
		return fmt.Errorf("%w: task %s is not waiting for its rule's delay; it is %s (%s)", ErrWrongState, t.ID, t.State, t.Reason)
	}
	return nil
}

// Skippable returns why the task cannot be skipped, or nil.
func (t *Task) Skippable() error {
	if t.State.Ended() {
		return fmt.Errorf("%w: task %s is %s already", ErrWrongState, t.ID, t.State)
	}
	return nil
}

// HoldersOf groups the terminating blockers of an owner's task by their finalizers, in the order of their names.
func HoldersOf(blockers []events.Blocker, ownerUID string) (holders []Holder) {
	held := map[string][]events.Blocker{}
	for _, blocker := range blockers {
		if blocker.Since.IsZero() || blocker.UID == ownerUID {
			continue
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(blocker.Finalizers))) {
			held[name] = append(held[name], blocker)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(held)) {
		holders = append(holders, Holder{Finalizer: name, Objects: held[name], Count: len(held[name])})
	}
	return holders
}

// AllHolders returns the finalizers that hold the task's terminating blockers.
func (t *Task) AllHolders() []Holder {
	if len(t.Holders) > 0 {
		return t.Holders
	}
	return HoldersOf(t.Blockers, t.Owner.UID)
}

// HeldBy returns the task's terminating blockers that carry a finalizer, or an
// error that says why there are none.
func (t *Task) HeldBy(finalizer string) (Holder, error) {
	if t.State != Waiting || t.DryRun {
		return Holder{}, fmt.Errorf("%w: task %s is not waiting, or is a dry run", ErrWrongState, t.ID)
	}
	var others []string
	// The blockers may show a finalizer for which Holders had no room.
	for _, holder := range slices.Concat(t.Holders, HoldersOf(t.Blockers, t.Owner.UID)) {
		if holder.Finalizer == finalizer {
			return holder, nil
		}
		others = append(others, holder.Finalizer)
	}
	slices.Sort(others)
	return Holder{}, fmt.Errorf("%w: no terminating blocker of task %s has the finalizer %q; %s",
		ErrWrongState, t.ID, finalizer, text.Suggest(finalizer, slices.Compact(others)))
}

// Objection returns what an ErrWrongState says, without its first words.
func Objection(err error) string { return strings.TrimPrefix(err.Error(), ErrWrongState.Error()+": ") }
