package scan

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/inspect/scan"
	"github.com/sexton-hq/sexton/test/lab"
)

const (
	types, groups = 200, 20
	objects       = 50_000
	stuck         = 100
)

// loop is the usual way to see everything. It prints tables, which is its fastest form.
const loop = `kubectl api-resources --verbs=list -o name | xargs -n 1 kubectl get --show-kind --ignore-not-found -A`

// BenchmarkScan sweeps 200 custom types with 50,000 objects of about 1 KB in 100 namespaces.
// After a run of each to warm the server, it takes the medians of three runs in turn. It needs Linux.
func BenchmarkScan(b *testing.B) {
	kinds := make([]lab.Kind, types)
	for i := range kinds {
		kinds[i] = lab.Kind{
			Group: fmt.Sprintf("g%d.example.com", i%groups), Version: "v1",
			Plural: fmt.Sprintf("thing%ds", i), Kind: fmt.Sprint("Thing", i), Namespaced: true,
		}
	}
	cluster := lab.NewCluster(b, kinds...)
	h := cluster.Use(b)
	defer h.Abandon()
	spec := "spec: {text: " + strings.Repeat("x", 600) + "}"
	for i, kind := range kinds {
		h.CreateMany(kind, objects/types, func(j int) (string, []string) {
			return fmt.Sprintf("team-%d/object-%d", j%100, j), []string{spec, lab.Label("app", "shop"), lab.Held}
		})
		if i < stuck {
			h.Object(kind, "team-0/object-0").Delete()
		}
	}
	binary, err := lab.Binary()
	lab.Check(b, err)
	kubectl, err := lab.Program("kubectl")
	lab.Check(b, err)
	env := []string{
		"PATH=" + filepath.Dir(kubectl) + ":" + os.Getenv("PATH"), "HOME=" + b.TempDir(),
		"KUBECONFIG=" + lab.WriteFile(b, "kubeconfig", string(cluster.Env.KubeConfig)),
	}
	run := func(program string, args ...string) (out []byte, seconds, peakMB float64) {
		command := exec.CommandContext(b.Context(), program, args...)
		command.Env = env
		started := time.Now()
		out, err := command.Output()
		lab.Check(b, err)
		return out, time.Since(started).Seconds(), float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6
	}

	var ours, theirs []float64
	var peak float64
	for range 4 {
		out, seconds, used := run(binary, "scan", "-o", "json")
		var printed struct{ Hubs []scan.Report }
		lab.Check(b, json.Unmarshal(out, &printed))
		if r := printed.Hubs[0]; r.Objects < objects || r.StuckCount != stuck || len(r.Unread) > 0 {
			b.Fatalf("the scan saw %d objects, %d of them stuck, and missed %q", r.Objects, r.StuckCount, r.Unread)
		}
		ours, peak = append(ours, seconds), max(peak, used)
		out, seconds, _ = run("sh", "-c", loop)
		if listed := strings.Count(string(out), "/object-"); listed != objects {
			b.Fatalf("kubectl listed %d objects", listed)
		}
		theirs = append(theirs, seconds)
	}
	b.Logf("scan %.2f s, kubectl %.1f s", ours, theirs)
	median := func(runs []float64) float64 { return slices.Sorted(slices.Values(runs[1:]))[1] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "s")
	b.ReportMetric(median(theirs), "kubectl-s")
	b.ReportMetric(median(theirs)/median(ours), "x-faster")
	b.ReportMetric(peak, "peak-MB")
}
