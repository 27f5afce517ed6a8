//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// runOf returns what the checker must know of a hub so far.
func (w *world) runOf(f *fleet) audit.Run {
	w.copies.Lock()
	defer w.copies.Unlock()
	run := w.notes.of(f.name)
	run.User, run.Copies = f.Gateway.User, append([]audit.Version{}, w.copies.versions...)
	return run
}

// showProgress prints each minute how far the run is, and what looks wrong so far, until ctx ends.
func (w *world) showProgress(ctx context.Context) {
	w.t.Logf("the faults are listed in %s", filepath.Join(evidence, "faults.log"))
	started, shown := time.Now(), map[audit.Violation]bool{}
	for minute := int64(1); ; minute++ {
		if sleep(ctx, time.Until(started.Add(time.Duration(minute)*time.Minute))); ctx.Err() != nil {
			return
		}
		faults, cleaned := w.healed.Load(), w.cleaned.Load()
		w.t.Logf("minute %d: %d faults and %d cleanups, or %d and %d a minute", minute, faults, cleaned, faults/minute, cleaned/minute)
		suspects := slices.DeleteFunc(w.suspects(ctx), func(v audit.Violation) bool { return shown[v] })
		for i, violation := range suspects {
			if shown[violation] = true; i < 10 {
				w.t.Logf("likely VIOLATION: %s", violation)
			}
		}
		tasks, _ := w.unfinished(ctx, everyHub) // The api may be down.
		tasks = slices.DeleteFunc(tasks, func(t *apiv1.Task) bool { return time.Since(t.CreatedAt) < 3*time.Minute })
		for _, t := range tasks[:min(len(tasks), 3)] {
			w.t.Logf("slow: %s", describe(t))
		}
		for _, f := range w.fleets {
			f.Gateway.Forget()
		}
	}
}

// suspects judges the run so far, less its last seconds. Only the verdict at the end counts, since a
// request is logged when it ends, and a fault may not yet have noted what explains it.
func (w *world) suspects(ctx context.Context) (found []audit.Violation) {
	ctx, cancel := context.WithTimeout(ctx, 45*time.Second)
	defer cancel()
	w.copies.Lock()
	read, err := w.readCopies(ctx)
	w.copies.Unlock()
	if err != nil {
		return nil // The last read meets whatever has stopped this one.
	}
	for _, f := range w.fleets {
		for _, violation := range f.judge(w.runOf(f)).Violations {
			if violation.Rule != audit.Unfinished && read.Sub(violation.At) > 30*time.Second {
				violation.Detail += ", on hub " + f.name
				found = append(found, violation)
			}
		}
	}
	return found
}

// summarize also fails a run with every kind of fault if there was nothing to judge of some kind of work.
func (w *world) summarize(reports []audit.Report) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%7d faults\n", w.healed.Load())
	everyKind := true
	for _, f := range faults {
		count := w.healedByKind[f.name].Load()
		fmt.Fprintf(&text, "%11d %s\n", count, f.name)
		everyKind = everyKind && count > 0
	}
	line := func(least int, what string, count func(audit.Report) int) {
		total := 0
		for _, report := range reports {
			total += count(report)
		}
		fmt.Fprintf(&text, "%7d %s\n", total, what)
		if total < least && everyKind {
			w.t.Errorf("the audit logs show only %d %s", total, what)
		}
	}
	type r = audit.Report
	line(int(w.cleaned.Load()), "cleanups", func(r r) int { return r.Cleaned })
	line(1, "deletes", func(r r) int { return r.Deletes })
	line(1, "deletes by UID alone", func(r r) int { return r.ByUID })
	line(0, "of those after a conflict in the read for a copy", func(r r) int { return r.FewRefusals })
	line(1, "finalizers forced", func(r r) int { return r.Forced })
	line(1, "owners released after a webhook", func(r r) int { return r.Confirmed })
	line(1, "maintenance states written", func(r r) int { return r.States })
	line(1, "deletes and removals of finalizers with a copy", func(r r) int { return r.Copied })
	line(0, "more whose copies would have gone with the whole bus", func(r r) int { return r.CopyLost })
	line(0, "owners re-created before their cleanup ended", func(r r) int { return r.Inherited })
	line(0, "owners that were already gone when the whole bus was lost", func(r r) int { return r.Lost })
	line(0, "owners whose cleanup a restore of etcd broke off", func(r r) int { return r.Undone })
	line(0, "changes in the moment that a pause takes", func(r r) int { return r.Overruns })
	line(1, "samples of the status while work was stopped", func(r r) int { return r.Stopped })
	line(0, "violations", func(r r) int { return len(r.Violations) })
	samples := w.notes.of(w.fleets[0].name).Samples
	green := len(slices.DeleteFunc(slices.Clone(samples), func(s audit.Sample) bool { return !s.Green }))
	fmt.Fprintf(&text, "%7d of %d samples of one hub's status were green\n", green, len(samples))
	for _, reason := range approvable {
		fmt.Fprintf(&text, "%7d tasks held as %s until they were approved\n", w.notes.holdsFor(reason), reason)
	}
	w.takeovers.mu.Lock()
	defer w.takeovers.mu.Unlock()
	took := slices.Sorted(slices.Values(w.takeovers.samples))
	fmt.Fprintf(&text, "%7d tasks taken over from a killed or frozen worker", len(took))
	if n := len(took); n > 0 {
		fmt.Fprintf(&text, ": median %.1f s, 95th percentile %.1f s, worst %.1f s",
			took[n/2].Seconds(), took[n*95/100].Seconds(), took[n-1].Seconds())
	}
	return text.String()
}

// keep adds what the checker was told to the evidence.
func (w *world) keep(name string, run audit.Run) {
	encoded, err := json.Marshal(run)
	lab.Check(w.t, err)
	lab.Check(w.t, os.WriteFile(filepath.Join(evidence, name), encoded, 0o600))
}
