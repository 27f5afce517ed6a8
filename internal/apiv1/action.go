package apiv1

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// Action is a command that a task accepts, with what it would do now.
type Action struct {
	Verb Verb `json:"verb"`
	// Holder is what a release would force off, and from which objects.
	Holder *Holder `json:"holder,omitempty"`
	// Effect says in sentences what would happen, and Caveats what a person might not expect of it.
	Effect  string   `json:"effect"`
	Caveats []string `json:"caveats,omitempty"`
	// Idle says that the command would get the task no further for now. Effect then says why.
	Idle bool `json:"idle,omitempty"`
	// Wholesale says that an approval may be given together with those of other tasks.
	Wholesale bool `json:"wholesale,omitempty"`
	// Expect stands for all of this. A command that sends it is refused once it has changed.
	Expect string `json:"expect,omitempty"`
}

// Situation is what decides a command's effect, besides what the task shows.
type Situation struct {
	// RuleRemoved says that no worker will run the task again, and RuleIsDryRun that none does for now.
	RuleRemoved, RuleIsDryRun bool
	// Finalizer is the one that the rule holds, and Followers are the rules that come after it.
	Finalizer string
	Followers []string
	// PausedOn lists the hubs on which the rule is paused, among those that it changes.
	// BrakesUnknown says that those of the task's own hub could not be read.
	PausedOn      []string
	BrakesUnknown bool
	// Unpaused are the types that the rule uses on none of those hubs.
	Unpaused []string
	// NeedsApproval says that a hold which lasts, or an open breaker, stands before the task's next delete.
	NeedsApproval bool
	// Superseded says that a newer object has had the owner's name.
	Superseded bool
}

// mayBePaused reports whether a blocker may be on one of the hubs in PausedOn.
func (s Situation) mayBePaused(b events.Blocker) bool {
	return !slices.Contains(s.Unpaused, b.Resource)
}

// ActionsIn returns the commands that the task accepts, the likeliest first.
func (t *Task) ActionsIn(s Situation) (actions []Action) {
	add := func(verb Verb, finalizer string) {
		if action, err := t.Action(verb, finalizer, s); err == nil {
			actions = append(actions, action)
		}
	}
	add(VerbApprove, "")
	add(VerbRunNow, "")
	for _, holder := range t.AllHolders() {
		add(VerbRelease, holder.Finalizer)
	}
	add(VerbRetry, "")
	add(VerbSkip, "")
	return actions
}

// Action returns what a command would do now, or the ErrWrongState with which it is refused. The
// server's refusals, the command line's questions and the console's buttons all come from here.
func (t *Task) Action(verb Verb, finalizer string, s Situation) (action Action, err error) {
	var shown []any
	switch verb {
	case VerbApprove:
		action, err = t.approval(), t.Approvable()
		shown = append(t.planned(), t.Reason, t.Message)
	case VerbRunNow:
		action.Effect = fmt.Sprintf("Rule %s would wait until %s, in case the owner comes back. It goes ahead instead.",
			t.Rule, t.Until.Format(time.RFC3339))
		shown, err = t.planned(), t.Delayed()
	case VerbRelease:
		action, err = t.release(finalizer)
		for _, object := range action.Holder.Objects {
			shown = append(shown, object.UID)
		}
	case VerbRetry:
		action, shown = t.retry(s), []any{t.State}
	case VerbSkip:
		action, err = t.skip(s), t.Skippable()
	default:
		err = fmt.Errorf("%w: a task has no action %q", ErrWrongState, verb)
	}
	if err != nil {
		return Action{}, err
	}
	action.Verb = verb
	if verb != VerbSkip {
		action = t.hindered(action, s)
	}
	if s.BrakesUnknown && !action.Idle {
		action.Caveats = append(action.Caveats, "Sexton could not read whether hub "+t.Hub+" is paused.")
	}
	var latest int64
	if len(t.Commands) > 0 {
		latest = t.Commands[len(t.Commands)-1].At.UnixNano()
	}
	hash := sha256.Sum256(fmt.Appendln(nil, t.ID, verb, action.Effect, action.Caveats, t.SkippedBy, latest, shown))
	action.Expect = fmt.Sprintf("%x", hash[:12])
	return action, nil
}

// planned returns what a person reads of the task's plan.
func (t *Task) planned() []any {
	shown := []any{t.RuleDigest, t.PlanCount}
	for _, change := range t.Plan {
		shown = append(shown, change.Action, change.Target.String(), change.Target.UID)
	}
	return shown
}

// approvalEffect is the same for every task, so that a wholesale approval says it once.
const approvalEffect = "An approved task goes on past its hold, and no budget limits it. Its plan is as of the time shown. " +
	"The approval also covers dependents that arrive later, unless they are created after the owner is gone."

func (t *Task) approval() Action {
	action := Action{Effect: approvalEffect, Wholesale: t.Reason != policy.Fenced}
	if t.Reason == policy.Fenced {
		action.Caveats = []string{
			"This plan deletes objects that are newer than their owner's deletion. They may belong to something else.",
		}
	}
	return action
}

func (t *Task) release(finalizer string) (Action, error) {
	holder, err := t.HeldBy(finalizer)
	action := Action{Holder: &holder, Effect: fmt.Sprintf("Sexton removes %s from %s. "+
		"Whatever its controller still had to do for them is skipped.", finalizer, text.Count(holder.Count, "object"))}
	if unlisted := t.BlockerCount - len(t.Blockers); unlisted > 0 && !t.Counted(finalizer) {
		action.Caveats = []string{fmt.Sprintf("It also goes from those that carry it among %s, which the task has not listed.",
			text.Count(unlisted, "more blocker"))}
	}
	return action, err
}

// Counted reports whether Holders says how many of all the blockers carry a finalizer.
func (t *Task) Counted(finalizer string) bool {
	return slices.ContainsFunc(t.Holders, func(h Holder) bool { return h.Finalizer == finalizer })
}

func (t *Task) retry(s Situation) Action {
	idle := func(why string) Action { return Action{Effect: why, Idle: true} }
	passedOn := "The name has passed to a newer " + t.Owner.Kind
	action := Action{Effect: "Rule " + t.Rule + " looks again now, and does whatever is left to do."}
	switch {
	case s.Superseded && t.State.Ended():
		return idle(passedOn + ", so this task may not change anything.")
	case s.Superseded:
		return Action{Effect: passedOn + ", so the task ends without changing anything."}
	case t.SkippedBy != "":
		action.Caveats = []string{"This undoes the skip by " + t.SkippedBy + "."}
	case t.State == Held && t.Reason == policy.Paused && len(s.PausedOn) > 0:
		return idle("The task stays held until the pause is lifted, and then goes on by itself.")
	case t.State == Held && s.NeedsApproval && t.Approvable() == nil:
		return idle("The task stays held until someone approves or skips it.")
	case t.State == Held:
		return Action{Effect: "Rule " + t.Rule + " looks again now. The task stays held unless the cause has passed."}
	case t.Delayed() == nil:
		return idle("A retry does not shorten the delay.")
	}
	if s.NeedsApproval {
		action.Effect = "Rule " + t.Rule + " looks again now. If anything is left to delete, the task is held until someone approves it."
	}
	return action
}

func (t *Task) skip(s Situation) (action Action) {
	const ends = "Skipping ends the task with the work undone"
	holds := s.Finalizer != "" && t.Gone == nil && !t.Owner.DeletingAt.IsZero() && !t.DryRun
	switch {
	case s.RuleRemoved && t.Gone == nil && !t.DryRun:
		action.Effect = ends + "."
		action.Caveats = []string{fmt.Sprintf(`Rule %s was removed, so a finalizer of that rule stays on the owner `+
			`until "sexton uninstall --rule %[1]s" takes it off.`, t.Rule)}
	case s.RuleRemoved:
		action.Effect = ends + "."
	case t.SkippedBy != "" && t.UndoneBy == "":
		return Action{Effect: t.SkippedBy + " has skipped the task already, and Sexton has yet to carry that out.", Idle: true}
	case s.RuleIsDryRun:
		action.Effect = ends + ", but only once rule " + t.Rule + " is no longer a dry run."
	case holds && slices.Contains(s.PausedOn, t.Hub):
		action.Effect = "Skipping releases the rule's finalizer with the work undone, but not yet."
		action.Caveats = []string{"The rule is paused on hub " + t.Hub + ". The task stays held, and the owner keeps " +
			s.Finalizer + ", until the pause is lifted."}
	case holds:
		action.Effect = "Skipping releases the rule's finalizer with the work undone: what is left stays behind."
	default:
		action.Effect = ends + ": what is left stays behind."
	}
	if len(s.Followers) > 0 {
		action.Caveats = append(action.Caveats, "After it comes the work of "+strings.Join(s.Followers, ", ")+
			", which is then held, if it applies, until you approve or skip it.")
	}
	return action
}

// hindered returns an action that asks for work as it is when something keeps that work from running.
func (t *Task) hindered(action Action, s Situation) Action {
	idle := func(why string) Action {
		return Action{Verb: action.Verb, Holder: action.Holder, Effect: why, Idle: true}
	}
	paused := "The rule is paused on hub " + strings.Join(s.PausedOn, " and hub ") +
		", so nothing changes there until the pause is lifted."
	switch {
	case s.RuleRemoved:
		return idle("Rule " + t.Rule + " was removed, so nothing runs this task until the rule is back.")
	case s.RuleIsDryRun:
		return idle("Rule " + t.Rule + " is a dry run, so nothing runs this task until that ends.")
	case t.SkippedBy != "" && action.Verb != VerbRetry:
		return idle(t.SkippedBy + " has skipped the task, so it does no more work unless someone retries it.")
	case action.Idle || len(s.PausedOn) == 0 || t.DryRun:
	case action.Verb == VerbRelease && (slices.Contains(s.PausedOn, t.Hub) || slices.ContainsFunc(action.Holder.Objects, s.mayBePaused)):
		return idle(paused)
	default:
		action.Caveats = append(action.Caveats, paused)
	}
	return action
}
