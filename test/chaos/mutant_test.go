//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// TestCheckerCatchesABrokenBuild runs the same fleet against builds with safety
// rules taken out. They need no fault to do harm.
func TestCheckerCatchesABrokenBuild(t *testing.T) {
	for _, mutant := range []struct {
		name   string
		breaks audit.Rule
		edits  []edit
	}{
		// Either of these two rules alone would nearly always protect a successor.
		{"no successor check and no fence", audit.WrongDelete, []edit{
			{"internal/task/runner/look.go", "return live, row.Value, err", "_ = row; return nil, nil, err"},
			{"internal/action/attempt.go", "object.CreationTimestamp.After(a.Fence)", "false"},
		}},
		{"all waves go at once", audit.EarlyWave, []edit{{"services/gc/collect.go", "s.firstWave(remaining)", "remaining"}}},
		{"the finalizer goes during a wait", audit.EarlyFinalizer, []edit{{"internal/action/execute.go", "err == nil && outcome.Ended()", "err == nil"}}},
	} {
		t.Run(mutant.name, func(t *testing.T) {
			binary := buildWith(t, mutant.edits)
			sound := lab.Binary
			lab.Binary = func() (string, error) { return binary, nil }
			defer func() { lab.Binary = sound }()

			f, judge := newFleet(t, clusters[0], new(atomic.Int64)), clusters[0].judge(t)
			f.Run(rules)
			ctx, stop := context.WithCancel(t.Context())
			var churning sync.WaitGroup
			defer churning.Wait()
			defer stop()
			for number := range 24 {
				// Even numbers are ManagedClusters. Whatever becomes of them, only the log counts.
				churning.Go(func() {
					_ = f.churn(ctx, 2*number, rand.New(rand.NewPCG(1, uint64(number))), func() bool { return false })
				})
			}
			lab.Eventually(t, "the checker to find that it "+string(mutant.breaks), func() bool {
				found := judge(audit.Run{User: f.Gateway.User}).Violations
				i := slices.IndexFunc(found, func(v audit.Violation) bool { return v.Rule == mutant.breaks })
				if i >= 0 {
					t.Log("caught:", found[i])
				}
				return i >= 0
			})
		})
	}
}

// edit replaces the one occurrence of old in a file.
type edit struct{ file, old, replacement string }

// buildWith builds sexton with edits, and leaves the tree alone.
func buildWith(t *testing.T, edits []edit) string {
	patched := map[string]string{}
	for _, e := range edits {
		path := filepath.Join(lab.Root(), e.file)
		source, err := os.ReadFile(path)
		lab.Check(t, err)
		if count := strings.Count(string(source), e.old); count != 1 {
			t.Fatalf("%s has %q %d times, not once; point this edit at where the rule is now", e.file, e.old, count)
		}
		patched[path] = lab.WriteFile(t, filepath.Base(path), strings.Replace(string(source), e.old, e.replacement, 1))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": patched})
	lab.Check(t, err)
	binary := filepath.Join(t.TempDir(), "sexton")
	build := exec.CommandContext(t.Context(), "go", "build", "-overlay", lab.WriteFile(t, "overlay.json", string(overlay)), "-ldflags=-s -w", "-o", binary, "./cmd/sexton")
	build.Dir = lab.Root()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the mutant: %v\n%s", err, output)
	}
	return binary
}
