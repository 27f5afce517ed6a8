package process

import (
	"context"
	"io/fs"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/process/rbac"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/task/runner"
)

// Worker declares a worker. Only its Name and its Actions are needed.
type Worker struct {
	Name string
	// Actions are the kinds of rule that it brings, each a rule.Kind. The process runs
	// their tasks, and "sexton rbac" prints what they need.
	Actions []rule.AnyKind
	// Presets holds presets/NAME.yaml.
	Presets fs.FS

	// Metrics and Routes are served by the process that runs the worker.
	Metrics []prometheus.Collector
	Routes  map[string]http.HandlerFunc
	// Sections holds each top-level key of the file that is the worker's own.
	Sections map[string]config.Section
	// Start is called each time that the process gets a bus, before any of the worker's
	// actions. It returns the plan of the worker's jobs that belong to no rule.
	Start func(b *bus.Bus) manager.Plan
	// Duties lists what those jobs do on a hub, so that status can say when no process does it.
	Duties func(state *manager.State, hubName string) []Duty

	// Implies derives further rules from the written ones. Their worker's name is Queue.
	Implies func(written rule.Set) rule.Set
	Queue   string
	// Origin finds the request behind a change of state, for every worker's tasks.
	Origin runner.FindOrigin
}

func (w Worker) runs(r *rule.Rule) bool { return r.Worker == w.Name || r.Worker == w.Queue }

// Service declares the watcher or the api.
type Service struct {
	Name     string
	Sections map[string]config.Section
	// Access lists what it needs on a hub.
	Access func(rules rule.Set, hubName string) []hub.Access
	// Scans says that it can scan a whole hub for its users, if it may read every type.
	Scans bool
	// SectionAccess, if set, lists what its Sections need there, whatever the rules are.
	SectionAccess func(spec manager.Spec, hubName string) []hub.Access
	// Greeting, if set, returns keys and values for the line with which the process starts.
	Greeting func(spec manager.Spec, flags Flags, url string) []any
	// Start adds its routes and metrics, and returns the plan of its jobs. It must not
	// wait for a hub. An error stops the process.
	Start func(ctx context.Context, shared Shared) (manager.Plan, error)
}

// Shared is what a process hands a Service. It lasts as long as the bus does.
type Shared struct {
	Manager   *manager.Manager
	Source    *discover.Source
	Bus       *bus.Bus
	Brakes    *brake.Brakes
	Snapshots *snapshot.Store
	// Health holds the problems that belong to no job.
	Health *health.Board
	// Reports tells how every process stands.
	Reports *Reporter

	// Build holds every part. DryRun says that the process was started with --dry-run.
	Build  Parts
	DryRun bool

	Flags Flags
	// URL is where this machine reaches Mux.
	URL     string
	Mux     *http.ServeMux
	Metrics prometheus.Registerer
}

// Parts are the services and the workers of a build, or those that one process runs.
type Parts struct {
	Services []Service
	Workers  []Worker
}

// Catalog collects what the parts add to the configuration.
func (p Parts) Catalog() config.Catalog {
	catalog := config.Catalog{Sections: map[string]config.Section{}}
	for _, service := range p.Services {
		maps.Copy(catalog.Sections, service.Sections)
	}
	for _, worker := range p.Workers {
		catalog.Add(worker.Name, worker.Actions, worker.Presets)
		maps.Copy(catalog.Sections, worker.Sections)
		if worker.Implies != nil {
			catalog.Implies = append(catalog.Implies, worker.Implies)
		}
	}
	return catalog
}

// Only returns the parts with these names.
func (p Parts) Only(names ...string) Parts {
	return Parts{
		Services: slices.DeleteFunc(slices.Clone(p.Services), func(s Service) bool {
			return !slices.Contains(names, s.Name)
		}),
		Workers: slices.DeleteFunc(slices.Clone(p.Workers), func(w Worker) bool {
			return !slices.Contains(names, w.Name)
		}),
	}
}

func (p Parts) runs(r *rule.Rule) bool {
	return slices.ContainsFunc(p.Workers, func(w Worker) bool { return w.runs(r) })
}

// RoleOptions say which roles to print.
type RoleOptions struct {
	// ReadOnly leaves out every write, and ListAll adds the right to list every type where a safety rule can use it.
	ReadOnly, ListAll bool
	// Scan adds the right to read every type for a service that Scans.
	Scan bool
	// Spec, if set, adds what its top-level keys need.
	Spec *manager.Spec
}

// Roles returns a ClusterRole for each part that needs one on a hub.
func (p Parts) Roles(rules rule.Set, hubName string, options RoleOptions) (roles []rbacv1.ClusterRole) {
	for _, service := range p.Services {
		needed := service.Access(rules, hubName)
		if options.Scan && service.Scans {
			needed = append(needed, hub.Everything.Can("get", "list"))
		}
		if options.Spec != nil && service.SectionAccess != nil {
			needed = append(needed, service.SectionAccess(*options.Spec, hubName)...)
		}
		roles = append(roles, rbac.Role(service.Name, needed, options.ReadOnly))
	}
	for _, worker := range p.Workers {
		ours := rules.Where(worker.runs)
		needed := append(rbac.Actions(ours, hubName), rbac.SafeguardsOn(ours, hubName, options.ListAll)...)
		roles = append(roles, rbac.Role(worker.Name, needed, options.ReadOnly))
	}
	return slices.DeleteFunc(roles, func(role rbacv1.ClusterRole) bool { return len(role.Rules) == 0 })
}

// RuleRole returns one ClusterRole with all that the parts need on a hub for a rule and those that it implies.
func (p Parts) RuleRole(rules rule.Set, hubName string, options RoleOptions) rbacv1.ClusterRole {
	return rbac.ForRule(rules[0].Name, rules[0].Name, p.Roles(rules, hubName, options)...)
}
