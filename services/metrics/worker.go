// Package metrics is the worker that ends the series of deleted objects. It filters
// them out of a controller's scrapes, and deletes their groups from Pushgateways.
package metrics

import (
	"context"
	"embed"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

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
	served := &proxies{stats: newProxyStats(), byName: map[string]*proxy{}}
	build := func(s *Spec, r *rule.Rule, at yamlfile.Place) action.Action {
		s.rule, s.at = r, at
		s.check()
		return s.action(served)
	}
	return process.Worker{
		Name: "metrics", Presets: presets,
		Actions: []rule.AnyKind{
			rule.Kind[Spec]{Key: "metrics", Defaults: defaults, Build: build, CheckAmong: (*Spec).checkAmong},
		},
		Metrics: []prometheus.Collector{served.stats.scrapes, served.stats.gone},
		Routes:  map[string]http.HandlerFunc{"GET /proxy/{name}/metrics": served.route},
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

func proxyPath(name string) string { return "/proxy/" + name + "/metrics" }

// proxies holds those of the rules that are in force.
type proxies struct {
	stats proxyStats

	mu     sync.Mutex
	byName map[string]*proxy
}

// add serves a rule's proxies until ctx ends.
func (p *proxies) add(ctx context.Context, host action.Host, spec *Spec) {
	objects := startObjectCache(ctx, host, spec.rule)
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range spec.Proxy {
		added := newProxy(name, spec, objects, p.stats)
		p.byName[name] = added
		host.Go(func() {
			<-ctx.Done()
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.byName[name] == added { // Another rule may have taken the name over.
				delete(p.byName, name)
				p.stats.gone.DeleteLabelValues(name)
			}
		})
	}
}

func (p *proxies) route(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	p.mu.Lock()
	found := p.byName[name]
	p.mu.Unlock()
	if found == nil {
		http.Error(w, fmt.Sprintf("no rule on this process's hubs has a proxy named %q", name), http.StatusNotFound)
		return
	}
	found.ServeHTTP(w, r)
}
