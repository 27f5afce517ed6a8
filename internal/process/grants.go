package process

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/rbac"
	"github.com/sexton-hq/sexton/internal/rule"
)

// How often the hubs are asked for the safeguards: rarely while all are granted.
const (
	grantedRecheck = 10 * time.Minute
	missingRecheck = 10 * time.Second
)

// grantsJob returns the job that finds out which safeguards of a hub's rules the process lacks.
func (p *process) grantsJob(hubName string, rules rule.Set) manager.Job {
	wanted := map[string]rbac.Safeguard{}
	for _, r := range rules {
		for _, safeguard := range rbac.Safeguards(r, hubName) {
			wanted[safeguard.String()] = safeguard
		}
	}
	check := func(ctx context.Context) {
		defer p.missingGrants.Delete(hubName)
		var before []string
		for len(wanted) > 0 {
			missing, err := p.lacking(ctx, wanted)
			if err == nil && len(missing) > 0 && !slices.Equal(missing, before) {
				slog.Warn("without these permissions, some safety rules are not checked",
					"hub", hubName, "missing", missing)
			}
			if err == nil {
				before = missing
				p.missingGrants.Store(hubName, missing)
			}
			again := missingRecheck
			if err == nil && len(missing) == 0 {
				again = grantedRecheck
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(again):
			}
		}
	}
	start := func(ctx context.Context, job *manager.Scope) { job.Go(func() { check(ctx) }) }
	return manager.Job{Hub: hubName, Name: "permissions", Digest: rules.Digest(), Start: start}
}

func (p *process) lacking(ctx context.Context, wanted map[string]rbac.Safeguard) (missing []string, _ error) {
	for _, description := range slices.Sorted(maps.Keys(wanted)) {
		client, err := p.manager.Clients.Get(wanted[description].Hub)
		if err != nil {
			return nil, err
		}
		allowed, err := client.Allows(ctx, wanted[description].Access)
		if err != nil {
			return nil, err
		}
		if !allowed {
			missing = append(missing, description)
		}
	}
	return missing, nil
}
