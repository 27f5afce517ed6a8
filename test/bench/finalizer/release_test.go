package finalizer

import (
	"fmt"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const count = 500

// stuckCluster creates a Cluster with terminating releases, and their charts.
func stuckCluster(h *lab.Hub, parts ...string) (owner lab.Object, releases, charts []lab.Object) {
	owner = h.Create(lab.CAPICluster, lab.Name("org")+"/prod")
	parts = append(parts, lab.FluxHeld, lab.FluxTarget(owner.Name))
	releases = h.CreateMany(lab.HelmRelease, count, func(i int) (string, []string) {
		return fmt.Sprint(owner.Namespace, "/app-", i), parts
	})
	charts = h.CreateMany(lab.HelmChart, count, func(i int) (string, []string) {
		return fmt.Sprint(owner.Namespace, "/", owner.Namespace, "-app-", i), []string{lab.FluxHeld, lab.FluxChartLabels(releases[i])}
	})
	for i, release := range releases {
		release.Patch("status: {helmChart: "+owner.Namespace+"/"+charts[i].Name+"}", "status")
		release.Delete()
	}
	return owner, releases, charts
}

func expectEmpty(b *testing.B, h *lab.Hub, namespace string) {
	if left := len(h.List(lab.HelmRelease, namespace)) + len(h.List(lab.HelmChart, namespace)); left > 0 {
		b.Fatalf("%d objects are left", left)
	}
}

// BenchmarkRelease500 measures from the moment that 500 releases are due until they
// and their charts are gone, with all of Flux down, so that every one is forced.
//
// Usually grace has suspended the releases by then. With no grace at all, that is
// part of the time too. The baseline is a hook's loop over one object after another,
// without kubectl's start-up, and with no suspending, checks, receipts or Events.
func BenchmarkRelease500(b *testing.B) {
	cluster := lab.NewCluster(b, lab.CAPIFlux...)
	for _, c := range []struct {
		name, part string
		changes    int
	}{{"suspended", "spec: {suspend: true}", 3 * count}, {"no-grace", "", 4 * count}} {
		b.Run(c.name, func(b *testing.B) {
			h := cluster.Use(b)
			hooked, releases, charts := stuckCluster(h, c.part)
			started := time.Now()
			for i, release := range releases {
				release.Release()
				charts[i].Remove()
			}
			baseline := time.Since(started)
			expectEmpty(b, h, hooked.Namespace)

			owner, _, _ := stuckCluster(h, c.part)
			s := h.Run(fmt.Sprintf("hubs: [{name: lab, kubeconfig: %q}]\nrules: [{preset: capi-flux, flux: {grace: 0s, forceAfter: 0s}}]", h.DirectKubeconfig()))
			started = time.Now()
			owner.Delete()
			done := s.WaitTask(owner, apiv1.Done, "Released")
			took := done.UpdatedAt.Sub(started)

			expectEmpty(b, h, owner.Namespace)
			if receipts, warnings := len(s.Receipts(owner)), len(h.List(lab.Event, owner.Namespace)); receipts != c.changes || warnings != c.changes-count {
				b.Fatalf("%d receipts and %d Events, want %d and %d", receipts, warnings, c.changes, c.changes-count)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took.Seconds(), "s")
			b.ReportMetric(baseline.Seconds(), "loop-s")
			b.ReportMetric(took.Seconds()/baseline.Seconds(), "x-loop")
		})
	}
}
