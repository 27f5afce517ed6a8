package api

import (
	"errors"
	"net/http"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
)

func (a *api) lifecycleRoutes() []route {
	return []route{
		get(route{
			path: "/v1/leftovers", summary: "List the finalizers that removed rules have left on owners",
		}, a.leftovers),
		post(route{
			path: "/v1/rebind", summary: "Accept a rebuilt hub, and drop its old inventory and tasks", role: admin,
		}, a.rebind),
	}
}

func (a *api) leftovers(r *request) (apiv1.LeftoverList, error) {
	list := apiv1.LeftoverList{Items: []apiv1.Leftover{}}
	hubs, err := a.hubsFor(r, "")
	for _, hubName := range hubs {
		keys := inventory.HoldsOf(hubName)
		err = errors.Join(err, a.Inventory.Holds.Browse(r.Context(), keys, func(row bus.Row[inventory.Hold]) {
			// The watcher takes a CleanupRule's off by itself, and the tasks that keep it are shown.
			if hold := row.Value; hold.Removed && (hold.Guarding == 0 || hold.Problem != "") {
				resource, _ := hold.Resource.MarshalText() // It cannot fail.
				list.Items = append(list.Items, apiv1.Leftover{
					Hub: hold.Hub, Rule: hold.Rule, Resource: string(resource), Finalizer: hold.Finalizer,
					Removed: true, Owners: hold.Owners, Problem: hold.Problem,
				})
			}
		}))
	}
	return list, err
}

func (a *api) rebind(r *request, scope apiv1.Scope) (dropped apiv1.Rebound, err error) {
	if scope.Hub == "" || scope.Rule != "" {
		return dropped, apiv1.Errorf(http.StatusBadRequest, "a rebind takes one hub, and no rule")
	}
	if err := onlyScope(scope); err != nil {
		return dropped, err
	}
	if _, err := a.hubsFor(r, scope.Hub); err != nil {
		return dropped, err
	}
	dropped.Owners, err = a.Inventory.Rebind(r.Context(), scope.Hub, func() (err error) {
		if err := a.logOperator(r, events.OperatorRebind, operatorData(r, scope.Hub, scope)); err != nil {
			return err
		}
		dropped.Tasks, err = a.Tasks.DropAll(r.Context(), scope.Hub)
		return err
	})
	if errors.Is(err, inventory.ErrSameCluster) {
		err = apiv1.Errorf(http.StatusConflict, "%v", err)
	}
	return dropped, err
}
