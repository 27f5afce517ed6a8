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

// TestCheckerCatchesABrokenBuild runs the same fleet against builds that each lack
// one safety rule. They need no fault to do harm.
func TestCheckerCatchesABrokenBuild(t *testing.T) {
	for _, mutant := range []struct {
		name, file, old, broken string
		breaks                  audit.Rule
	}{{
		name: "a successor is overlooked", breaks: audit.WrongDelete, file: "internal/task/runner/look.go",
		old: "return live, row.Value, err", broken: "_ = row; return nil, nil, err",
	}, {
		name: "all waves go at once", breaks: audit.EarlyWave, file: "services/gc/collect.go",
		old: "s.firstWave(remaining)", broken: "remaining",
	}, {
		name: "the finalizer goes during a wait", breaks: audit.EarlyFinalizer, file: "internal/action/execute.go",
		old: "err == nil && outcome.Ended()", broken: "err == nil",
	}} {
		t.Run(mutant.name, func(t *testing.T) {
			binary := buildWith(t, mutant.file, mutant.old, mutant.broken)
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

// buildWith builds sexton with one piece of a file replaced, and leaves the tree alone.
func buildWith(t *testing.T, file, old, replacement string) string {
	path := filepath.Join(lab.Root(), file)
	source, err := os.ReadFile(path)
	lab.Check(t, err)
	if count := strings.Count(string(source), old); count != 1 {
		t.Fatalf("%s has %q %d times, not once; point this mutant at where the rule is now", file, old, count)
	}
	patched := lab.WriteFile(t, filepath.Base(file), strings.Replace(string(source), old, replacement, 1))
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {path: patched}})
	lab.Check(t, err)
	binary := filepath.Join(t.TempDir(), "sexton")
	build := exec.CommandContext(t.Context(), "go", "build", "-overlay", lab.WriteFile(t, "overlay.json", string(overlay)), "-ldflags=-s -w", "-o", binary, "./cmd/sexton")
	build.Dir = lab.Root()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the mutant: %v\n%s", err, output)
	}
	return binary
}
