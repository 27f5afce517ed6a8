// Package counts is the worker that keeps each Rancher Fleet Cluster's resource
// counts, from its own BundleDeployments. It describes the present, so it has no tasks.
package counts

import (
	"context"
	"embed"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task/action"
)

//go:embed presets
var presets embed.FS

const defaults = `
budget: none
counts: {write: annotation, backoff: 1m}
`

// Worker is the counts worker.
var Worker = service.Service{
	Name:    "counts",
	Presets: presets,
	Actions: []config.Action{{Key: "counts", Defaults: defaults, New: func() config.Spec { return &Spec{} }}},
	Start:   start,
}

var (
	clusterResource    = hub.Resource{Group: "fleet.cattle.io", Plural: "clusters"}
	deploymentResource = hub.Resource{Group: "fleet.cattle.io", Plural: "bundledeployments"}
)

// The values of Spec.Write.
const (
	writeAnnotation = "annotation"
	writeStatus     = "status"
	writeNone       = "none"
)

// Spec is the counts section of a rule.
type Spec struct {
	// Write says where on the Cluster the counts go.
	Write string `yaml:"write"`
	// Backoff is the first wait after another writer has replaced the counts.
	Backoff yamlfile.Duration `yaml:"backoff"`
}

// Check implements config.Spec.
func (s *Spec) Check(rule *config.Rule, at yamlfile.Place) {
	at.Key("write").OneOf(s.Write, writeAnnotation, writeStatus, writeNone)
	at.Key("backoff").Positive(s.Backoff)
	if _, watched := rule.Watched(clusterResource.String()); !watched || len(rule.Watch.Resources) > 1 {
		rule.Place.Key("watch").Key("resources").Errorf("a counts rule watches %s and nothing else", clusterResource)
	}
	if rule.Finalizer != "" || len(rule.After) > 0 || len(rule.Trigger.Maintenance) > 0 {
		rule.Place.Errorf("a counts rule has no tasks, so it takes no finalizer, after or trigger")
	}
}

// Access implements config.Spec.
func (s *Spec) Access(*config.Rule) []hub.Access {
	access := append(action.HubAccess(), clusterResource.Can("list", "watch"), deploymentResource.Can("list", "watch"))
	switch s.Write {
	case writeAnnotation:
		return append(access, clusterResource.Can("patch"), hub.CanRecordEvents())
	case writeStatus:
		return append(access, clusterResource.CanWriteStatus(), hub.CanRecordEvents())
	}
	return access
}

func start(ctx context.Context, env *service.Env) error {
	series := newCollector()
	for _, name := range env.Hubs {
		for _, rule := range env.Config.RulesOn(name) {
			spec, ours := rule.Spec.(*Spec)
			if !ours {
				continue
			}
			client, err := env.Clients.Get(name)
			if err != nil {
				return err
			}
			c := &counter{env: env, hub: client, rule: rule, spec: spec, book: newBook(spec), writes: series.writes}
			c.start(ctx)
			series.counters = append(series.counters, c)
		}
	}
	return env.Metrics.Register(series)
}
