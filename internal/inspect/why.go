package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// Case is what is known about one name.
type Case struct {
	Planner
	// Ref names the object. With a UID, it is about that holder of the name.
	Ref events.Ref
	// Live is the whole object that has the name. If Unread is set, that is unknown.
	Live   *hub.Object
	Unread error
	// Server is nil when none was asked. A dry run then stands in for the tasks.
	Server *Server
}

// Server is what a server knows about a name.
type Server struct {
	// Tasks are those of every holder of the name, newest first.
	Tasks []*apiv1.Task
	Entry *inventory.Entry
	Hub   apiv1.HubStatus
}

func node(kind apiv1.NodeKind, format string, args ...any) apiv1.Node {
	return apiv1.Node{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

// Why answers "why is this still here?".
func (c Case) Why(ctx context.Context) apiv1.Why {
	successor := c.Live != nil && c.Ref.UID != "" && c.Ref.UID != string(c.Live.UID)
	if successor {
		c.Live = nil
	}
	tasks, earlier := c.identify()
	root := node(apiv1.NodeObject, "%s on hub %s %s", c.Ref, c.Hub.Name, c.condition(tasks))
	if successor {
		root.Children = append(root.Children, node(apiv1.NodeNote, "a newer %s has its name now", c.Ref.Kind))
	}

	// A rule's work hangs under its finalizer, if that is what holds the object.
	work := c.work(ctx, tasks)
	if c.Live != nil {
		for i, name := range c.Live.Finalizers {
			finalizer, rule := c.finalizer(i, name)
			if j := slices.IndexFunc(work, func(w ruleWork) bool { return w.rule == rule }); j >= 0 {
				finalizer.Children = append(finalizer.Children, work[j].Node)
				work = slices.Delete(work, j, j+1)
			}
			root.Children = append(root.Children, finalizer)
		}
	}
	for _, w := range work {
		root.Children = append(root.Children, w.Node)
	}
	if len(earlier) > 0 {
		root.Children = append(root.Children, node(apiv1.NodeNote, "other objects of this name had %s: %s",
			text.Count(len(earlier), "task"), text.List(earlier, 3)))
	}
	root.Children = append(root.Children, c.surroundings()...)
	return apiv1.Why{Hub: c.Hub.Name, Object: c.Ref, Tree: root}
}

// identify settles which holder of the name is meant, and returns its tasks and
// the IDs of the others'.
func (c *Case) identify() (tasks []*apiv1.Task, others []string) {
	switch {
	case c.Live != nil:
		c.Ref = c.Live.Ref()
	case c.Ref.UID != "" || c.Server == nil:
	case c.Server.Entry != nil:
		c.Ref = c.Server.Entry.Object.Ref
	case len(c.Server.Tasks) > 0:
		c.Ref = c.Server.Tasks[0].Owner.Ref
	}
	if c.Server == nil {
		return nil, nil
	}
	for _, t := range c.Server.Tasks {
		if t.Owner.UID == c.Ref.UID {
			tasks = append(tasks, t)
		} else {
			others = append(others, t.ID)
		}
	}
	return tasks, others
}

func (c Case) condition(tasks []*apiv1.Task) string {
	switch {
	case c.Unread != nil:
		return "could not be read: " + text.Redact(c.Unread.Error())
	case c.Live != nil && c.Live.Terminating():
		return "has been terminating for " + text.Age(c.Live.DeletionTimestamp.Time)
	case c.Live != nil:
		for _, r := range c.RulesFor(c.Ref.Resource) {
			if state := r.State(c.Live); state != "" {
				return fmt.Sprintf("is in the maintenance state %q, and is not being deleted", state)
			}
		}
		return "is not being deleted"
	case c.Ref.UID == "":
		return "does not exist"
	}
	var gone *apiv1.Gone
	if entry := c.Server.Entry; entry != nil && entry.Object.UID == c.Ref.UID {
		gone = (*apiv1.Gone)(entry.Gone)
	}
	for _, t := range tasks {
		gone = cmp.Or(gone, t.Gone)
	}
	if gone == nil {
		return "is gone"
	}
	return fmt.Sprintf("is gone since %s (%s ago)", gone.Fence.UTC().Format(time.RFC3339), text.Age(gone.Fence))
}

// finalizer says whose a finalizer is, and returns the rule's name if it is ours.
func (c Case) finalizer(index int, name string) (_ apiv1.Node, rule string) {
	for _, rule := range c.RulesFor(c.Ref.Resource) {
		if rule.Finalizer == name && !rule.DryRun {
			ours := node(apiv1.NodeFinalizer, "finalizer %s: Sexton's, by rule %s", name, rule.Name)
			if c.Server == nil {
				ours.Text += ", if that runs here"
			}
			return ours, rule.Name
		}
	}
	whose, remedy := "another controller's", "check that controller first; to skip its work"
	switch domain, _, _ := strings.Cut(name, "/"); {
	case name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents:
		whose = "the Kubernetes garbage collector's, until the objects that it owns are dealt with"
	case domain == "sexton.dev":
		whose, remedy = "Sexton's, but no rule here acts on it", "bring its rule back; or to skip its work"
	case domain == "kubernetes.io" || strings.HasSuffix(domain, ".kubernetes.io"):
		whose = "Kubernetes' own"
	}
	finalizer := node(apiv1.NodeFinalizer, "finalizer %s: %s", name, whose)
	if c.Live.Terminating() {
		patch := fmt.Sprintf(`[{"op":"test","path":"/metadata/finalizers/%d","value":%q},`+
			`{"op":"remove","path":"/metadata/finalizers/%[1]d"}]`, index, name)
		finalizer.Children = []apiv1.Node{advice(remedy, kubectl("patch", c.Ref, "--type=json", "-p", patch)...)}
	}
	return finalizer, ""
}

type ruleWork struct {
	rule string
	apiv1.Node
}

// work returns a node for each task, and for each rule that has none.
func (c Case) work(ctx context.Context, tasks []*apiv1.Task) (work []ruleWork) {
	for _, t := range tasks {
		work = append(work, ruleWork{t.Rule, c.task(t)})
	}
	for _, r := range c.RulesFor(c.Ref.Resource) {
		if c.Live != nil && !slices.ContainsFunc(tasks, func(t *apiv1.Task) bool { return t.Rule == r.Name }) {
			work = append(work, ruleWork{r.Name, c.withoutTask(ctx, r)})
		}
	}
	return work
}

func (c Case) withoutTask(ctx context.Context, r *rule.Rule) apiv1.Node {
	switch matches, err := r.Matches(c.Live); {
	case err != nil:
		return node(apiv1.NodeError, "rule %s cannot tell whether it matches: %v", r.Name, err)
	case !matches && c.Live.HasFinalizer(r.Finalizer) && !r.OwnsFinalizer(c.Live):
		return node(apiv1.NodeNote, "rule %s does not match it, and leaves %s, which Sexton did not add",
			r.Name, r.Finalizer)
	case !matches:
		return node(apiv1.NodeNote, "rule %s does not match it", r.Name)
	case !r.Triggered(c.Live):
		idle := node(apiv1.NodeNote, "rule %s has no task: nothing has started it", r.Name)
		if r.Trigger.Delete {
			idle.Children = []apiv1.Node{advice("to see what a deletion would do", c.sexton("plan")...)}
		}
		return idle
	case c.Server != nil:
		due := node(apiv1.NodeNote, "rule %s should have a task, and has none yet", r.Name)
		check := "check that a watcher and the " + r.Worker + " worker are running"
		due.Children = []apiv1.Node{advice(check, "sexton", "status")}
		return due
	}
	a := c.Attempt(r)
	a.Live, a.Owner = c.Live, c.Live.Summary()
	return remaining(r, c.run(ctx, r, a, nil))
}

// surroundings returns what concerns the object without being part of it.
func (c Case) surroundings() (nodes []apiv1.Node) {
	switch watched := len(c.RulesFor(c.Ref.Resource)) > 0; {
	case !watched:
		nodes = append(nodes, node(apiv1.NodeNote, "no rule has tasks for %s", c.Ref.Resource))
	case c.Live == nil && c.Unread == nil && (c.Server == nil || len(c.Server.Tasks) == 0):
		nodes = append(nodes,
			advice("no task is known for it; to look for anything that it left behind", "sexton", "scan"))
	}
	if c.Live != nil && c.Live.Terminating() && len(c.Live.Finalizers) == 0 {
		nodes = append(nodes, node(apiv1.NodeNote,
			"it has no finalizer, so Kubernetes itself holds it: see its grace period and status"))
	}
	if c.Server == nil {
		return nodes
	}
	if problem := c.Server.Hub.Problem; problem != "" {
		nodes = append(nodes, node(apiv1.NodeError, "the hub is not being watched: %s", problem))
	}
	if stop, paused := c.Server.Hub.Brakes.Pauses[apiv1.EveryRule]; paused {
		nodes = append(nodes, node(apiv1.NodeNote, "the hub was paused by %s %s ago", stop.By, text.Age(stop.Since)))
	}
	return nodes
}
