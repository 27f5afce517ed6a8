package watcher

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/sexton-hq/sexton/internal/hub"
)

// maxProbes bounds those that a watch has yet to pass. The oldest give way, which only makes a fence earlier.
const maxProbes = 256

// probe is the hub's resourceVersion at some moment between two times by its clock.
type probe struct {
	version         string
	asked, answered time.Time
}

// progress knows how far a watch has got in time. Events carry no time, and when one arrives says
// nothing of when it happened. But it happened after each probe with a lower version, and before the others.
type progress struct {
	// passed is the time of the latest probe or list that the watch has got beyond.
	passed time.Time
	// quiet is the latest time at which the server had nothing more to tell. A type that does not
	// change passes no probe without a bookmark. This is the weaker proof, as the server's cache may trail.
	quiet  time.Time
	probes []probe
}

// checkpoint returns a time up to which every deletion has been seen.
func (p *progress) checkpoint() time.Time { return latest(p.passed, p.quiet) }

func (p *progress) add(next probe) {
	// Of two probes with one version, the first bounds what came before, and the second what comes after.
	if last := len(p.probes) - 1; last >= 0 && p.probes[last].version == next.version {
		p.probes[last].asked = next.asked
		return
	}
	p.probes = append(p.probes[max(0, len(p.probes)-maxProbes+1):], next)
}

// reach notes that the watch has told everything up to and including a version.
func (p *progress) reach(version string) { p.pass(version, 0) }

// place returns the times between which the change with this version happened. before is zero if
// that is not known.
func (p *progress) place(version string) (after, before time.Time) {
	if !isOrdered(version) {
		return p.checkpoint(), time.Time{}
	}
	p.pass(version, -1)
	if len(p.probes) > 0 {
		before = p.probes[0].answered
	}
	return p.passed, before
}

// pass drops the probes whose version compares to this one as at most highest.
func (p *progress) pass(version string, highest int) {
	for len(p.probes) > 0 {
		if order, err := resourceversion.CompareResourceVersion(p.probes[0].version, version); err != nil || order > highest {
			return
		}
		p.passed, p.probes = latest(p.passed, p.probes[0].asked), p.probes[1:]
	}
}

// listed notes a complete list that was asked for at this time. The versions after it may be of a restored etcd.
func (p *progress) listed(asked time.Time) { p.passed, p.probes = latest(p.passed, asked), nil }

func isOrdered(version string) bool {
	_, err := resourceversion.CompareResourceVersion(version, version)
	return err == nil
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// takeProbes asks the hub for its version now and then, until ctx ends. It calls relist if the hub
// has gone back, since a watch from a version that lies ahead stays silent.
func (t *tracker) takeProbes(ctx context.Context, relist func()) {
	ticker := time.NewTicker(hub.CheckEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		t.mu.Lock()
		watching, reached := t.problem == nil && !t.relisting, t.position.Version
		t.mu.Unlock()
		if !watching {
			continue
		}
		taken, err := t.probe(ctx)
		if err != nil {
			continue // Without it, fences are only earlier.
		}
		order, err := resourceversion.CompareResourceVersion(taken.version, reached)
		if err == nil && order < 0 {
			relist()
		} else if err == nil {
			t.mu.Lock()
			t.progress.add(taken)
			t.progress.reach(t.position.Version)
			t.mu.Unlock()
		}
	}
}

func (t *tracker) probe(ctx context.Context) (taken probe, _ error) {
	kind, err := t.hub.Resolve(ctx, t.resource)
	if err != nil {
		return taken, err
	}
	taken.asked = t.hub.Now()
	taken.version, err = kind.CurrentVersion(ctx)
	taken.answered = t.hub.Now()
	return taken, err
}

func (t *tracker) wasQuiet(at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress.quiet = latest(t.progress.quiet, at)
}
