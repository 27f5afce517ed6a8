package counts

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/test/lab"
)

func clusterWrites(r lab.Request) bool {
	return lab.Writes(r) && strings.Contains(r.Path, "/clusters/")
}

func writesTo(h *lab.Hub, c lab.Object) int {
	return len(h.Gateway.Requests(func(r lab.Request) bool {
		return clusterWrites(r) && strings.HasSuffix(strings.TrimSuffix(r.Path, "/status"), "/"+c.Name)
	}))
}

func newCluster(h *lab.Hub, parts ...string) lab.Object {
	return h.CreateFleetCluster("fleet-default/"+lab.Name("cluster"), parts...)
}

func waitPublished(t *testing.T, s *lab.Sexton, c lab.Object, want lab.Counts) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the gauge of %s to be %+v", c, want), func() bool {
		got, ok := s.PublishedCounts(c)
		return ok && got == want
	})
}

func waitUnpublished(t *testing.T, s *lab.Sexton, c lab.Object) {
	t.Helper()
	lab.Eventually(t, "the gauge of "+c.String()+" to go", func() bool { _, ok := s.PublishedCounts(c); return !ok })
}

// outlast waits until any write that was to be made so far has been. It sends two
// Clusters after them in turn, as each write is put off by up to twice the least delay.
func outlast(t *testing.T, h *lab.Hub) {
	t.Helper()
	for range 2 {
		marker := newCluster(h)
		lab.Eventually(t, "a later write", func() bool { return writesTo(h, marker) > 0 })
	}
}

func TestCountsFollowBundleDeploymentsOnEveryReplica(t *testing.T) {
	h := cluster.Use(t)
	config := lab.StartNATS(t).Config() + "rules: [{preset: fleet-counts}]"
	replicas := []*lab.Sexton{h.Run(config), h.Run(config)}
	c, neighbour := newCluster(h), newCluster(h)
	h.Deploy(neighbour, "shop", lab.Healthy(7).Status())
	expect := func(want lab.Counts) {
		t.Helper()
		c.WaitCounts(want)
		for _, replica := range replicas {
			waitPublished(t, replica, c, want)
		}
	}

	shop, mail := h.Deploy(c, "shop", lab.Healthy(3).Status()), h.Deploy(c, "mail", lab.Healthy(2).Status())
	expect(lab.Healthy(5))
	mail.Patch(lab.Held)
	mail.Delete()
	shop.Patch(lab.Counts{DesiredReady: 3, Ready: 1, Modified: 1, WaitApplied: 1}.Status(), "status")
	expect(lab.Counts{DesiredReady: 5, Ready: 3, Modified: 1, WaitApplied: 1})
	mail.Release()
	expect(lab.Counts{DesiredReady: 3, Ready: 1, Modified: 1, WaitApplied: 1})
	c.Patch("status: {namespace: "+lab.DeploymentNamespace(neighbour)+"}", "status")
	expect(lab.Healthy(7))

	c.Delete()
	for _, replica := range replicas {
		waitUnpublished(t, replica, c)
		waitPublished(t, replica, neighbour, lab.Healthy(7))
		if strings.Contains(replica.Log(), "overwritten") {
			t.Errorf("the replicas took each other for a rival")
		}
	}
}

func TestTwoReplicasShareTheWrites(t *testing.T) {
	h := cluster.Use(t)
	config := lab.StartNATS(t).Config() + "rules: [{preset: fleet-counts}]"
	h.Run(config)
	h.Run(config)
	var clusters []lab.Object
	for range 30 {
		clusters = append(clusters, newCluster(h))
	}
	for _, c := range clusters {
		c.WaitCounts(lab.Counts{})
	}
	outlast(t, h)
	if writes := len(h.Gateway.Requests(clusterWrites)); writes >= 2*len(clusters) {
		t.Errorf("%d writes for %d Clusters", writes, len(clusters))
	}
}

func TestOnlyWrongCountsOfSelectedClustersAreWritten(t *testing.T) {
	h := cluster.Use(t)
	right, garbled := newCluster(h), newCluster(h, lab.Annotation(lab.CountsAnnotation, "{"))
	protected, unselected := newCluster(h, lab.Label("sexton.dev/protect", "true")), newCluster(h, lab.Label("skip", "yes"))
	unregistered := h.Create(lab.FleetCluster, "fleet-default/unregistered")
	shop := h.Deploy(right, "shop", lab.Healthy(3).Status())
	s := h.Run(`rules: [{preset: fleet-counts, watch: {selector: "!skip"}}]`)
	right.WaitCounts(lab.Healthy(3))
	garbled.WaitCounts(lab.Counts{})

	s.Stop()
	s.Start()
	right.Patch(lab.Label("touched", "yes"))
	shop.Patch("status: {release: v2}", "status")
	outlast(t, h)
	for c, want := range map[*lab.Object]int{&right: 1, &garbled: 1, &protected: 0, &unselected: 0, &unregistered: 0} {
		if got := writesTo(h, *c); got != want {
			t.Errorf("%s was written %d times, not %d", c, got, want)
		}
	}
	waitPublished(t, s, protected, lab.Counts{})
	waitUnpublished(t, s, unselected)
	waitUnpublished(t, s, unregistered)

	right.Patch("metadata: {annotations: null}")
	right.WaitCounts(lab.Healthy(3))
}

func TestNoneAndADryRunOnlyPublish(t *testing.T) {
	h := cluster.Use(t)
	c := newCluster(h)
	h.Deploy(c, "shop", lab.Healthy(3).Status())
	s := h.Run("rules: [{preset: fleet-counts, counts: {write: none}}, {preset: fleet-counts, name: trial, dryRun: true}]")
	waitPublished(t, s, c, lab.Healthy(3))
	lab.Eventually(t, "the dry run's report", func() bool { return strings.Contains(s.Log(), "would write") })
	if writes := h.Gateway.Requests(clusterWrites); len(writes) > 0 {
		t.Errorf("wrote %v", writes)
	}
}

func TestAPauseAndAFailureOnlyPutAWriteOff(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
retry: {initial: 100ms, max: 200ms}
rules:
  - {preset: fleet-counts, name: paused, watch: {selector: paused}}
  - {preset: fleet-counts, watch: {selector: "!paused"}}
`)
	s.CLI("pause", "--rule", "paused")
	c := newCluster(h, lab.Label("paused", "yes"))
	waitPublished(t, s, c, lab.Counts{})
	outlast(t, h)
	if writesTo(h, c) > 0 {
		t.Fatalf("a paused rule wrote")
	}

	h.Gateway.Fail(http.StatusInternalServerError, clusterWrites)
	s.CLI("resume", "--rule", "paused", "--yes")
	lab.Eventually(t, "a second try", func() bool { return writesTo(h, c) >= 2 })
	h.Gateway.Intercept(nil)
	c.WaitCounts(lab.Counts{})
}

func TestAGapPublishesNothingAndIsCaughtUp(t *testing.T) {
	h := cluster.Use(t)
	c := newCluster(h)
	h.Deploy(c, "shop", lab.Healthy(3).Status())
	mail := h.Deploy(c, "mail", lab.Healthy(2).Status())
	s := h.Run("", "--preset", "fleet-counts")
	c.WaitCounts(lab.Healthy(5))

	h.Gateway.Fail(http.StatusServiceUnavailable, func(r lab.Request) bool { return strings.HasSuffix(r.Path, "/bundledeployments") })
	h.Gateway.Cut()
	waitUnpublished(t, s, c)
	if status, _ := s.Fetch("/readyz"); status == http.StatusOK {
		t.Errorf("it is ready without its BundleDeployments")
	}
	mail.Delete()
	late := newCluster(h)
	h.Deploy(late, "shop", lab.Healthy(1).Status())
	h.Gateway.Intercept(nil)
	c.WaitCounts(lab.Healthy(3))
	late.WaitCounts(lab.Healthy(1))
	if writes := writesTo(h, late); writes != 1 {
		t.Errorf("the new Cluster was written %d times", writes)
	}
}

func TestTheStatusIsLeftToAFleetThatKeepsOverwritingIt(t *testing.T) {
	h := cluster.Use(t)
	c := newCluster(h)
	shop := h.Deploy(c, "shop", lab.Healthy(3).Status())
	s := h.Run("rules: [{preset: fleet-counts, counts: {write: status, backoff: 100ms}}]")
	for range 3 {
		c.WaitFor("to have the right status", func(u *unstructured.Unstructured) bool {
			counts, _, _ := unstructured.NestedMap(u.Object, "status", "resourceCounts")
			return len(counts) == 8 && counts["ready"] == int64(3)
		})
		c.Patch(lab.Healthy(9).Status(), "status")
	}
	lab.Eventually(t, "Sexton to say that it has stopped", func() bool {
		_, own := s.Fetch("/metrics")
		return strings.Contains(s.Log(), "stopped writing") && strings.Contains(own, `sexton_fleet_cluster_overwritten{cluster="`+c.Name) &&
			slices.Contains(c.EventReasons(), "CountsOverwritten")
	})

	shop.Patch(lab.Healthy(4).Status(), "status")
	waitPublished(t, s, c, lab.Healthy(4))
	outlast(t, h)
	if writes := writesTo(h, c); writes != 3 {
		t.Errorf("%d writes", writes)
	}
	if _, annotated := lab.AnnotatedCounts(c.Get()); annotated {
		t.Errorf("the annotation was written too")
	}
}
