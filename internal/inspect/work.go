package inspect

import (
	"cmp"
	"context"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/inspect/explain"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// Work returns what the rules and the tasks have to do with the object.
func (c Case) Work(ctx context.Context) (work apiv1.Work) {
	tasks, earlier := c.identify()
	if !c.Guessed {
		work.Hub = c.Hub.Name
	}
	for _, t := range tasks {
		work.Rules = append(work.Rules, c.task(t))
	}
	for _, r := range c.RulesFor(c.Ref.Resource) {
		if c.Live == nil {
			break
		}
		work.Maintenance = cmp.Or(work.Maintenance, r.State(c.Live))
		hasTask := slices.ContainsFunc(tasks, func(t *apiv1.Task) bool { return t.Rule == r.Name })
		if hasTask {
			continue
		}
		idle, busy := c.withoutTask(ctx, r)
		if busy || !c.Guessed || c.Live.Added(r.Finalizer) {
			work.Rules = append(work.Rules, idle)
		}
	}
	for i, w := range work.Rules {
		if r := c.Rules.Get(w.Rule); r != nil && !r.DryRun {
			work.Rules[i].Finalizer, work.Rules[i].Supposed = r.Finalizer, c.Server == nil
		}
	}
	if len(earlier) > 0 {
		work.Notes = append(work.Notes, note("other objects of this name had %s: %s",
			text.Count(len(earlier), "task"), text.List(earlier, 3)))
	}
	work.Notes = append(work.Notes, c.surroundings()...)
	return work
}

// withoutTask says why a rule has no task, and whether it has anything to wait for or to do.
func (c Case) withoutTask(ctx context.Context, r *rule.Rule) (work apiv1.RuleWork, busy bool) {
	work.Rule = r.Name
	switch matches, err := r.Matches(c.Live); {
	case err != nil:
		work.Node = explain.Node(apiv1.NodeError, "rule %s cannot tell whether it matches: %v", r.Name, err)
	case !matches && c.Live.HasFinalizer(r.Finalizer) && !r.OwnsFinalizer(c.Live):
		work.Node = note("rule %s does not match it, and leaves %s, which Sexton did not add", r.Name, r.Finalizer)
	case !matches:
		work.Node = note("rule %s does not match it", r.Name)
	case r.Expiry(c.Live).IsSet():
		work.Node = note("rule %s: %s", r.Name, r.Expiry(c.Live))
	case !r.Triggered(c.Live):
		work.Node = note("rule %s has no task: nothing has started it", r.Name)
		// A plan finds a server's rule only if that is a preset.
		if r.Trigger.Delete && (c.Server == nil || r.Name == r.Preset) {
			plan := append([]string{"sexton", "plan"}, explain.Naming(c.Ref)...)
			work.Node.Children = []apiv1.Node{advice("to see what a deletion would do", plan...)}
		}
	case c.Server != nil:
		work.Node = note("rule %s should have a task, and has none yet", r.Name)
		check := "check that a watcher and the " + r.Worker + " worker are running"
		work.Node.Children = []apiv1.Node{advice(check, "sexton", "status")}
	default:
		a := c.Attempt(r)
		a.Live, a.Owner = c.Live, r.Describe(c.Live)
		plan := c.run(ctx, r, a, nil)
		work = remaining(r, plan, string(c.Live.UID))
		busy = len(plan.Changes())+len(work.Blockers) > 0
	}
	return work, busy
}

// remaining describes a rule's work from a dry run, for want of a task.
func remaining(r *rule.Rule, plan RulePlan, ownerUID string) apiv1.RuleWork {
	n := note("rule %s has %s left to make", r.Name, text.Count(len(plan.Changes()), "change"))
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
		n.Children = append(n.Children, explain.Node(apiv1.NodeError, "%s", plan.Error))
	}
	run := "sexton run"
	if r.Name == r.Preset {
		run += " --preset " + r.Preset
	}
	n.Children = append(n.Children, note("no server was found that does this work; %q is one", run))
	return apiv1.RuleWork{
		Rule: r.Name, Node: n, Blockers: waitedFor[:min(len(waitedFor), maxListed)],
		BlockerCount: len(waitedFor), Held: countHeld(apiv1.HoldersOf(waitedFor, ownerUID)),
	}
}

// surroundings returns what concerns the object without being part of it.
func (c Case) surroundings() (nodes []apiv1.Node) {
	if c.Server != nil {
		nodes = awaiting(c.Ref, c.Server.Others)
	}
	switch watched := len(c.RulesFor(c.Ref.Resource)) > 0; {
	case !watched && !c.Guessed && len(nodes) == 0:
		nodes = append(nodes, note("no rule has tasks for %s", c.Ref.Resource))
	case watched && c.Live == nil && c.Unread == nil && (c.Server == nil || len(c.Server.Tasks) == 0):
		nodes = append(nodes,
			advice("no task is known for it; to look for anything that it left behind", "sexton", "scan"))
	}
	if c.Server == nil {
		return nodes
	}
	if problem := c.Server.Hub.Problem; problem != "" {
		nodes = append(nodes, explain.Node(apiv1.NodeError, "the hub is not being watched: %s", problem))
	}
	if stop, paused := c.Server.Hub.Brakes.Pauses[apiv1.EveryRule]; paused {
		nodes = append(nodes, note("the hub was paused by %s %s ago", stop.By, text.Age(stop.Since)))
	}
	return nodes
}

// Relation says what a task of another owner does about an object, or returns "".
func Relation(t *apiv1.Task, object events.Ref) string {
	same := func(b events.Blocker) bool { return b.UID == object.UID }
	alike := func(b events.Blocker) bool { return b.Resource == object.Resource && b.Namespace == object.Namespace }
	switch {
	case object.UID == "" || t.Owner.UID == object.UID:
		return ""
	case slices.ContainsFunc(t.Kept, same):
		return "leaves it alone"
	case t.State.Ended():
		return ""
	case slices.ContainsFunc(t.Blockers, same):
		return "waits for it"
	case t.BlockerCount > len(t.Blockers) && slices.ContainsFunc(t.Blockers, alike):
		return "may wait for it, among " + text.Count(t.BlockerCount, "object")
	}
	return ""
}

// awaiting describes the tasks of which the object is a dependent.
func awaiting(object events.Ref, tasks []*apiv1.Task) (nodes []apiv1.Node) {
	for _, t := range tasks {
		if relation := Relation(t, object); relation != "" && len(nodes) < maxListed {
			n := explain.Node(apiv1.NodeTask, "task %s of rule %s, for %s, %s; it is %s",
				t.ID, t.Rule, t.Owner.Ref, relation, standing(t))
			n.Task = t.ID
			nodes = append(nodes, n)
		}
	}
	return nodes
}
