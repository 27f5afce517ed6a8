// Package metrics is the worker that ends the series of deleted objects. It filters
// them out of a controller's scrapes, and deletes their groups from Pushgateways.
package metrics

import (
	"context"
	"embed"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task/action"
)

//go:embed presets
var presets embed.FS

const defaults = `
budget: none
metrics: {labels: {hub: hub}, timeout: 10s, maxSize: 64Mi}
`

// Worker declares the metrics worker.
func Worker() process.Worker {
	served := &proxies{stats: newProxyStats(), byName: map[string]map[string]*proxy{}}
	build := func(s *Spec, r *rule.Rule, at yamlfile.Place) action.Action {
		s.rule, s.at = r, at
		s.check()
		return s.action(served)
	}
	return process.Worker{
		Name: "metrics", Presets: presets,
		Actions: []rule.AnyKind{
			rule.Kind[Spec]{
				Key: "metrics", Doc: "Ends the series of deleted objects, in scrapes and on Pushgateways.",
				Defaults: defaults, Build: build, CheckAmong: (*Spec).checkAmong,
			},
		},
		Metrics: []prometheus.Collector{served.stats.scrapes, served.stats.gone},
		Routes:  map[string]http.HandlerFunc{"GET /proxy/{name}/metrics": served.route, "GET /proxy/targets": served.targets},
	}
}

func (s *Spec) action(served *proxies) action.Action {
	does := action.Action{CheckScope: s.checkScope, RunsWhenKept: true}
	for _, resource := range s.rule.Watch.Resources {
		does.Uses = append(does.Uses, action.Use{Resource: resource, Verbs: []string{"get"}})
	}
	for name := range s.Proxy {
		does.Endpoints = append(does.Endpoints, proxyPath(name))
	}
	does.Serve = func(ctx context.Context, host action.Host) {
		if len(s.Proxy) > 0 {
			served.add(ctx, host, s)
		} else if len(s.Pushgateways) == 0 {
			slog.Warn("a metrics rule does nothing without metrics.proxy or metrics.pushgateways", "rule", s.rule.Name)
		}
	}
	// The proxy describes the present. Only a Pushgateway makes the rule one with tasks.
	for _, gateway := range s.Pushgateways {
		does.Run, does.Replayable = s.deleteGroups, true
		does.Endpoints = append(does.Endpoints, gateway.String())
	}
	return does
}
