package api

import (
	"cmp"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/task"
)

func (a *api) steerRoutes() []route {
	return []route{
		steer(a, "retry", "Try a task again now",
			func(actor string, _ *apiv1.Task, _ apiv1.None) task.Command { return task.Retry{Actor: actor} }),
		steer(a, "run-now", "End the delay of a task",
			func(actor string, _ *apiv1.Task, _ apiv1.None) task.Command { return task.RunNow{Actor: actor} }),
		steer(a, "skip", "End a task with its work undone, and release its finalizer",
			func(actor string, t *apiv1.Task, _ apiv1.None) task.Command {
				r := a.state().Rules.Get(t.Rule)
				// A dry run that has been deleted will never run a real task again.
				removed := !r.Covers(t.Hub, t.Worker, t.Owner.Resource) || r.Deleted() && r.DryRun && !t.DryRun
				return task.Skip{Actor: actor, RuleRemoved: removed}
			}),
		steer(a, "approve", "Let a held task go on",
			func(actor string, _ *apiv1.Task, shown apiv1.Approval) task.Command {
				return task.Approve{Actor: actor, Shown: shown}
			}),
		steer(a, "release", "Force one finalizer off the objects that block a task",
			func(actor string, _ *apiv1.Task, body apiv1.Release) task.Command {
				return task.Release{Actor: actor, Finalizer: body.Finalizer, Shown: body.Shown}
			}),
	}
}

// steer returns the route for a command that an admin gives one task.
func steer[Body any](
	a *api, verb, summary string, command func(actor string, t *apiv1.Task, body Body) task.Command,
) route {
	rt := route{path: "/v1/tasks/{id}/" + verb, summary: summary, role: admin}
	return post(rt, func(r *request, body Body) (*apiv1.Task, error) {
		t, err := a.getTask(r)
		if err := cmp.Or(a.listed(), err); err != nil {
			return nil, err
		}
		// A skip only lets the owner go, and changes nothing on any other hub.
		if err := a.mayCause(r.caller, t.Hub, t.Rule, t.OtherHubs); err != nil && verb != "skip" {
			return nil, err
		}
		t, err = a.Tasks.Steer(r.Context(), t.Hub, t.ID, command(r.caller.name, t, body))
		if err != nil {
			return nil, err
		}
		return a.shownTask(r.caller, t), nil
	})
}
