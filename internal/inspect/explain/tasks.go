package explain

import (
	"context"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
)

// ourFinalizer hangs a rule's work under the finalizer that it holds.
func (e *Explainer) ourFinalizer(ctx context.Context, object *hub.Object, rule apiv1.RuleWork) apiv1.Node {
	node := Node(apiv1.NodeFinalizer, "finalizer %s: Sexton's, by rule %s", rule.Finalizer, rule.Rule)
	if rule.Supposed && !object.Added(rule.Finalizer) {
		node.Text += ", if that runs here"
		if known := finalizers.LookupOn(rule.Finalizer, object.Type.Resource); known.Name != "" && !known.Abandoned {
			node.Text += "; or else " + known.Controller + " removes it"
		}
	}
	before := len(e.causes)
	node.Children = e.rules(ctx, []apiv1.RuleWork{rule})
	e.spare(rule.Finalizer)
	if object.Terminating() && len(e.causes) == before && len(rule.Blockers) == 0 {
		e.blame(object, "Sexton's rule "+rule.Rule)
	}
	return node
}

// rules returns the rules' work, with what it waits for explained in turn.
func (e *Explainer) rules(ctx context.Context, rules []apiv1.RuleWork) (nodes []apiv1.Node) {
	for _, rule := range rules {
		node := rule.Node
		node.Children = slices.Clone(node.Children)
		before, followed := slices.Clone(e.causes), rule.Blockers[:min(len(rule.Blockers), len(node.Children), samples)]
		for i, blocker := range followed {
			node.Children[i].Children = e.blocker(ctx, blocker)
		}
		if max(rule.BlockerCount, len(rule.Blockers)) > len(followed) {
			e.tally(before, followed, rule.Held)
		}
		node.Children = e.takeAdvice(node.Children)
		nodes = append(nodes, node)
		for _, name := range rule.Releasable {
			if !finalizers.IsBuiltIn(name) {
				e.fixes = append(e.fixes, releaseByTask(node.Task, name, rule.Blockers))
			}
		}
		if rule.Skippable && len(e.causes) == 0 {
			e.advise(givingUp, "to give up, with the work undone", "sexton", "skip", node.Task)
		}
	}
	return nodes
}

func releaseByTask(task, finalizer string, blockers []events.Blocker) fix {
	var on hub.Resource
	for _, blocker := range blockers {
		if slices.Contains(blocker.Finalizers, finalizer) {
			on, _ = hub.ParseResource(blocker.Resource) // Without a type, the general entry is used.
		}
	}
	return fix{
		stage: forcing, task: task, finalizer: finalizer,
		text:    forcingPurpose(finalizers.LookupOn(finalizer, on), finalizer, Unknown, false),
		command: Command("sexton", "release", task, "--finalizer", finalizer),
	}
}

// blocker explains a task's blocker, unless it is outside Kubernetes or on another hub.
func (e *Explainer) blocker(ctx context.Context, blocker events.Blocker) (nodes []apiv1.Node) {
	resource, err := hub.ParseResource(blocker.Resource)
	if err != nil || blocker.UID == "" || blocker.Name == "" {
		return nil
	}
	var found *hub.Object
	e.each(ctx, resource, hub.Selection{Namespace: blocker.Namespace, Name: blocker.Name}, false,
		func(object *hub.Object) { found = object })
	if found == nil || string(found.UID) != blocker.UID {
		return nil
	}
	return e.follow(ctx, found)
}

// takeAdvice moves the advice among these nodes, and below them, to the fixes.
func (e *Explainer) takeAdvice(nodes []apiv1.Node) (rest []apiv1.Node) {
	for _, node := range nodes {
		if node.Kind == apiv1.NodeAdvice {
			e.fixes = append(e.fixes, fix{stage: repairing, text: node.Text, command: node.Command})
			continue
		}
		node.Children = e.takeAdvice(node.Children)
		rest = append(rest, node)
	}
	return rest
}
