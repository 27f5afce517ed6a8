package api

import (
	"cmp"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/rbac"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/services/maintenance/requests"
)

// access lists the reads behind why, scan and replay, and the patch of a request,
// which the api only ever sends as a dry run.
func access(rules rule.Set, hubName string) []hub.Access {
	access := append(rbac.Hub(), rbac.Actions(requests.Rules(rules), hubName)...)
	for _, r := range rules.On(hubName) {
		for _, resource := range r.Watch.Resources {
			access = append(access, resource.Can("get", "list"))
		}
		if !r.Replayable() {
			continue
		}
		access = append(access, rbac.SafeguardsOn(rule.Set{r}, hubName, false)...)
		// A replay's plans list the dependents. To list Secrets is to read them, so a plan
		// that needs that stays incomplete instead.
		for _, use := range r.Action.Uses {
			if cmp.Or(use.Hub, hubName) == hubName && use.Resource.Plural != "secrets" {
				access = append(access, use.Resource.Can("list"))
			}
		}
	}
	return access
}

// reviewAccess lists what it takes to check people's tokens, on the hub that does so.
func reviewAccess(spec manager.Spec, hubName string) []hub.Access {
	if settings := authOf(spec).Kubernetes; settings == nil || settings.Hub != hubName {
		return nil
	}
	return []hub.Access{hub.TokenReviews.Can("create"), hub.AccessReviews.Can("create")}
}
