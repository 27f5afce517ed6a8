package metrics

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"

	"github.com/sexton-hq/sexton/internal/task/action"
)

func proxyPath(name string) string { return "/proxy/" + name + "/metrics" }

// proxies holds those of the rules that are in force, by name and hub.
type proxies struct {
	stats proxyStats

	mu     sync.Mutex
	byName map[string]map[string]*proxy
}

// add serves a rule's proxies for one hub until ctx ends.
func (p *proxies) add(ctx context.Context, host action.Host, spec *Spec) {
	objects, hubName := startObjectCache(ctx, host, spec.rule), host.Hub.Name
	p.mu.Lock()
	defer p.mu.Unlock()
	for name := range spec.Proxy {
		added := newProxy(name, hubName, spec, objects, p.stats)
		if p.byName[name] == nil {
			p.byName[name] = map[string]*proxy{}
		}
		p.byName[name][hubName] = added
		host.Go(func() {
			<-ctx.Done()
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.byName[name][hubName] == added { // Another rule may have taken the name over.
				delete(p.byName[name], hubName)
				p.stats.gone.DeleteLabelValues(added.name)
				p.stats.scrapes.DeletePartialMatch(prometheus.Labels{"proxy": added.name})
			}
			if len(p.byName[name]) == 0 {
				delete(p.byName, name)
			}
		})
	}
}

// route never guesses the hub of a proxy that may have several, or a scrape could get another cluster's series.
func (p *proxies) route(w http.ResponseWriter, r *http.Request) {
	name, hubName := r.PathValue("name"), r.URL.Query().Get("hub")
	p.mu.Lock()
	found, needsHub := p.byName[name][hubName], false
	for _, candidate := range p.byName[name] {
		needsHub = candidate.perHub
		if hubName == "" && !needsHub {
			found = candidate
		}
	}
	p.mu.Unlock()
	switch {
	case found != nil:
		found.ServeHTTP(w, r)
	case needsHub && hubName == "":
		http.Error(w, fmt.Sprintf("the proxy %q has an upstream for each hub; add ?hub=NAME", name), http.StatusBadRequest)
	case hubName != "":
		http.Error(w, fmt.Sprintf("this process has no proxy named %q for the hub %q", name, hubName), http.StatusNotFound)
	default:
		http.Error(w, fmt.Sprintf("no rule on this process's hubs has a proxy named %q", name), http.StatusNotFound)
	}
}

// targets lists every proxy for Prometheus's http_sd_configs, so that a new hub is scraped with no edit.
func (p *proxies) targets(w http.ResponseWriter, r *http.Request) {
	type group struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	groups := []group{}
	p.mu.Lock()
	for _, name := range slices.Sorted(maps.Keys(p.byName)) {
		for _, hubName := range slices.Sorted(maps.Keys(p.byName[name])) {
			groups = append(groups, group{Targets: []string{r.Host}, Labels: map[string]string{
				model.MetricsPathLabel: proxyPath(name), model.ParamLabelPrefix + "hub": hubName, "proxy": name, "hub": hubName,
			}})
		}
	}
	p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(groups) // The client has gone.
}
