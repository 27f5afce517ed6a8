package api

import (
	"cmp"
	"slices"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/maintenance"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// access lists the reads behind why, scan and replay, and the patch of a request,
// which the api only ever sends as a dry run.
func access(c *config.Config, hubName string) []hub.Access {
	access := append(action.HubAccess(), maintenance.RequestAccess(c, hubName)...)
	for _, rule := range c.RulesOn(hubName) {
		for _, resource := range rule.Watch.Resources {
			access = append(access, resource.Can("get", "list"))
		}
	}
	// A replay's plans list the dependents. To list Secrets is to read them, so a plan
	// that needs that stays incomplete instead.
	for _, rule := range action.TaskRules(c, hubName) {
		for _, needed := range rule.Spec.Access(rule) {
			secret := slices.Contains(needed.Resources, "secrets") || slices.Contains(needed.Resources, "*")
			if action.Replayable(rule) && cmp.Or(needed.Hub, hubName) == hubName && slices.Contains(needed.Verbs, "list") && !secret {
				needed.Verbs = []string{"list"}
				access = append(access, needed)
			}
		}
	}
	return access
}
