//go:build chaos

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// TestCheckerCatchesABrokenBuild runs the same fleet against builds with safety
// rules taken out. They need no fault to do harm.
func TestCheckerCatchesABrokenBuild(t *testing.T) {
	mutants := []struct {
		name   string
		breaks audit.Rule
		edits  []lab.Edit
	}{
		// Either of these two rules alone would nearly always protect a successor.
		{"no successor check and no fence", audit.WrongDelete, []lab.Edit{
			{File: "internal/hub/inventory/inventory.go", Old: "return Holder{Live: live, Entry: row.Value}, err", New: "_ = row; return Holder{}, err"},
			{File: "internal/safety/policy/dependent.go", Old: "f.Object.CreationTimestamp.After(f.Fence)", New: "false"},
		}},
		{"all waves go at once", audit.EarlyWave, []lab.Edit{{File: "services/gc/collect.go", Old: "s.firstWave(remaining)", New: "remaining"}}},
		{"the finalizer goes during a wait", audit.EarlyFinalizer, []lab.Edit{{File: "internal/safety/policy/finalizer.go", Old: "return ended && ", New: "return "}}},
		{"a pause stops nothing", audit.Paused, []lab.Edit{{File: "internal/safety/brake/brake.go", Old: "if !paused {", New: "if true {"}}},
	}
	t.Parallel() // The builds are made during the short run, which mostly waits.
	var binaries []string
	for _, mutant := range mutants {
		binaries = append(binaries, lab.BuildWith(t, mutant.edits...))
	}
	takeClusters(t)
	for i, mutant := range mutants {
		t.Run(mutant.name, func(t *testing.T) {
			lab.UseBinary(t, binaries[i])
			f := newFleet(t, clusters[0], new(atomic.Int64))
			s := f.Run(edition{}.rules(newReceiver(t, newNotes()).keys))
			run := audit.Run{User: f.Gateway.User}
			if mutant.breaks == audit.Paused {
				s.CLI("pause")
				run.Pauses = []audit.Span{{From: time.Now(), To: time.Now().Add(patience)}}
			}
			ctx, stop := context.WithTimeout(t.Context(), patience)
			var churning sync.WaitGroup
			defer churning.Wait()
			defer stop()
			if mutant.breaks == audit.WrongDelete {
				lab.Check(t, f.overtake(ctx))
			}
			for number := range 8 {
				// Even numbers are ManagedClusters. Whatever becomes of them, only the log counts.
				churning.Go(func() {
					_ = f.churn(ctx, 2*number, rand.New(rand.NewPCG(1, uint64(number))), func() bool { return ctx.Err() != nil })
				})
			}
			lab.Eventually(t, "the checker to find that it "+string(mutant.breaks), func() bool {
				found := f.judge(run).Violations
				i := slices.IndexFunc(found, func(v audit.Violation) bool { return v.Rule == mutant.breaks })
				if i >= 0 {
					t.Log("caught:", found[i])
				}
				return i >= 0
			})
		})
	}
}

// overtake gives a name to a successor that stays, while the old owner's cleanup waits for an agent.
// The fleet's own successors are soon deleted, so on a busy machine they may all be gone in time.
func (f *fleet) overtake(ctx context.Context) error {
	old := clusterNamed(lab.Name("overtaken"))
	old.agents = map[int]time.Duration{0: stuck}
	successor := clusterNamed(old.owner.name)
	if err := f.found(ctx, &old); err != nil {
		return err
	}
	_, err := f.deleteOnceWatched(ctx, old)
	err = errors.Join(err, until(ctx, func() error {
		if seen := f.cached(old.dependents[0]); seen == nil || seen.DeletionTimestamp == nil {
			return errors.New("the cleanup did not begin")
		}
		return nil
	}), f.release(ctx, old.owner), f.createOwner(ctx, &successor))
	_, lastErr := f.createLast(ctx, old.owner.name)
	return errors.Join(err, lastErr, f.release(ctx, old.dependents[0]))
}
