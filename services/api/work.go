package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/inspect"
)

// work answers a client that has read an object itself. The UID shows whether that
// client's cluster is one of the hubs.
func (a *api) work(r *request) (work apiv1.Work, _ error) {
	object := events.Ref{
		Resource: r.param("resource"), Namespace: r.param("namespace"), Name: r.param("name"), UID: r.param("uid"),
	}
	resource, err := hub.ParseResource(object.Resource)
	if err != nil || object.Name == "" || object.UID == "" {
		return work, apiv1.Errorf(http.StatusBadRequest, "give a resource as plural.group, a name and a uid")
	}
	if err := checkName(object); err != nil {
		return work, err
	}
	hubName, err := a.hubOfObject(r, object)
	if err != nil {
		return work, err
	}
	planner, err := a.planner(hubName)
	if err != nil {
		return work, err
	}
	var live *hub.Object
	if len(planner.RulesFor(object.Resource)) > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), hubPatience)
		defer cancel()
		found, _ := a.readNamed(ctx, planner.Hub, resource, &object) // The tasks can be shown without it.
		if len(found) == 1 && string(found[0].UID) == object.UID {
			live = found[0]
		}
	}
	return a.workOn(r, planner, object, live)
}

// hubOfObject finds the hub whose inventory or tasks know an object.
func (a *api) hubOfObject(r *request, object events.Ref) (string, error) {
	hubs, err := a.hubsFor(r, "")
	if err != nil {
		return "", err
	}
	for _, name := range hubs {
		row, err := a.Inventory.Entries.Get(r.Context(), inventory.Key(name, object))
		if err != nil {
			return "", err
		}
		if row.Value != nil && row.Value.Object.UID == object.UID {
			return name, nil
		}
	}
	tasks, err := a.selectTasks(hubs, func(t *apiv1.Task) bool {
		return t.Owner.UID == object.UID || mentions(t, object.UID)
	})
	if err != nil {
		return "", err
	}
	if len(tasks) > 0 {
		return tasks[0].Hub, nil
	}
	// A task lists only its first blockers, so another is known by its cluster alone.
	for _, name := range hubs {
		cluster, err := a.Inventory.Cluster(r.Context(), name)
		if err == nil && cluster != "" && cluster == r.param("cluster") {
			return name, nil
		}
	}
	return "", apiv1.Errorf(http.StatusNotFound, "this server knows nothing of that object")
}

func mentions(t *apiv1.Task, uid string) bool {
	same := func(b events.Blocker) bool { return b.UID == uid }
	return slices.ContainsFunc(t.Blockers, same) || slices.ContainsFunc(t.Kept, same)
}

// workOn returns the work on one object. live is nil if it has not been read.
func (a *api) workOn(r *request, planner inspect.Planner, object events.Ref, live *hub.Object) (apiv1.Work, error) {
	tasks, err := a.selectTasks([]string{planner.Hub.Name}, func(t *apiv1.Task) bool {
		return t.Owner.Resource == object.Resource && t.Owner.Namespace == object.Namespace &&
			t.Owner.Name == object.Name
	})
	if err != nil {
		return apiv1.Work{}, err
	}
	c := inspect.Case{Planner: planner, Ref: object, Live: live, Server: &inspect.Server{Tasks: tasks}}
	if err := a.completeCase(r, &c); err != nil {
		return apiv1.Work{}, err
	}
	return c.Work(r.Context()), nil
}
