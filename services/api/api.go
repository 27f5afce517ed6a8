// Package api serves the HTTP API under /v1/, which the command line uses too.
package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task"
)

// Service is the api.
var Service = service.Service{Name: "api", ReadOnly: true, Start: start, Access: access}

type api struct {
	*service.Env
	index  *task.Index
	tokens *tokens
	alerts *prometheus.CounterVec
	// identifyOther, if set during the start, names the caller of a request that has
	// no Authorization header. It returns errUnknownCaller if there is none.
	identifyOther func(*http.Request) (caller, error)
}

func start(ctx context.Context, env *service.Env) error {
	a := &api{Env: env, index: task.NewIndex(env.Tasks), alerts: newAlertCounter(env.Metrics)}
	var err error
	if a.tokens, err = newTokens(ctx, env); err != nil {
		return err
	}
	for _, hub := range env.Hubs {
		health := env.Part("hub " + hub + ": task list")
		env.Loop(func() { a.index.Follow(ctx, hub, health) })
	}
	env.Metrics.MustRegister(task.Collector{Index: a.index, Config: env.Config, Hubs: env.Hubs}, statusCollector{a})

	for _, route := range a.routes() {
		env.Mux.Handle(route.method+" "+route.path, a.handler(route))
	}
	env.Mux.Handle("/v1/", a.handler(route{role: viewer, serve: a.noRoute}))
	a.startConsole()
	return nil
}

func (a *api) noRoute(w http.ResponseWriter, r *request) error {
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		if _, pattern := a.Mux.Handler(&http.Request{Method: method, URL: r.URL}); strings.HasPrefix(pattern, method+" /v1/") {
			w.Header().Add("Allow", method)
		}
	}
	if allowed := w.Header().Values("Allow"); len(allowed) > 0 {
		return apiv1.Errorf(http.StatusMethodNotAllowed, "%s takes %s, not %s", r.URL.Path, strings.Join(allowed, " and "), r.Method)
	}
	return apiv1.Errorf(http.StatusNotFound, "there is no route %s %s", r.Method, r.URL.Path)
}

func (a *api) routes() []route {
	return slices.Concat(
		a.taskRoutes(),
		a.eventRoutes(),
		a.controlRoutes(),
		a.replayRoutes(),
		a.scanRoutes(),
		a.whyRoutes(),
		a.maintenanceRoutes(),
		a.alertRoutes(),
		a.lifecycleRoutes(),
		a.openAPIRoutes(),
	)
}
