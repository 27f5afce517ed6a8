package api

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

// stopPatience is how long an undo waits for a task's attempt to end.
const stopPatience = time.Minute

func (a *api) undoRoutes() []route {
	return []route{
		stream(route{
			path: "/v1/snapshots", summary: "Get tasks with the encrypted copies of what they deleted", role: admin,
			query: map[string]string{
				"task":      "This task, by its ID or the start of it",
				"resource":  "With name: the tasks of the latest owner that had the name",
				"namespace": "That owner's namespace",
				"name":      "That owner's name",
				"rule":      "Only this rule's tasks. Without a task or an owner, it needs since",
				"since":     "Tasks that began or changed something since an RFC 3339 time, or a duration before now",
				"hub":       "Only this hub's tasks",
			},
		}, a.snapshots),
		post(route{
			path: "/v1/tasks/{id}/undo", summary: "Stop a task, so that what it deleted can be put back", role: admin,
		}, a.stopForUndo),
	}
}

func (a *api) snapshots(r *request) (func(func(apiv1.SnapshotItem) error) error, error) {
	records, err := a.selectForUndo(r)
	if err != nil {
		return nil, err
	}
	stored, err := a.Bus.OpenSnapshots(r.Context())
	if err != nil {
		return nil, err
	}
	tasks, err := a.describeForUndo(r, stored, records)
	if err != nil {
		return nil, err
	}
	slog.Info("handing out snapshots", "actor", r.caller.name, "tasks", len(tasks),
		"query", text.Clip(r.URL.Query().Encode(), maxReason))
	return func(send func(apiv1.SnapshotItem) error) error {
		for _, t := range tasks {
			if err := send(apiv1.SnapshotItem{Task: t}); err != nil {
				return err
			}
			err := stored.Each(r.Context(), t.Hub, t.ID, func(part bus.SnapshotPart) error {
				return send(apiv1.SnapshotItem{Part: (*apiv1.SnapshotPart)(&part)})
			})
			if err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// selectForUndo returns the tasks that the request names, if its token covers all their hubs.
func (a *api) selectForUndo(r *request) (records []*task.Record, _ error) {
	hubs, err := a.hubsFor(r, r.param("hub"))
	if err != nil {
		return nil, err
	}
	var found []*apiv1.Task
	byTask, byOwner, byTime := r.param("task") != "", r.param("name") != "", r.param("since") != ""
	switch {
	case byTask && !byOwner && !byTime:
		found, err = a.namedTask(r, hubs)
	case byOwner && r.param("resource") != "" && !byTask && !byTime:
		found, err = a.tasksOfLatestOwner(r, hubs)
	case byTime && r.param("rule") != "" && !byTask && !byOwner:
		found, err = a.tasksSince(r, hubs)
	default:
		err = apiv1.Errorf(http.StatusBadRequest, "name a task, an owner as resource and name, or a rule with since")
	}
	if err != nil {
		return nil, err
	}
	for _, t := range slices.Backward(found) {
		record, err := a.Tasks.Get(r.Context(), t.Hub, t.ID)
		if err != nil {
			return nil, err
		}
		if err := a.mayCause(r.caller, record.Hub, record.Rule, record.OtherHubs); err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

func (a *api) namedTask(r *request, hubs []string) ([]*apiv1.Task, error) {
	record, err := a.findTask(r, r.param("task"))
	if err != nil {
		return nil, err
	}
	if name := r.param("rule"); !slices.Contains(hubs, record.Hub) || name != "" && name != record.Rule {
		return nil, apiv1.Errorf(http.StatusNotFound, "task %s is one of rule %s on hub %s",
			record.ID, record.Rule, record.Hub)
	}
	return []*apiv1.Task{record.View()}, nil
}

func (a *api) tasksOfLatestOwner(r *request, hubs []string) ([]*apiv1.Task, error) {
	pass, err := a.taskFilter(r, hubs)
	if err != nil {
		return nil, err
	}
	found, err := a.selectTasks(hubs, func(t *apiv1.Task) bool { return pass(t) && t.ConcernsUndo() })
	if err != nil || len(found) == 0 {
		return nil, err
	}
	latest := found[0]
	for _, t := range found {
		if t.Hub != latest.Hub || t.Owner.Namespace != latest.Owner.Namespace {
			return nil, apiv1.Errorf(http.StatusBadRequest,
				"the name is ambiguous; give the hub or the namespace of %s on hub %s, or of %s on hub %s",
				latest.Owner.Ref, latest.Hub, t.Owner.Ref, t.Hub)
		}
	}
	return slices.DeleteFunc(found, func(t *apiv1.Task) bool { return t.Owner.UID != latest.Owner.UID }), nil
}

// tasksSince also finds the tasks of a rule that has been removed, as a wrong one soon is.
func (a *api) tasksSince(r *request, hubs []string) ([]*apiv1.Task, error) {
	since, err := parseTime("since", r.param("since"))
	if err != nil {
		return nil, err
	}
	name := r.param("rule")
	found, err := a.selectTasks(hubs, func(t *apiv1.Task) bool { return t.Rule == name })
	if err == nil && len(found) == 0 && a.rulesFor(r.caller).Get(name) == nil {
		err = a.unknownRule(r.caller, name)
	}
	namespace := r.param("namespace")
	return slices.DeleteFunc(found, func(t *apiv1.Task) bool {
		recent := !t.CreatedAt.Before(since) || !t.CopiedAt.Before(since)
		return !recent || !t.ConcernsUndo() || namespace != "" && namespace != t.Owner.Namespace
	}), err
}

func (a *api) describeForUndo(r *request, stored *bus.Snapshots, records []*task.Record) ([]*apiv1.UndoTask, error) {
	selected := map[string]bool{}
	for _, record := range records {
		selected[record.ID] = true
	}
	unfinished := map[string][]string{}
	a.index.Each(func(t *apiv1.Task) {
		if !selected[t.ID] && !t.State.Ended() && t.ConcernsUndo() && r.caller.sees(t.Hub) {
			unfinished[t.Owner.UID] = append(unfinished[t.Owner.UID], t.ID)
		}
	})
	clusters := map[string]string{}
	var tasks []*apiv1.UndoTask
	for _, record := range records {
		t := &apiv1.UndoTask{Task: *record.View(), Clusters: map[string]string{}}
		t.Unfinished = unfinished[record.Owner.UID]
		var err error
		t.Undo, err = a.assess(r.Context(), stored, record)
		if err != nil {
			return nil, err
		}
		for _, name := range append([]string{record.Hub}, record.OtherHubs...) {
			if clusters[name] == "" {
				clusters[name], err = a.Inventory.Cluster(r.Context(), name)
			}
			if err != nil {
				return nil, err
			}
			t.Clusters[name], t.Triggers = clusters[name], append(t.Triggers, a.triggers(name)...)
		}
		tasks = append(tasks, t)
	}
	return tasks, nil
}

func (a *api) triggers(hubName string) (triggers []apiv1.Trigger) {
	for _, r := range a.state().Rules.On(hubName).WithTasks() {
		if len(r.Trigger.Maintenance) == 0 {
			continue
		}
		for _, resource := range r.Watch.Resources {
			triggers = append(triggers, apiv1.Trigger{
				Hub: hubName, Rule: r.Name, Resource: resource.String(),
				Source: r.Watch.Maintenance.Source(), States: r.Trigger.Maintenance,
			})
		}
	}
	return triggers
}

// stopForUndo answers once no attempt that began before the stop can still be running.
func (a *api) stopForUndo(r *request, body apiv1.UndoRequest) (*apiv1.Task, error) {
	record, err := a.findTask(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if err := a.mayCause(r.caller, record.Hub, record.Rule, record.OtherHubs); err != nil {
		return nil, err
	}
	command := task.Undo{Actor: r.caller.name, Reason: reasonOf(body.Reason)}
	if _, err := a.Tasks.Steer(r.Context(), record.Hub, record.ID, command); err != nil {
		return nil, err
	}
	atRest := func(ctx context.Context) (bool, error) {
		now, err := a.Tasks.Get(ctx, record.Hub, record.ID)
		if err != nil {
			return false, err
		}
		record = now // On a cluster, a read may still show the task as it was before.
		return now.UndoneBy != "" && (now.Lease == nil || time.Now().After(now.Lease.Until)), nil
	}
	err = wait.PollUntilContextTimeout(r.Context(), 20*time.Millisecond, stopPatience, true, atRest)
	if wait.Interrupted(err) {
		err = apiv1.Errorf(http.StatusServiceUnavailable,
			"task %s is stopped, but its last attempt has not ended yet; try again", record.ID)
	}
	return record.View(), err
}
