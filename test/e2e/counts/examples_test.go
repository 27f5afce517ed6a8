package counts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, lab.Fleet...) }

// list returns the part for a status list, with the objects numbered from first to last.
func list(name string, first, last int, more string) string {
	var entries []string
	for i := first; i <= last; i++ {
		entries = append(entries, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, namespace: app, name: c%d, %s}", i, more))
	}
	return fmt.Sprintf("status: {%s: [%s]}", name, strings.Join(entries, ", "))
}

func live(count int) string { return list("resources", 1, count, "") }
func nonReady(count int) string {
	return list("nonReadyStatus", 1, count, "summary: {state: updating}")
}
func changed(number int, how string) string {
	return list("modifiedStatus", number, number, how)
}

type deployment struct {
	lists []string
	// reported is what an agent from v0.12 adds to the lists.
	reported lab.Counts
}

func TestWorkedExamples(t *testing.T) {
	const patched = `patch: '{"data":{"a":"b"}}'`
	one := func(reported lab.Counts, lists ...string) []deployment { return []deployment{{lists, reported}} }
	examples := map[string]struct {
		deployments []deployment
		// fromLists is the sum for an old agent. withCounts is set where that for a new one differs.
		fromLists, withCounts lab.Counts
	}{
		"none": {},
		"overlapping": {
			deployments: append(one(lab.Healthy(3), live(3)), one(lab.Healthy(2), live(2))...), fromLists: lab.Healthy(5),
		},
		"non-ready": {
			deployments: one(lab.Counts{DesiredReady: 3, Ready: 2, NotReady: 1}, live(3), nonReady(1)),
			fromLists:   lab.Counts{DesiredReady: 3, Ready: 2, NotReady: 1},
		},
		"patched": {
			deployments: one(lab.Counts{DesiredReady: 3, Ready: 2, Modified: 1}, live(3), changed(1, patched)),
			fromLists:   lab.Counts{DesiredReady: 3, Ready: 2, Modified: 1},
		},
		"missing": {
			deployments: one(lab.Counts{DesiredReady: 3, Ready: 2, Missing: 1}, live(2), changed(3, "missing: true")),
			fromLists:   lab.Counts{DesiredReady: 3, Ready: 2, Missing: 1},
		},
		"orphan": {
			deployments: one(lab.Counts{DesiredReady: 2, Ready: 2, Orphaned: 1}, live(2), changed(3, "delete: true")),
			fromLists:   lab.Counts{DesiredReady: 2, Ready: 2, Orphaned: 1},
		},
		"non-ready-and-patched": {
			deployments: one(lab.Counts{DesiredReady: 2, Ready: 1, Modified: 1}, live(2), nonReady(1), changed(1, patched)),
			fromLists:   lab.Counts{DesiredReady: 2, Ready: 1, Modified: 1},
		},
		"cut": {
			deployments: one(lab.Counts{DesiredReady: 15, Ready: 3, NotReady: 12}, live(15), nonReady(10)),
			fromLists:   lab.Counts{DesiredReady: 15, NotReady: 10, Unknown: 5}, withCounts: lab.Counts{DesiredReady: 15, Ready: 3, NotReady: 12},
		},
		"exactly-ten": {
			deployments: one(lab.Counts{DesiredReady: 15, Ready: 5, NotReady: 10}, live(15), nonReady(10)),
			fromLists:   lab.Counts{DesiredReady: 15, NotReady: 10, Unknown: 5}, withCounts: lab.Counts{DesiredReady: 15, Ready: 5, NotReady: 10},
		},
		"zeros-from-the-controller": {deployments: one(lab.Counts{}, live(3)), fromLists: lab.Healthy(3)},
		"healthy":                   {deployments: one(lab.Healthy(3), live(3)), fromLists: lab.Healthy(3)},
		"cut-orphans": {
			deployments: one(lab.Counts{DesiredReady: 2, Ready: 2, Orphaned: 11}, live(2), list("modifiedStatus", 3, 12, "delete: true")),
			fromLists:   lab.Counts{DesiredReady: 2, Orphaned: 10, Unknown: 2}, withCounts: lab.Counts{DesiredReady: 2, Ready: 2, Orphaned: 11},
		},
		"owned-by-another": {
			deployments: one(lab.Counts{DesiredReady: 2, Ready: 1, Missing: 1}, live(2), changed(1, "missing: true, exist: true")),
			fromLists:   lab.Counts{DesiredReady: 2, Ready: 1, Missing: 1},
		},
	}

	h := cluster.Use(t)
	s := h.Run("", "--preset", "fleet-counts")
	clusters, wants := map[string]lab.Object{}, map[string]lab.Counts{}
	for name, example := range examples {
		old, current := h.CreateFleetCluster("old/"+name), h.CreateFleetCluster("new/"+name)
		for _, d := range example.deployments {
			h.Deploy(old, lab.Name("bundle"), d.lists...)
			h.Deploy(current, lab.Name("bundle"), append(d.lists, d.reported.Status())...)
		}
		if example.withCounts == (lab.Counts{}) {
			example.withCounts = example.fromLists
		}
		clusters[old.String()], wants[old.String()] = old, example.fromLists
		clusters[current.String()], wants[current.String()] = current, example.withCounts
	}
	for name, want := range wants {
		waitPublished(t, s, clusters[name], want)
		clusters[name].WaitCounts(want)
	}
	const zeros = `{"desiredReady":0,"missing":0,"modified":0,"notReady":0,"orphaned":0,"ready":0,"unknown":0,"waitApplied":0}`
	if got := h.Object(lab.FleetCluster, "new/none").Get().GetAnnotations()[lab.CountsAnnotation]; got != zeros {
		t.Errorf("a Cluster with nothing has the annotation %s", got)
	}
}

func TestAGitRepoThatSpansClustersCountsOnceForEach(t *testing.T) {
	h := cluster.Use(t)
	var clusters []lab.Object
	for range 3 {
		c := h.CreateFleetCluster("spanned/" + lab.Name("cluster"))
		h.Deploy(c, "fleet-agent", live(7))
		for repo := range 10 {
			h.Deploy(c, fmt.Sprint("repo-", repo), live(11))
		}
		clusters = append(clusters, c)
	}
	h.Run("", "--preset", "fleet-counts")
	for _, c := range clusters {
		c.WaitCounts(lab.Healthy(117))
	}
	if writes := len(h.Gateway.Requests(clusterWrites)); writes != len(clusters) {
		t.Errorf("%d writes at the start, for %d Clusters", writes, len(clusters))
	}
}
