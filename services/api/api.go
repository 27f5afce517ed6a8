// Package api serves the HTTP API under /v1/, which the command line uses too.
package api

import (
	"context"
	"net/http"
	"slices"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/datadir"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task"
)

// Service is the api.
var Service = service.Service{Name: "api", ReadOnly: true, Start: start}

type api struct {
	*service.Env
	index  *task.Index
	tokens *tokens
}

func start(ctx context.Context, env *service.Env) error {
	a := &api{Env: env, index: task.NewIndex(env.Tasks)}
	var err error
	if a.tokens, err = newTokens(env.Flags); err != nil {
		return err
	}
	if err := datadir.Advertise(env.DataDir, env.URL); err != nil {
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
	env.Mux.Handle("/v1/", a.handler(route{role: viewer, serve: func(_ http.ResponseWriter, r *request) error {
		return apiv1.Errorf(http.StatusNotFound, "there is no route %s %s", r.Method, r.URL.Path)
	}}))
	return nil
}

func (a *api) routes() []route {
	return slices.Concat(
		a.taskRoutes(),
		a.eventRoutes(),
		a.controlRoutes(),
		a.explainRoutes(),
	)
}
