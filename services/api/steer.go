package api

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/task"
)

// maxApprovals bounds one wholesale approval to what a person can look through.
const maxApprovals = 100

func (a *api) steerRoutes() []route {
	return []route{
		get(route{
			path: "/v1/approvals", summary: "List the held tasks that one approval may cover together", query: taskFilters,
		}, a.listApprovals),
		get(route{path: "/v1/tasks/{id}/remains", summary: "List what a skip of a task would leave behind"}, a.getRemains),
		steer(a, apiv1.VerbRetry, "Try a task again now", func(o order, body apiv1.Steering) (task.Expected, error) {
			return task.Expected{Expect: body.Expect, Command: task.Retry{Actor: o.actor, Reason: reasonOf(body.Reason)}}, nil
		}),
		steer(a, apiv1.VerbRunNow, "End the delay of a task", func(o order, body apiv1.Steering) (task.Expected, error) {
			return task.Expected{Expect: body.Expect, Command: task.RunNow{Actor: o.actor, Reason: reasonOf(body.Reason)}}, nil
		}),
		steer(a, apiv1.VerbSkip, "End a task with its work undone, and release its finalizer", a.skipCommand),
		steer(a, apiv1.VerbApprove, "Let a held task go on", func(o order, body apiv1.Approval) (task.Expected, error) {
			approve := task.Approve{Actor: o.actor, Reason: reasonOf(body.Comment), Shown: body}
			return task.Expected{Expect: body.Expect, Command: approve}, nil
		}),
		steer(a, apiv1.VerbRelease, "Force one finalizer off the objects that block a task",
			func(o order, body apiv1.Release) (task.Expected, error) {
				release := task.Release{Actor: o.actor, Reason: reasonOf(body.Reason), Finalizer: body.Finalizer, Shown: body.Shown}
				return task.Expected{Expect: body.Expect, Finalizer: body.Finalizer, Command: release}, nil
			}),
	}
}

// order is a request to steer a task, once its caller has been found to be allowed to.
type order struct {
	*request
	actor     string
	record    *task.Record
	situation apiv1.Situation
}

func (a *api) skipCommand(o order, body apiv1.Skip) (task.Expected, error) {
	t := o.record
	if body.Leaves != nil && !t.State.Ended() && len(a.unseen(o.caller.viewing(), t.Hub, t.Rule, t.OtherHubs)) == 0 {
		if err := body.Covers(a.remainsOf(o.Context(), t)); err != nil {
			return task.Expected{}, fmt.Errorf("%w at task %s", err, t.ID)
		}
	}
	skip := task.Skip{Actor: o.actor, Reason: reasonOf(body.Reason), RuleRemoved: o.situation.RuleRemoved}
	return task.Expected{Expect: body.Expect, Command: skip}, nil
}

// steer returns the route for a command that an admin gives one task.
func steer[Body any](a *api, verb apiv1.Verb, summary string, build func(order, Body) (task.Expected, error)) route {
	rt := route{path: "/v1/tasks/{id}/" + string(verb), summary: summary, role: admin}
	return post(rt, func(r *request, body Body) (*apiv1.Task, error) {
		record, err := a.findTask(r, r.PathValue("id"))
		if err := cmp.Or(a.listed(), err); err != nil {
			return nil, err
		}
		// A skip only lets the owner go, and changes nothing on any other hub.
		if err := a.mayCause(r.caller, record.Hub, record.Rule, record.OtherHubs); err != nil && verb != apiv1.VerbSkip {
			return nil, err
		}
		situation := a.situationOf(r.Context(), record)
		command, err := build(order{request: r, actor: r.caller.name, record: record, situation: situation}, body)
		if err != nil {
			return nil, err
		}
		command.Verb, command.Situation = verb, situation
		t, err := a.Tasks.Steer(r.Context(), record.Hub, record.ID, command)
		if err != nil {
			return nil, err
		}
		return a.shownTask(r.caller.viewing(), t), nil
	})
}

func (a *api) listApprovals(r *request) (list apiv1.Approvals, _ error) {
	hubs, err := a.hubsFor(r, r.param("hub"))
	if err != nil {
		return list, err
	}
	pass, err := a.taskFilter(r, hubs)
	if err != nil {
		return list, err
	}
	held, err := a.selectTasks(hubs, func(t *apiv1.Task) bool { return t.State == apiv1.Held && pass(t) })
	list = apiv1.Approvals{Tasks: []string{}, Held: len(held)}
	// Someone who is admin nowhere is told what an admin of their hubs could approve.
	who := r.caller
	if asAdmin, err := who.as(admin); err == nil {
		who = asAdmin
	}
	for _, t := range slices.Backward(held) {
		approval, refusal := t.Action(apiv1.VerbApprove, "", a.ruleSituation(t))
		if refusal != nil || !approval.Wholesale || !who.sees(t.Hub) || a.mayCause(who, t.Hub, t.Rule, t.OtherHubs) != nil {
			continue
		}
		list.Count++
		if len(list.Tasks) < maxApprovals {
			list.Tasks = append(list.Tasks, t.ID)
		}
	}
	return list, err
}
