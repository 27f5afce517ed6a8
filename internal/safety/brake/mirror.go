package brake

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// mirror keeps one hub's copy of the brakes.
type mirror struct {
	*Brakes
	hub        *hub.Hub
	neighbours neighbours
	started    time.Time
	// copied is the ChangedAt of the brakes that are known to be on the hub, once there has been a round.
	copied *time.Time
}

// MirrorJob returns the job that keeps the hub's copy up to date, and warns of other installations.
// It also reads the copy periodically, since those write it too, and restoring the hub's etcd turns it back.
func (b *Brakes) MirrorJob(hubName string) manager.Job {
	const part = "copy of the brakes"
	return manager.Job{Hub: hubName, Name: part, Start: func(ctx context.Context, job *manager.Scope) {
		m := &mirror{Brakes: b, hub: job.Hub, neighbours: neighbours{self: b.self}, started: time.Now()}
		report := job.Part(part)
		job.Go(func() { m.run(ctx, report, job.Warn) })
	}}
}

func (m *mirror) run(ctx context.Context, report func(error), warn func(...string)) {
	changed := make(chan struct{}, 1)
	m.OnChange(ctx, func(name string) {
		if name == m.hub.Name {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	})
	defer m.flush(ctx)
	for {
		again, warnings, err := pollEvery, []string(nil), m.Refresh(ctx, m.hub)
		urgent := err != nil
		if err == nil {
			warnings, err = m.sync(ctx)
			urgent = err != nil && m.behind(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return
		case urgent:
			again = time.Second
			report(err)
		case err != nil:
			report(nil)
			warn("a pause could not be copied to the hub now, nor another installation noticed: " + err.Error())
		default:
			report(nil)
			warn(warnings...)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(again):
		}
	}
}

// behind reports whether the hub may lack a change of the brakes.
func (m *mirror) behind(ctx context.Context) bool {
	state, err := m.Read(ctx, m.hub.Name)
	return err != nil || !state.ChangedAt.Equal(*cmp.Or(m.copied, &time.Time{}))
}

// flush copies a pause that was set just before the job's end.
func (m *mirror) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if m.copied != nil && m.behind(ctx) {
		_, _ = m.sync(ctx) // Otherwise the next watcher does it.
	}
}

// sync makes one round, and returns its warnings.
func (m *mirror) sync(ctx context.Context) (warnings []string, err error) {
	err = retry.OnError(retry.DefaultRetry, apierrors.IsConflict, func() error {
		copied, err := readCopy(ctx, m.hub)
		if err != nil {
			return err
		}
		// The bus is read last, so that a slow watcher writes nothing that is long stale.
		state, err := m.Read(ctx, m.hub.Name)
		if err != nil {
			return err
		}
		m.neighbours.observe(copied, time.Now())
		m.neighbours.enter(copied, m.entry(state, copied), m.hub.Now())
		warnings = m.neighbours.clashes(copied)
		m.noteOthers(m.hub.Name, copied)
		// With nothing to keep, a process that exits soon after its start leaves no trace.
		if copied.version != "" || state.On() || time.Since(m.started) >= pollEvery {
			err = m.write(ctx, copied)
		}
		if err == nil {
			m.copied = &state.ChangedAt
		}
		return err
	})
	return warnings, err
}

// entry describes this installation. It keeps the rules of the cluster's other names.
func (m *mirror) entry(brakes State, copied *hubCopy) installation {
	host, _ := os.Hostname() // It only helps people.
	inForce := m.manager.Current()
	entry := installation{Host: host, Brakes: brakes, Rules: map[string][]policy.Scope{}}
	if stored := copied.installations[m.self]; stored != nil {
		for name, scopes := range stored.Rules {
			if name != m.hub.Name && slices.Contains(inForce.HubNames(), name) {
				entry.Rules[name] = scopes
			}
		}
	}
	for _, r := range inForce.Rules.On(m.hub.Name).Written() {
		if !r.DryRun {
			entry.Rules[m.hub.Name] = append(entry.Rules[m.hub.Name], r.Scope())
		}
	}
	return entry
}

// write stores the copy if it has changed, or if it is time for a sign of life.
func (m *mirror) write(ctx context.Context, copied *hubCopy) error {
	now := m.hub.Now().UTC()
	data, err := copied.encode()
	if err != nil || maps.Equal(data, copied.data) && !m.neighbours.mustAnswer(copied, now) {
		return err
	}
	// It must not write to a cluster that is not the hub's own.
	if err := m.inventory.Verify(ctx, m.hub); err != nil {
		return err
	}
	copied.installations[m.self].WrittenAt = now
	data, err = copied.encode()
	if err != nil {
		return err
	}
	return new(guard.Guard).ReplaceConfigMap(ctx, m.hub, ConfigMap, copied.version, data)
}
