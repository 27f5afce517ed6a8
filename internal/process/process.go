// Package process is one running binary: it connects to the bus, has the manager run
// the jobs of its parts, reloads the configuration, and serves HTTP.
package process

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/datadir"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/task/repair"
	"github.com/sexton-hq/sexton/internal/task/runner"
)

// Options describe a process.
type Options struct {
	// Command is how status names the process, such as "worker gc".
	Command string
	// Build holds every part, and Run those that this process runs.
	Build, Run Parts
	// Config was loaded from Source, which is followed from then on.
	Config *config.Config
	Source config.Source
	// Hubs, if set, are the only hubs to serve.
	Hubs []string
	Flags
}

type process struct {
	Options
	source   *discover.Source
	manager  *manager.Manager
	listener *listener
	opener   bus.Opener
	// problem is what keeps the file from being wholly in force, if anything does.
	problem atomic.Pointer[apiv1.ConfigProblem]
	// missingGrants holds, by hub, the descriptions of the safeguards that the process lacks.
	missingGrants sync.Map
	rights        rightsChecks
	// served is set once the process has had a bus.
	served bool
}

// Run serves until ctx ends, or something fails that trying again cannot cure.
func Run(ctx context.Context, options Options) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	if options.Config.Bus.URL == "" {
		unlock, err := datadir.Lock(options.DataDir)
		if err != nil {
			return err
		}
		defer unlock()
	}
	listener, err := listen(ctx, options.Flags)
	if err != nil {
		return err
	}
	defer listener.close()

	source := discover.NewSource(options.Config, options.Hubs)
	p := &process{
		Options: options, listener: listener, source: source, manager: source.Manager,
		rights: rightsChecks{latest: map[rightsKey]rightsCheck{}},
	}
	state := p.manager.Current()
	p.opener = bus.Opener{Settings: options.Config.Bus, DataDir: options.DataDir, Hubs: state.Served}
	if len(options.Hubs) > 0 { // Some may be discovered later.
		p.opener.Hubs = slices.Compact(slices.Sorted(slices.Values(options.Hubs)))
	}
	p.greet(state)
	go p.followConfig(ctx, hangups)
	for {
		err := p.serve(ctx)
		if ctx.Err() != nil {
			slog.Info("stopped")
			return nil
		}
		if !errors.Is(err, bus.ErrUnavailable) {
			return err
		}
		listener.unavailable(err)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// greet logs the line with which the process starts.
func (p *process) greet(state *manager.State) {
	facts := []any{"listen", p.listener.url, "dataDir", p.DataDir, "hubs", state.Served, "rules", state.Rules.Written().Names()}
	for _, service := range p.Run.Services {
		if service.Greeting != nil {
			facts = append(facts, service.Greeting(state.Spec, p.Flags, p.listener.url)...)
		}
	}
	slog.Info("starting", facts...)
}

// serve runs the parts for as long as the bus keeps what it was given. Nothing that was
// learned from it is carried over to the next time, so a bus that comes back empty is
// filled from Kubernetes exactly as at a first start.
func (p *process) serve(ctx context.Context) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p.manager.Clients, p.staleGauge(),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	b, err := p.opener.Open(ctx, registry)
	if err != nil {
		return err
	}
	defer b.Close()
	p.listener.latest.Store(b)
	mend := func(ctx context.Context, rules rule.Set) error { return repair.Run(ctx, b, rules) }
	if state := p.manager.Current(); state.Unlisted == nil {
		if err := mend(ctx, state.Rules); err != nil {
			return err
		}
	}
	snapshots, err := snapshot.NewStore(b, p.Config.Bus, p.Config.Snapshots, p.DataDir)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	shared := Shared{
		Manager: p.manager, Bus: b, Brakes: brake.New(b, p.manager), Health: &health.Board{},
		Flags: p.Flags, URL: p.listener.url, Mux: http.NewServeMux(), Metrics: registry, Snapshots: snapshots,
		Source: p.source, Build: p.Build, DryRun: p.Source.DryRun,
	}
	shared.Reports = p.newReporter(b, shared.Health)
	plans := append(p.startWorkers(ctx, shared), p.rightsJobs)
	for _, service := range p.Run.Services {
		plan, err := service.Start(ctx, shared)
		if err != nil {
			return fmt.Errorf("%s: %w", service.Name, err)
		}
		plans = append(plans, plan)
	}
	jobs := p.manager.Start(ctx, plans)
	shared.Reports.jobs.Store(jobs)
	var reporting sync.WaitGroup
	defer jobs.Wait()
	defer reporting.Wait()
	defer p.source.Start(ctx, discover.Hooks{Verify: p.verifier(b), First: mend, Health: shared.Health})()
	defer stop()

	if err := p.setUpWrongly(jobs); !p.served && err != nil {
		return err
	}
	p.served = true
	reporting.Go(func() { shared.Reports.run(ctx) })
	reporting.Go(func() { b.PublishDeferred(ctx, func() []string { return p.manager.Current().Served }) })
	p.listener.serve(ctx, shared.Mux, registry, func() []string {
		shared.Health.Set("bus", b.Connected())
		return slices.Sorted(slices.Values(append(shared.Health.Problems(), jobs.Problems()...)))
	})
	return b.Monitor(ctx)
}

// setUpWrongly returns an error if the process can open none of its hubs, or not the one that it discovers on.
func (p *process) setUpWrongly(jobs *manager.Jobs) error {
	state, unopened := p.manager.Current(), jobs.Unopened()
	if state.Discovery.On() {
		_, err := p.manager.Clients.Get(state.Discovery.Hub)
		return err
	}
	if len(unopened) < len(state.Served) {
		return nil
	}
	return errors.Join(slices.Collect(maps.Values(unopened))...)
}

// verifier returns the check that a hub is the cluster that its name stands for. A process that does
// not serve the hub may have no permission to read which that is.
func (p *process) verifier(b *bus.Bus) func(context.Context, *hub.Hub) error {
	return func(ctx context.Context, h *hub.Hub) error {
		if !slices.Contains(p.manager.Current().Served, h.Name) {
			return nil
		}
		return inventory.New(b).Verify(ctx, h)
	}
}

// startWorkers returns the plans of the workers' tasks, and of their other work.
func (p *process) startWorkers(ctx context.Context, shared Shared) (plans []manager.Plan) {
	for _, worker := range p.Run.Workers {
		shared.Metrics.MustRegister(worker.Metrics...)
		for pattern, handler := range worker.Routes {
			shared.Mux.Handle(pattern, handler)
		}
		if worker.Start != nil {
			plans = append(plans, worker.Start(shared.Bus))
		}
	}
	tasks := runner.Options{
		Manager: p.manager, Bus: shared.Bus, Brakes: shared.Brakes, Health: shared.Health, Metrics: shared.Metrics,
		Snapshots: shared.Snapshots, Runs: p.Run.runs,
	}
	for _, worker := range p.Build.Workers {
		if worker.Origin != nil {
			tasks.Origin = worker.Origin
		}
	}
	return append(plans, runner.Start(ctx, tasks), func(state *manager.State, hubName string) (jobs []manager.Job) {
		ours := state.Rules.On(hubName).Where(p.Run.runs)
		if len(ours) > 0 {
			jobs = append(jobs, shared.Brakes.Job(hubName), p.grantsJob(hubName, ours))
		}
		for _, r := range ours {
			for _, other := range r.OtherHubs(hubName) {
				jobs = append(jobs, shared.Brakes.OtherHubJob(hubName, other))
			}
			if r.Action.Serve != nil {
				jobs = append(jobs, serveRule(shared, hubName, r))
			}
		}
		return jobs
	})
}

// serveRule returns the job of a rule's work that has no tasks.
func serveRule(shared Shared, hubName string, r *rule.Rule) manager.Job {
	start := func(ctx context.Context, job *manager.Scope) {
		r.Action.Serve(ctx, action.Host{
			Hub: job.Hub, Guard: shared.Brakes.Guard(job.Hub, r), Go: job.Go,
			Verify: func(ctx context.Context) error { return inventory.New(shared.Bus).Verify(ctx, job.Hub) },
			Part:   func(name string) func(error) { return job.Part(name + " for rule " + r.Name) },
		})
	}
	return manager.Job{Hub: hubName, Name: "rule " + r.Name, Digest: r.Digest, Start: start}
}
