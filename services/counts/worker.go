// Package counts is the worker that keeps each Rancher Fleet Cluster's resource
// counts, from its own BundleDeployments. It describes the present, so it has no tasks.
package counts

import (
	"context"
	"embed"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task/action"
)

//go:embed presets
var presets embed.FS

const defaults = `
budget: none
counts: {write: annotation, backoff: 1m}
`

// Worker declares the counts worker.
func Worker() process.Worker {
	series := newCollector()
	build := func(s *Spec, r *rule.Rule, at yamlfile.Place) action.Action {
		s.check(r, at)
		return s.action(r, series)
	}
	return process.Worker{
		Name: "counts", Presets: presets, Metrics: []prometheus.Collector{series},
		Actions: []rule.AnyKind{rule.Kind[Spec]{
			Key: "counts", Doc: "Keeps the resource counts of Fleet clusters true.", Defaults: defaults, Build: build,
		}},
	}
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
	Write   string            `yaml:"write" doc:"Where on the Cluster the counts go. annotation writes sexton.dev/resource-counts, status writes status.resourceCounts, and none only publishes the metric. Default: annotation."`
	Backoff yamlfile.Duration `yaml:"backoff" doc:"How long Sexton first waits after another writer has replaced the counts. Default: 1m."`
}

func (s *Spec) check(r *rule.Rule, at yamlfile.Place) {
	at.Key("write").OneOf(s.Write, writeAnnotation, writeStatus, writeNone)
	at.Key("backoff").Positive(s.Backoff)
	if !r.Watches(clusterResource.String()) || len(r.Watch.Resources) > 1 {
		r.Place.Key("watch").Key("resources").Errorf("a counts rule watches %s and nothing else", clusterResource)
	}
	if r.Finalizer != "" || len(r.After) > 0 || len(r.Trigger.Maintenance) > 0 {
		r.Place.Errorf("a counts rule has no tasks, so it takes no finalizer, after or trigger")
	}
}

func (s *Spec) action(r *rule.Rule, series *collector) action.Action {
	does := action.Action{Uses: []action.Use{{Resource: clusterResource}, {Resource: deploymentResource}}}
	switch s.Write {
	case writeAnnotation:
		does.Access = []hub.Access{clusterResource.Can("patch"), hub.CanRecordEvents()}
	case writeStatus:
		does.Access = []hub.Access{clusterResource.CanWriteStatus(), hub.CanRecordEvents()}
	}
	does.Serve = func(ctx context.Context, host action.Host) {
		c := &counter{hub: host.Hub, guard: host.Guard, rule: r, spec: s, book: newBook(s), writes: series.writes}
		c.start(ctx, host)
		host.Go(func() { series.include(ctx, c) })
	}
	return does
}
