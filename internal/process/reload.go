package process

import (
	"context"
	"log/slog"
	"os"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/text"
)

// followConfig gives the manager each good version of the configuration file, until
// ctx ends. A bad one leaves the last good one in force.
func (p *process) followConfig(ctx context.Context, hangups <-chan os.Signal) {
	if p.Source.File == "" {
		return
	}
	var log health.Board
	catalog, inForce := p.Build.Catalog(), p.Config
	load := func(content []byte) error {
		loaded, err := config.Parse(content, p.Source, catalog)
		if err != nil || loaded.File.Digest() == inForce.File.Digest() {
			return err
		}
		before := p.manager.Current()
		if err := p.source.SetFile(loaded); err != nil {
			return err
		}
		now := p.manager.Current()
		for _, name := range p.Hubs {
			if !slices.Contains(now.HubNames(), name) {
				slog.Warn("--hub names a hub that the configuration no longer has", "hub", name)
			}
		}
		for _, name := range before.Served {
			if !slices.Contains(now.HubNames(), name) {
				slog.Warn("a hub was removed; its finalizers stay, and its tasks rest until it is back", "hub", name)
			}
		}
		inForce = loaded
		slog.Info("reloaded the configuration", "hubs", now.Served, "rules", now.Rules.Written().Names())
		if keys := p.Config.NeedsRestart(loaded); len(keys) > 0 {
			slog.Warn("these keys take effect only at a restart", "keys", keys)
		}
		return nil
	}
	yamlfile.Follow(ctx, p.Source.File, hangups, load, func(err error) {
		log.Set("reloading the configuration", err)
		problem := &apiv1.ConfigProblem{Process: p.Command, Restart: p.Config.NeedsRestart(inForce)}
		if err != nil {
			problem.Error = text.Clip(text.Redact(err.Error()), maxProblem)
		} else if len(problem.Restart) == 0 {
			problem = nil
		}
		p.problem.Store(problem)
	})
}

func (p *process) staleGauge() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sexton_config_stale", Help: "1 while the configuration file cannot be loaded, or needs a restart.",
	}, func() float64 {
		if p.problem.Load() != nil {
			return 1
		}
		return 0
	})
}
