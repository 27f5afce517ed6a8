//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// TestChaos goes on until both FAULTS and CLEANUPS are reached, or for MINUTES. SEED fixes the faults
// and each name's choices, but not how the processes interleave. KINDS narrows the faults.
func TestChaos(t *testing.T) {
	seed, faultCount, cleanups := uint64(setting(t, "SEED", 1)), setting(t, "FAULTS", 40), setting(t, "CLEANUPS", 150)
	names, err := regexp.Compile(os.Getenv("KINDS"))
	lab.Check(t, err)
	schedule := plan(rand.New(rand.NewPCG(seed, 0)), faultCount, names)
	if len(schedule) < faultCount {
		t.Fatalf("KINDS matches no kind of fault")
	}
	t.Parallel()
	takeClusters(t)
	w := newWorld(t)
	started := time.Now()
	watching, dismiss := context.WithCancel(t.Context())
	var observers sync.WaitGroup
	defer observers.Wait()
	defer dismiss()
	for _, observe := range []func(context.Context){w.operate, w.sampleStatus, w.followLeases, w.showProgress} {
		observers.Go(func() { observe(watching) })
	}

	deadline := started.Add(time.Duration(setting(t, "MINUTES", 220)) * time.Minute)
	cutShort := w.storm(seed, schedule, cleanups, deadline)
	if cutShort != nil {
		t.Errorf("the run was cut short: %v\n%v", cutShort, w.unsettled(t.Context()))
	} else {
		settling, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		if err := until(settling, func() error { return w.unsettled(t.Context()) }); err != nil {
			t.Errorf("not everything came to rest:\n%v", err)
		}
	}
	dismiss()
	observers.Wait()

	reading, stopReading := context.WithTimeout(t.Context(), time.Minute)
	defer stopReading()
	if _, err := w.readCopies(reading); err != nil {
		t.Errorf("reading the copies: %v", err)
	}
	var reports []audit.Report
	for _, f := range w.fleets {
		run := w.runOf(f)
		report := f.judge(run)
		report.Violations = slices.DeleteFunc(report.Violations, func(v audit.Violation) bool {
			return cutShort != nil && v.Rule == audit.Unfinished // They were not given the time.
		})
		for _, violation := range report.Violations[:min(len(report.Violations), 20)] {
			t.Errorf("hub %s: %s", f.name, violation)
		}
		w.keep(f.name+".run.json", run)
		reports = append(reports, report)
	}
	t.Logf("seed %d, %s\n%s", seed, time.Since(started).Round(time.Second), w.summarize(reports))
	if t.Failed() {
		return
	}
	w.waitReady()
	for _, p := range w.parts {
		p.Stop()
	}
}

// storm runs the fleets, and spreads the faults evenly over their cleanups.
func (w *world) storm(seed uint64, schedule []planned, cleanups int, deadline time.Time) error {
	group, ctx := errgroup.WithContext(w.t.Context())
	// The fleets outlast the faults, some of which need their work.
	var injecting atomic.Int64
	late := func() bool { return time.Now().After(deadline) }
	enough := func() bool {
		return ctx.Err() != nil || injecting.Load() == 0 && (late() || int(w.cleaned.Load()) >= cleanups)
	}
	queues := map[string][]planned{}
	for _, p := range schedule {
		queues[w.victim(p)] = append(queues[w.victim(p)], p)
	}
	injecting.Store(int64(len(queues)))
	for i, f := range w.fleets {
		// Many names keep the machine busy while some wait for a lease to run out. Still more would only queue.
		for number := range min(max(cleanups/40, 8), 32) {
			random := rand.New(rand.NewPCG(seed, uint64(1+i)<<32+uint64(number)))
			group.Go(func() error { return f.churn(ctx, number, random, enough) })
		}
		group.Go(func() error { return w.maintain(ctx, f, w.byRequest, enough) })
		group.Go(func() error { return w.maintain(ctx, f, w.bySignal, enough) })
	}
	var overlap sync.RWMutex
	for _, queue := range queues {
		group.Go(func() error {
			defer injecting.Add(-1)
			for _, p := range queue {
				for int(w.cleaned.Load())*len(schedule) < p.number*cleanups && ctx.Err() == nil && !late() {
					sleep(ctx, 250*time.Millisecond)
				}
				if late() {
					break
				}
				turn := overlap.RLocker()
				if p.target == anEtcd {
					turn = &overlap
				}
				if err := w.inject(ctx, p, seed, turn); err != nil {
					return fmt.Errorf("fault %d, %s: %w", p.number+1, p.name, err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (w *world) victim(p planned) string {
	switch p.target {
	case aPart:
		return w.parts[p.which].name
	case aRole:
		return roles[p.which]
	case aGateway, aServer, aHub, anEtcd:
		return p.target.name + " " + w.fleets[p.which].name
	}
	return p.target.name
}

func (w *world) inject(ctx context.Context, p planned, seed uint64, turn sync.Locker) error {
	turn.Lock()
	defer turn.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.target == theBus {
		defer w.notes.begin(everyHub, lags)()
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	w.journal.Printf("fault %d after %d cleanups: %s (%s)", p.number+1, w.cleaned.Load(), p.name, w.victim(p))
	err := p.inject(ctx, w, p.which, rand.New(rand.NewPCG(seed, uint64(p.number+1))))
	if err == nil {
		w.journal.Printf("fault %d has healed after %s", p.number+1, time.Since(began).Round(time.Millisecond))
		w.healed.Add(1)
		w.healedByKind[p.name].Add(1)
	}
	return err
}
