// Package metrics is the worker that ends the series of deleted objects. It filters
// them out of a controller's scrapes, and deletes their groups from Pushgateways.
package metrics

import (
	"context"
	"embed"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/service"
)

//go:embed presets
var presets embed.FS

const defaults = `
budget: none
metrics: {labels: {hub: hub}, timeout: 10s, maxSize: 64Mi}
`

// Worker is the metrics worker.
var Worker = service.Service{
	Name:    "metrics",
	Presets: presets,
	Actions: []config.Action{{Key: "metrics", Defaults: defaults, New: func() config.Spec { return &Spec{} }}},
	Start:   start,
}

func start(ctx context.Context, env *service.Env) error {
	proxies, stats := map[string]*proxy{}, newProxyStats(env.Metrics)
	for _, rule := range env.Config.Rules {
		spec := specOf(rule)
		if spec == nil {
			continue
		}
		if len(spec.Proxy) == 0 && len(spec.Pushgateways) == 0 {
			slog.Warn("a metrics rule does nothing without metrics.proxy or metrics.pushgateways", "rule", rule.Name)
		}
		hubName := hubsOf(env.Config, rule)[0]
		if len(spec.Proxy) == 0 || !slices.Contains(env.Hubs, hubName) {
			continue
		}
		client, err := env.Clients.Get(hubName)
		if err != nil {
			return err
		}
		objects := startCensus(ctx, env, client, rule)
		for name := range spec.Proxy {
			proxies[name] = newProxy(name, rule, objects, stats)
		}
	}
	env.Mux.HandleFunc("GET /proxy/{name}/metrics", func(w http.ResponseWriter, r *http.Request) {
		if found := proxies[r.PathValue("name")]; found != nil {
			found.ServeHTTP(w, r)
			return
		}
		http.Error(w, fmt.Sprintf("no rule on this process's hubs has a proxy named %q", r.PathValue("name")), http.StatusNotFound)
	})
	return nil
}
