package inspect

import (
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect/explain"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxListed keeps the tree short. "sexton tasks ID" shows more.
const maxListed = 10

// Blocker describes a blocker with its age and its finalizers.
func Blocker(b events.Blocker) string {
	parts := []string{b.String()}
	if !b.Since.IsZero() {
		parts = append(parts, "terminating for "+text.Age(b.Since))
	}
	if len(b.Finalizers) > 0 {
		parts = append(parts, "held by "+strings.Join(b.Finalizers, " and "))
	}
	if b.Detail != "" {
		parts = append(parts, b.Detail)
	}
	return strings.Join(parts, ", ")
}

func blockers(prefix string, listed []events.Blocker, total int) (nodes []apiv1.Node) {
	for _, blocker := range listed[:min(len(listed), maxListed)] {
		nodes = append(nodes, explain.Node(apiv1.NodeBlocker, "%s%s", prefix, Blocker(blocker)))
	}
	if total > len(nodes) {
		nodes = append(nodes, note("%s%d more", prefix, total-len(nodes)))
	}
	return nodes
}

// standing describes a task's state, and its message.
func standing(t *apiv1.Task) string {
	state := string(t.State)
	if (t.Stuck || t.State == apiv1.Waiting) && !t.State.Ended() && !t.WaitingSince.IsZero() {
		state += " for " + text.Age(t.WaitingSince)
	}
	if t.Stuck {
		state += " (stuck)"
	}
	if t.DryRun {
		state += " (dry run)"
	}
	if t.Message != "" {
		state += ": " + t.Message
	}
	return state
}

func (c Case) task(t *apiv1.Task) apiv1.RuleWork {
	work := apiv1.RuleWork{Rule: t.Rule, Blockers: t.Blockers[:min(len(t.Blockers), maxListed)], BlockerCount: t.BlockerCount}
	if len(t.Holders) > 0 || t.BlockerCount == len(t.Blockers) {
		work.Held = countHeld(t.AllHolders())
	}
	n := &work.Node
	*n = explain.Node(apiv1.NodeTask, "task %s of rule %s is %s", t.ID, t.Rule, standing(t))
	n.Task = t.ID
	n.Children = slices.Concat(blockers("", t.Blockers, t.BlockerCount), blockers("left alone: ", t.Kept, t.KeptCount))
	if t.Warning != "" {
		n.Children = append(n.Children, explain.Node(apiv1.NodeError, "warning: %s", t.Warning))
	}
	if t.State.Ended() {
		return work
	}
	if t.LastError != "" && t.LastError != t.Message {
		n.Children = append(n.Children, explain.Node(apiv1.NodeError, "last error: %s", t.LastError))
	}
	next := text.Until(t.NextAttempt)
	switch t.State {
	case apiv1.Retrying:
		n.Children = append(n.Children, note("next attempt in %s, after %s", next, text.Count(t.Attempts, "attempt")))
	case apiv1.Waiting:
		n.Children = append(n.Children, note("next attempt in %s, or as soon as something changes", next))
	}
	remedies := c.remedies(t)
	n.Children = append(n.Children, remedies...)
	// The task before it has the remedy, and a dry run holds nothing.
	if len(remedies) == 0 && t.Reason != policy.After && !t.DryRun {
		work.Releasable, work.Skippable = releasable(t), true
	}
	return work
}

func countHeld(holders []apiv1.Holder) map[string]int {
	held := map[string]int{}
	for _, holder := range holders {
		held[holder.Finalizer] = holder.Count
	}
	return held
}

// remedies returns the command that would move a task on, unless it only waits.
func (c Case) remedies(t *apiv1.Task) []apiv1.Node {
	// Giving up is another way, and not a next step.
	orSkip := func(step apiv1.Node) []apiv1.Node {
		return []apiv1.Node{step, note("%q would give up, with the work undone", "sexton skip "+t.ID)}
	}
	switch {
	case c.Rules.Get(t.Rule) == nil:
		return []apiv1.Node{note("the rule is not configured any more; the task goes on when it is back")}
	case t.State == apiv1.Pending:
		return []apiv1.Node{advice("if it stays so, check that the "+t.Worker+" worker is running", "sexton", "status")}
	case t.State == apiv1.Retrying || t.State == apiv1.Dead:
		return orSkip(advice("once the cause is fixed", "sexton", "retry", t.ID))
	case t.Delayed() == nil:
		return orSkip(advice("to end the delay", "sexton", "run-now", t.ID))
	case t.Reason == policy.Expiring:
		return []apiv1.Node{advice("to keep it, move its date, or else", explain.Kubectl("label", t.Owner.Ref, policy.ProtectLabel+"=true")...)}
	case t.Reason == policy.Paused && t.Hidden && !c.pausedHere(t):
		return []apiv1.Node{advice("the pause is not on hub " + t.Hub + "; ask an admin of the other hubs that the rule changes to lift it")}
	case t.Reason == policy.Paused:
		return []apiv1.Node{advice("to lift the pause", c.resumeCommand(t)...)}
	case t.Reason == policy.Protected && t.Gone == nil:
		unprotect := explain.Kubectl("label", t.Owner.Ref, policy.ProtectLabel+"-")
		return orSkip(advice("to let the work go ahead", unprotect...))
	case t.Reason == action.Recreated:
		return orSkip(advice("stop that manager, or remove what it works from; the task then goes on within a minute, "+
			"or at once with", "sexton", "retry", t.ID))
	case t.Reason == policy.Undone:
		return []apiv1.Node{
			advice("to let the owner go, so that the undo can create it again", "sexton", "skip", t.ID),
			advice("to go on with the cleanup after all", "sexton", "retry", t.ID),
		}
	case t.Approvable() == nil:
		purpose := "to see its plan of " + text.Count(t.PlanCount, "change") + " and let it run"
		return orSkip(advice(purpose, "sexton", "approve", t.ID))
	}
	return nil
}

// pausedHere reports whether a pause on the task's own hub stops its rule, or the rule that implies it.
func (c Case) pausedHere(t *apiv1.Task) bool {
	pauses := c.Server.Hub.Brakes.Pauses
	_, paused := pauses[apiv1.EveryRule]
	for r := c.Rules.Get(t.Rule); r != nil && !paused; r = r.Parent {
		_, paused = pauses[r.Name]
	}
	return paused
}

// resumeCommand lifts the pause that holds a task, which may be that of a hub where it makes changes.
func (c Case) resumeCommand(t *apiv1.Task) []string {
	for _, blocker := range t.Blockers {
		if blocker.Kind == "Hub" && blocker.Resource == "" && blocker.Name != t.Hub {
			return []string{"sexton", "resume", "--hub", blocker.Name}
		}
	}
	resume := []string{"sexton", "resume", "--hub", t.Hub}
	// If there are other brakes, only one that holds this task is lifted, and no colleague's along with it.
	if records := c.Server.Hub.Brakes.Records; len(records) > 1 {
		for _, record := range records {
			if record.Kind == apiv1.KindPause && (record.Rule == apiv1.EveryRule || record.Rule == t.Rule) {
				return append(resume, "--id", record.ID)
			}
		}
	}
	if _, all := c.Server.Hub.Brakes.Pauses[apiv1.EveryRule]; !all {
		resume = append(resume, "--rule", t.Rule)
	}
	return resume
}

// releasable returns the finalizers that "sexton release" would take for a task.
func releasable(t *apiv1.Task) (names []string) {
	for _, holder := range t.AllHolders() {
		if _, err := t.HeldBy(holder.Finalizer); err == nil {
			names = append(names, holder.Finalizer)
		}
	}
	return names
}

func advice(when string, words ...string) apiv1.Node {
	return apiv1.Node{Kind: apiv1.NodeAdvice, Text: when, Command: explain.Command(words...)}
}
