// Package service is what the watcher, the api and the workers have in common:
// how they describe themselves, and what a process hands them.
package service

import (
	"context"
	"io/fs"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task"
)

// Service is one part of Sexton.
type Service struct {
	Name string
	// Actions are the kinds of rule that a worker brings. When an action's Spec is
	// an action.Action, its rules get tasks, and the process runs them.
	Actions []config.Action
	// Presets holds presets/NAME.yaml.
	Presets fs.FS
	// Start, if set, adds the part's routes and metrics, and starts its own work
	// with Env.Go. It must not wait for a hub. An error stops the process.
	Start func(ctx context.Context, env *Env) error
	// Requests says that the part runs the tasks of maintenance requests.
	Requests bool
	// ReadOnly says that the part changes nothing on a hub, so it needs no brakes.
	ReadOnly bool
	// Access, if set, lists what the part needs on a hub besides its actions' needs.
	Access func(c *config.Config, hub string) []hub.Access
}

// Env is what one process shares among its services.
type Env struct {
	Config *config.Config
	// Hubs are the hubs that this process serves. Clients can open any hub.
	Hubs    []string
	Clients *hub.Set
	Flags
	// URL is where this machine reaches the process.
	URL string

	Bus       *bus.Bus
	Tasks     *task.Store
	Inventory *inventory.Inventory
	Brakes    *brake.Brakes

	Mux     *http.ServeMux
	Metrics prometheus.Registerer
	Health  *health.Board
	// Go runs work until the context given to Start ends. An error stops the process.
	Go func(work func() error)
}

// Part marks a part as starting, and returns the function that reports its health.
func (e *Env) Part(name string) func(error) {
	e.Health.Set(name, health.ErrStarting)
	return func(err error) { e.Health.Set(name, err) }
}

// Guard returns the door for a rule's changes on a hub. Only Guard.Apply needs
// the caller to add a ledger.
func (e *Env) Guard(h *hub.Hub, rule *config.Rule) *guard.Guard {
	return &guard.Guard{DryRun: rule.DryRun, Parallel: h.MaxInFlight, Paused: func() error { return e.Brakes.Check(h.Name, rule.Name) }}
}

// Loop is Go for work that cannot fail.
func (e *Env) Loop(work func()) {
	e.Go(func() error {
		work()
		return nil
	})
}

// Catalog collects what the workers add to the configuration.
func Catalog(workers []Service) config.Catalog {
	var catalog config.Catalog
	for _, worker := range workers {
		for _, action := range worker.Actions {
			action.Worker = worker.Name
			catalog.Actions = append(catalog.Actions, action)
		}
		if worker.Presets != nil {
			catalog.Presets = append(catalog.Presets, worker.Presets)
		}
	}
	return catalog
}
