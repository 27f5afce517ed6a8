package inspect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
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
		nodes = append(nodes, node(apiv1.NodeBlocker, "%s%s", prefix, Blocker(blocker)))
	}
	if total > len(nodes) {
		nodes = append(nodes, node(apiv1.NodeNote, "%s%d more", prefix, total-len(nodes)))
	}
	return nodes
}

func (c Case) task(t *apiv1.Task) apiv1.Node {
	state := string(t.State)
	switch {
	case t.Stuck:
		state += " for " + text.Age(t.WaitingSince) + " (stuck)"
	case t.State == apiv1.Waiting && !t.WaitingSince.IsZero():
		state += " for " + text.Age(t.WaitingSince)
	}
	if t.DryRun {
		state += " (dry run)"
	}
	if t.Message != "" {
		state += ": " + t.Message
	}
	n := node(apiv1.NodeTask, "task %s of rule %s is %s", t.ID, t.Rule, state)
	n.Task = t.ID
	n.Children = slices.Concat(blockers("", t.Blockers, t.BlockerCount), blockers("left alone: ", t.Kept, t.KeptCount))
	if t.State.Ended() {
		return n
	}
	if t.LastError != "" && t.LastError != t.Message {
		n.Children = append(n.Children, node(apiv1.NodeError, "last error: %s", t.LastError))
	}
	next := text.Until(t.NextAttempt)
	switch t.State {
	case apiv1.Retrying:
		attempts := text.Count(t.Attempts, "attempt")
		n.Children = append(n.Children, node(apiv1.NodeNote, "next attempt in %s, after %s", next, attempts))
	case apiv1.Waiting:
		note := node(apiv1.NodeNote, "next attempt in %s, or as soon as something changes", next)
		n.Children = append(n.Children, note)
	}
	n.Children = append(n.Children, c.remedies(t)...)
	return n
}

// remedies returns the commands that would move an unfinished task on.
func (c Case) remedies(t *apiv1.Task) (nodes []apiv1.Node) {
	skip := advice("to give up, with the work undone", "sexton", "skip", t.ID)
	r := c.Rules.Get(t.Rule)
	switch {
	case r == nil:
		return []apiv1.Node{
			node(apiv1.NodeNote, "the rule is not configured any more; the task goes on when it is back"),
		}
	case t.State == apiv1.Pending:
		return []apiv1.Node{advice("if it stays so, check that the "+t.Worker+" worker is running", "sexton", "status")}
	case t.State == apiv1.Retrying || t.State == apiv1.Dead:
		return []apiv1.Node{advice("once the cause is fixed", "sexton", "retry", t.ID), skip}
	case t.Reason == policy.Paused:
		resume := []string{"sexton", "resume", "--hub", t.Hub}
		if _, all := c.Server.Hub.Brakes.Pauses[apiv1.EveryRule]; !all {
			resume = append(resume, "--rule", t.Rule)
		}
		return []apiv1.Node{advice("to lift the pause", resume...)}
	case t.Reason == policy.Protected && t.Gone == nil:
		unprotect := kubectl("label", t.Owner.Ref, policy.ProtectLabel+"-")
		return []apiv1.Node{advice("to let the work go ahead", unprotect...), skip}
	case t.Approvable() == nil:
		purpose := "to see its plan of " + text.Count(t.PlanCount, "change") + " and let it run"
		return []apiv1.Node{advice(purpose, "sexton", "approve", t.ID), skip}
	case t.Reason == "After" || t.DryRun:
		return nil // The task before it has the remedy, and a dry run holds nothing.
	}
	var names []string
	for _, blocker := range t.Blockers {
		names = append(names, blocker.Finalizers...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if _, err := t.HeldBy(name); err == nil {
			when := "if the controller behind " + name + " is gone for good"
			nodes = append(nodes, advice(when, "sexton", "release", t.ID, "--finalizer", name))
		}
	}
	if len(nodes) == 0 {
		return []apiv1.Node{skip}
	}
	return nodes
}

// remaining describes a rule's work from a dry run, for want of a task.
func remaining(r *rule.Rule, plan RulePlan) apiv1.Node {
	n := node(apiv1.NodeNote, "rule %s has %s left to make", r.Name, text.Count(len(plan.Changes()), "change"))
	if plan.State != apiv1.Done && plan.Error == "" {
		n.Text += ", and would then be " + string(plan.State) + ": " + plan.Message
	}
	waitedFor := slices.Clone(plan.Terminating)
	for _, blocker := range plan.Blockers {
		if !slices.ContainsFunc(plan.Terminating, func(b events.Blocker) bool { return b.Ref == blocker.Ref }) {
			waitedFor = append(waitedFor, blocker)
		}
	}
	kept := blockers("left alone: ", plan.Kept, len(plan.Kept))
	n.Children = slices.Concat(blockers("", waitedFor, len(waitedFor)), kept)
	if plan.Error != "" {
		n.Children = append(n.Children, node(apiv1.NodeError, "%s", plan.Error))
	}
	run := []string{"sexton", "run", "--config", "FILE"}
	if r.Name == r.Preset {
		run = []string{"sexton", "run", "--preset", r.Preset}
	}
	n.Children = append(n.Children, advice("unless a server is at work on it elsewhere", run...))
	return n
}

var plainWord = regexp.MustCompile(`^[\w./=:-]+$`)

// advice quotes the command's words, so that it is safe to paste into a shell.
func advice(when string, words ...string) apiv1.Node {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return apiv1.Node{Kind: apiv1.NodeAdvice, Text: when, Command: strings.Join(quoted, " ")}
}

func kubectl(verb string, object events.Ref, more ...string) []string {
	return slices.Concat([]string{"kubectl", verb}, naming(object), more)
}

func (c Case) sexton(verb string) []string {
	words := append([]string{"sexton", verb}, naming(c.Ref)...)
	if len(c.Hubs) > 1 {
		words = append(words, "--hub", c.Hub.Name)
	}
	return words
}

func naming(object events.Ref) []string {
	words := []string{object.Resource + "/" + object.Name}
	if object.Namespace != "" {
		words = append(words, "-n", object.Namespace)
	}
	return words
}
