// Package watcher turns what happens to owners into facts in the log. It keeps the
// inventory, and the rules' finalizers on their owners.
//
// Any number of watchers may run at once: compare-and-set on the inventory decides
// each fact, so they need no leader.
package watcher

import (
	"context"
	"fmt"
	"slices"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/uninstall"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Service is the watcher.
var Service = service.Service{Name: "watcher", Start: start, Access: access}

func start(ctx context.Context, env *service.Env) error {
	for _, name := range env.Hubs {
		client, err := env.Clients.Get(name)
		if err != nil {
			return err
		}
		for _, watched := range watchedTypes(env.Config, name) {
			newTracker(env, client, watched).start(ctx)
		}
		env.Loop(func() { recordHolds(ctx, env, client) })
		if acts(env.Config, name) {
			part := "hub " + name + ": copy of the brakes"
			env.Loop(func() {
				env.Brakes.Mirror(ctx, client, env.Inventory.Verify, func(err error) { env.Health.Set(part, err) })
			})
		}
	}
	return nil
}

// watchedType is a type with the rules that watch it.
type watchedType struct {
	resource hub.Resource
	rules    []*config.Rule
}

func watchedTypes(c *config.Config, hubName string) (types []watchedType) {
	for _, rule := range action.TaskRules(c, hubName) {
		for _, resource := range rule.Watch.Resources {
			i := slices.IndexFunc(types, func(w watchedType) bool { return w.resource.String() == resource.String() })
			if i < 0 {
				i, types = len(types), append(types, watchedType{resource: resource})
			}
			if !slices.Contains(types[i].rules, rule) {
				types[i].rules = append(types[i].rules, rule)
			}
		}
	}
	return types
}

// acts is false when every rule on the hub is a dry run, and nothing may be written.
func acts(c *config.Config, hubName string) bool {
	return slices.ContainsFunc(c.RulesOn(hubName), func(rule *config.Rule) bool { return !rule.DryRun })
}

func access(c *config.Config, hubName string) []hub.Access {
	access := action.HubAccess()
	if acts(c, hubName) {
		access = append(access, brake.Access("create", "patch"), uninstall.MarkerAccess())
	}
	for _, rule := range action.TaskRules(c, hubName) {
		access = append(access, action.OwnerAccess(rule)...)
	}
	return access
}

// checkScopes makes the checks of the configuration that need to know the type.
func (w watchedType) checkScopes(kind *hub.Type) error {
	for _, rule := range w.rules {
		if checker, ok := rule.Spec.(config.ScopeChecker); ok {
			if err := checker.CheckScope(kind.Namespaced); err != nil {
				return fmt.Errorf("rule %s is refused on hub %s: %w", rule.Name, kind.Hub.Name, err)
			}
		}
	}
	return nil
}
