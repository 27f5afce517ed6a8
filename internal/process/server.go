// Package process is one Sexton process: it connects to the bus, starts the
// services that it is given, and serves HTTP for them.
package process

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/process/rbac"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/runner"
)

// Options describe a process.
type Options struct {
	Config   *config.Config
	Services []service.Service
	// Hubs are the hubs to serve.
	Hubs []string
	service.Flags
}

// Run serves until ctx ends, or something fails that trying again cannot cure.
func Run(ctx context.Context, options Options) error {
	if options.Config.Bus.URL == "" {
		unlock, err := datadir.Lock(options.DataDir)
		if err != nil {
			return err
		}
		defer unlock()
	}
	front, err := listen(ctx, options.Flags)
	if err != nil {
		return err
	}
	defer front.close()
	slog.Info("starting", "listen", front.url, "dataDir", options.DataDir, "hubs", options.Hubs, "rules", options.Config.RuleNames())

	p := &process{Options: options, front: front, clients: hub.NewSet(options.Config.Hubs)}
	p.opener = bus.Opener{Settings: options.Config.Bus, DataDir: options.DataDir, Hubs: options.Hubs}
	for {
		err := p.serve(ctx)
		if ctx.Err() != nil {
			slog.Info("stopped")
			return nil
		}
		if !errors.Is(err, bus.ErrUnavailable) {
			return err
		}
		p.front.unavailable(err)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

type process struct {
	Options
	front   *front
	clients *hub.Set
	opener  bus.Opener
}

// serve runs the services for as long as the bus keeps what it was given. Nothing
// is carried over to the next time but the hubs' clients, so a bus that comes back
// empty is filled from Kubernetes exactly as at a first start.
func (p *process) serve(ctx context.Context) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p.clients, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	b, err := p.opener.Open(ctx, registry)
	if err != nil {
		return err
	}
	defer b.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	env := &service.Env{
		Config: p.Config, Hubs: p.Hubs, Clients: p.clients, Flags: p.Flags, URL: p.front.url,
		Bus: b, Tasks: task.NewStore(b), Inventory: inventory.New(b), Brakes: brake.New(b),
		Mux: http.NewServeMux(), Metrics: registry, Health: &health.Board{}, Go: group.Go,
	}
	group.Go(func() error { return b.Monitor(ctx) })
	if err := p.start(ctx, env); err != nil {
		stop()
		_ = group.Wait() // What stopped the start is the error that matters.
		return err
	}
	p.front.serve(ctx, env, registry)
	return group.Wait()
}

func (p *process) start(ctx context.Context, env *service.Env) error {
	for _, name := range env.Hubs {
		if !slices.ContainsFunc(p.Services, func(part service.Service) bool { return rbac.Acts(p.Config, part, name) }) {
			continue
		}
		client, err := env.Clients.Get(name)
		if err != nil {
			return err
		}
		health := env.Part("hub " + name + ": brakes")
		env.Loop(func() { env.Brakes.Follow(ctx, client, health) })
	}
	var names []string
	for _, part := range p.Services {
		if names = append(names, part.Name); part.Requests {
			names = append(names, config.RequestWorker)
		}
		if part.Start == nil {
			continue
		}
		if err := part.Start(ctx, env); err != nil {
			return fmt.Errorf("%s: %w", part.Name, err)
		}
	}
	return runner.Start(ctx, env, names)
}
