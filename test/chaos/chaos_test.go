//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// TestChaos goes on until both FAULTS and CLEANUPS are reached. SEED fixes the faults
// and each name's choices, but not how the processes interleave.
func TestChaos(t *testing.T) {
	seed, faultCount, cleanups := uint64(setting(t, "SEED", 1)), setting(t, "FAULTS", 30), setting(t, "CLEANUPS", 150)
	w := newWorld(t)
	resumed := w.timeTakeover()
	var judges []func(audit.Run) audit.Report
	for _, c := range clusters {
		judges = append(judges, c.judge(t))
	}
	operating, dismiss := context.WithCancel(t.Context())
	defer dismiss()
	fenced := make(chan int, 1)
	go func() { fenced <- w.operate(operating) }()

	started, schedule := time.Now(), plan(rand.New(rand.NewPCG(seed, 0)), faultCount)
	cutShort := w.storm(seed, schedule, cleanups)
	if cutShort != nil {
		t.Errorf("the run was cut short: %v\n%v", cutShort, w.unfinished(t.Context()))
	} else {
		w.waitReady()
		settling, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		if err := until(settling, func() error { return w.unfinished(t.Context()) }); err != nil {
			t.Errorf("not every task ended:\n%v", err)
		}
	}
	dismiss()

	reading, stopReading := context.WithTimeout(t.Context(), patience)
	defer stopReading()
	_, err := w.readCopies(reading)
	lab.Check(t, err)

	var total audit.Report
	for i, f := range w.fleets {
		report := judges[i](audit.Run{User: f.Gateway.User, Losses: w.losses, Copies: w.copies, LastRead: w.lastRead})
		report.Violations = slices.DeleteFunc(report.Violations, func(v audit.Violation) bool {
			return cutShort != nil && v.Rule == audit.Unfinished // They were not given the time.
		})
		for _, violation := range report.Violations[:min(len(report.Violations), 20)] {
			t.Errorf("hub %s: %s", f.name, violation)
		}
		total.Cleaned, total.Deletes = total.Cleaned+report.Cleaned, total.Deletes+report.Deletes
		total.Inherited, total.Lost = total.Inherited+report.Inherited, total.Lost+report.Lost
		total.Copied, total.CopyLost = total.Copied+report.Copied, total.CopyLost+report.CopyLost
		total.Violations = append(total.Violations, report.Violations...)
	}
	if total.Cleaned < cleanups {
		t.Errorf("the audit logs show %d cleanups of %d", total.Cleaned, cleanups)
	}
	counts := map[string]int{}
	for _, p := range schedule {
		counts[p.name]++
	}
	summary := fmt.Sprintf("seed %d, %s\n%7d faults\n", seed, time.Since(started).Round(time.Second), len(schedule))
	for _, f := range faults {
		summary += fmt.Sprintf("%11d %s\n", counts[f.name], f.name)
	}
	t.Logf(`%s%7d cleanups, with %d deletes
%7d deletes and releases with a copy, and %d more whose copies would have gone with the whole bus
%7d owners re-created before their cleanup ended; the successor's cleanup took the rest
%7d owners not cleaned up because they were already gone when the whole bus was lost
%7d tasks held by a fence until they were approved
%7d violations
%6.1fs from a killed worker to its task going on`,
		summary, total.Cleaned, total.Deletes, total.Copied, total.CopyLost, total.Inherited, total.Lost, <-fenced, len(total.Violations), resumed.Seconds())
	if !t.Failed() {
		for _, p := range w.parts {
			p.Stop()
		}
	}
}

// storm runs the fleets, and spreads the faults evenly over their cleanups.
func (w *world) storm(seed uint64, schedule []planned, cleanups int) error {
	group, ctx := errgroup.WithContext(w.t.Context())
	var healed atomic.Int64
	enough := func() bool { return int(healed.Load()) == len(schedule) && int(w.cleaned.Load()) >= cleanups }
	// Many names keep the machine busy while some wait for a lease to run out.
	for number := range min(max(cleanups/40, 16), 160) {
		for i, f := range w.fleets {
			random := rand.New(rand.NewPCG(seed, uint64(1+i)<<32+uint64(number)))
			group.Go(func() error { return f.churn(ctx, number, random, enough) })
		}
	}
	queues := map[string][]planned{}
	for _, p := range schedule {
		victim := fmt.Sprint(p.target.name, " ", p.which)
		if p.target == aPart {
			victim = w.parts[p.which].name
		}
		queues[victim] = append(queues[victim], p)
	}
	for victim, queue := range queues {
		group.Go(func() error {
			for _, p := range queue {
				for int(w.cleaned.Load())*len(schedule) < p.number*cleanups && ctx.Err() == nil {
					sleep(ctx, 20*time.Millisecond)
				}
				if err := ctx.Err(); err != nil {
					return err
				}
				w.t.Logf("%s fault %d after %d cleanups: %s (%s)", time.Now().UTC().Format("15:04:05.000"), p.number+1, w.cleaned.Load(), p.name, victim)
				healing, cancel := context.WithTimeout(ctx, patience)
				err := p.inject(healing, w, p.which, rand.New(rand.NewPCG(seed, uint64(p.number+1))))
				if cancel(); err != nil {
					return fmt.Errorf("%s: %w", p.name, err)
				}
				healed.Add(1)
			}
			return nil
		})
	}
	return group.Wait()
}

// timeTakeover measures the worst case: a worker is killed just after it has taken
// a task's lease, and its replica is only starting.
func (w *world) timeTakeover() time.Duration {
	h, victim, replica := w.fleets[0].Hub, w.parts[2], w.parts[3]
	replica.Stop()
	owner := h.Create(lab.ManagedCluster, "takeover")
	work := h.Create(lab.Work, "takeover/work")
	owner.WaitFinalizer(lab.OCMFinalizer)
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodDelete, "/work"))
	owner.Delete()
	arrived()
	victim.Kill()
	killed := time.Now()
	resumed := sync.OnceValue(func() time.Duration { return time.Since(killed) })
	h.Gateway.Intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
		if r.Is(http.MethodDelete, "/work") {
			resumed()
		}
		forward()
	})
	replica.Start()
	work.WaitGone()
	owner.WaitGone()
	release()
	h.Gateway.Intercept(nil)
	victim.Start()
	return resumed()
}
