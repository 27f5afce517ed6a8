package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/inspect/explain"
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
	// Guessed is set when nobody configured the rules. Only those with work to do are then mentioned.
	Guessed bool
	// Ask, if set, returns a server's work on an object, or false if it knows of none.
	Ask func(context.Context, *hub.Object) (apiv1.Work, bool)
}

// Server is what a server knows about a name.
type Server struct {
	// Tasks are those of every holder of the name, newest first.
	Tasks []*apiv1.Task
	// Others are the tasks of other owners that have a Relation to the object.
	Others []*apiv1.Task
	Entry  *inventory.Entry
	Hub    apiv1.HubStatus
}

// Why answers "why is this still here?".
func (c Case) Why(ctx context.Context) apiv1.Why {
	successor := c.Live != nil && c.Ref.UID != "" && c.Ref.UID != string(c.Live.UID)
	if successor {
		c.Live = nil
	}
	tasks, _ := c.identify()
	var work apiv1.Work
	if c.Server == nil && c.Live != nil {
		work = c.workOn(ctx, c.Live)
	} else {
		work = c.Work(ctx)
	}
	for i := range work.Rules {
		if c.Unread != nil {
			work.Rules[i].Blockers = nil // The hub has had its chance.
		}
	}
	if successor {
		work.Notes = slices.Insert(work.Notes, 0, note("a newer %s has its name now", c.Ref.Kind))
	}
	subject := c.Ref.String()
	if work.Hub != "" {
		subject += " on hub " + work.Hub
	}
	root := explain.Node(apiv1.NodeObject, "%s %s", subject, c.condition(tasks, work.Maintenance))

	explainer := explain.New(&explain.Cluster{Hub: c.Hub, Frugal: c.Server != nil})
	explainer.Work = c.workOn
	root.Children = explainer.Explain(ctx, c.Live, work)
	return apiv1.Why{Hub: cmp.Or(work.Hub, c.Hub.Name), Object: c.Ref, Tree: root}
}

// workOn returns a server's work on an object, or else what the rules here would do.
func (c Case) workOn(ctx context.Context, object *hub.Object) apiv1.Work {
	if c.Ask != nil {
		if work, known := c.Ask(ctx, object); known {
			return work
		}
	}
	return Case{Planner: c.Planner, Live: object, Guessed: c.Guessed}.Work(ctx)
}

func note(format string, args ...any) apiv1.Node {
	return explain.Node(apiv1.NodeNote, format, args...)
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

func (c Case) condition(tasks []*apiv1.Task, maintenance string) string {
	switch {
	case c.Unread != nil:
		return "could not be read: " + text.Redact(c.Unread.Error())
	case c.Live != nil && !c.Live.Terminating() && maintenance != "":
		return fmt.Sprintf("is in the maintenance state %q, and is not being deleted", maintenance)
	case c.Live != nil:
		return explain.State(c.Live)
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
