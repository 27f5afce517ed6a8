package cli

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/inspect/scan"
)

// serverPatience is how long a direct release waits for a server, which it does not need.
const serverPatience = 5 * time.Second

// heldBy returns a function that names the rule which holds the finalizer on one of the objects.
// It goes by the configuration, and by the tasks of a server if one answers. Those are matched
// by UID, so a server for another cluster does no harm.
func (f *releaseFlags) heldBy(
	cmd *cobra.Command, planner inspect.Planner, objects []*hub.Object,
) func(*hub.Object) string {
	byOwner, err := f.askRules(cmd.Context(), objects)
	if _, refused := errors.AsType[*apiv1.Problem](err); refused {
		say(cmd.ErrOrStderr(), "The server did not say which finalizers its rules hold: %v", err)
	}
	if err != nil && !f.configuration.given() {
		f.warnOfPresets(cmd, planner.Hub)
	}
	return func(object *hub.Object) string {
		for _, r := range planner.RulesFor(object.Type.Resource.String()) {
			if r.Finalizer == f.finalizer && !r.DryRun {
				return r.Name
			}
		}
		return byOwner[string(object.UID)]
	}
}

// warnOfPresets is all that can be done when the rules are unknown. A preset may have taken over
// another controller's finalizer, and nothing on the object then shows it.
func (f *releaseFlags) warnOfPresets(cmd *cobra.Command, h *hub.Hub) {
	for _, fit := range scan.Presets(cmd.Context(), f.configuration.catalog, h) {
		if fit.Rule != nil && fit.Rule.Finalizer == f.finalizer {
			say(cmd.OutOrStdout(), "If Sexton runs the preset %s here, this finalizer guards that rule's work. "+
				"Pass --config or --%s to have that checked.", fit.Preset, serverFlag())
		}
	}
}

// askRules returns, by an object's UID, the rule whose unfinished task holds the finalizer on it.
func (f *releaseFlags) askRules(ctx context.Context, objects []*hub.Object) (map[string]string, error) {
	client, err := f.client.connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	query := url.Values{"state": {"pending,waiting,retrying,held,dead"}, "namespace": {objects[0].Namespace}}
	if len(objects) == 1 {
		query.Set("name", objects[0].Name)
	}
	tasks, err := apiv1.Get[apiv1.TaskList](ctx, client, "/v1/tasks", query)
	if err != nil {
		return nil, err
	}
	byOwner := map[string]string{}
	for _, listed := range tasks.Items {
		if !slices.ContainsFunc(objects, func(o *hub.Object) bool { return string(o.UID) == listed.Owner.UID }) {
			continue
		}
		t, err := apiv1.Get[apiv1.Task](ctx, client, taskPath(listed.ID), nil)
		if err != nil {
			return byOwner, err
		}
		if t.Finalizer == f.finalizer {
			byOwner[t.Owner.UID] = t.Rule
		}
	}
	return byOwner, nil
}
