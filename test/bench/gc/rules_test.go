package gc

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

// anywhere finds a cluster's ConfigMaps by their content, so the API server cannot narrow the list.
const anywhere = `rules:
  - name: anywhere
    watch: {resources: [managedclusters.cluster.open-cluster-management.io]}
    finalizer: ` + lab.OCMFinalizer + `
    budget: none
    snapshots: false
    gc: {targets: [{resource: configmaps, namespace: "*", where: 'object.?data.?cluster.orValue("") == owner.name'}]}
`

// scattered returns clusters that have five ConfigMaps each, spread over ten namespaces.
func (r *rig) scattered(count int, parts ...string) []cluster {
	const each = 5
	prefix, clusters := lab.Name("c"), make([]cluster, count)
	name := func(i int) string { return fmt.Sprint(prefix, "-", i) }
	owners := r.CreateMany(lab.ManagedCluster, count, func(i int) (string, []string) {
		return name(i), []string{lab.Finalizers(lab.OCMFinalizer)}
	})
	objects := r.CreateMany(lab.ConfigMap, count*each, func(n int) (string, []string) {
		return fmt.Sprint("team-", n%10, "/", name(n/each), "-", n), append([]string{"data: {cluster: " + name(n/each) + "}"}, parts...)
	})
	for i, owner := range owners {
		clusters[i] = cluster{owner: owner, waves: [][]lab.Object{objects[i*each : (i+1)*each]}}
	}
	return clusters
}

// BenchmarkWhereAnywhere compares Sexton's CPU for ten times the owners and objects.
func BenchmarkWhereAnywhere(b *testing.B) {
	r := newRig(b)
	figures := inTurns(b, func(note func(string, float64)) {
		for _, count := range []int{50, 500} {
			s := r.startWith(anywhere)
			clusters := r.scattered(count)
			s.WaitInventory(r.Hub, lab.ManagedCluster)
			r.settle(s)
			cpu := cpuSeconds(s)
			r.cleanUp(clusters)
			r.settle(s)
			note(fmt.Sprint(count, "-cpu-s"), cpuSeconds(s)-cpu)
			s.Stop()
		}
	})
	figures["x-cpu"] = figures["500-cpu-s"] / figures["50-cpu-s"]
	report(b, figures)
}

// BenchmarkWhereWaiting has 20 such tasks wait while another ConfigMap is written once a second.
func BenchmarkWhereWaiting(b *testing.B) {
	const waiting = 20
	r := newRig(b)
	r.scattered(200)
	unrelated := r.Create(lab.ConfigMap, "team-0/unrelated")
	s := r.Run(anywhere) // Through the gateway, which tells a list of ConfigMaps from other reads.
	for _, c := range r.scattered(waiting, lab.Held) {
		c.owner.Delete()
	}
	lab.Eventually(b, "every task to wait", func() bool { return len(s.Tasks("state=waiting")) == waiting })
	time.Sleep(window) // Each task runs once more, within 15 s, for the changes that it has made itself.
	lists := func() float64 {
		return float64(len(r.Gateway.Requests(func(request lab.Request) bool {
			return request.Is("GET", "/api/v1/configmaps") && !request.Query.Has("watch")
		})))
	}
	listed, cpu := lists(), cpuSeconds(s)
	for i := range int(window.Seconds()) {
		unrelated.Patch(fmt.Sprintf("data: {write: %q}", fmt.Sprint(i)))
		time.Sleep(time.Second)
	}
	if listed == 0 {
		b.Fatal("the gateway has seen no list at all")
	}
	report(b, map[string]float64{"lists": lists() - listed, "cpu-s": cpuSeconds(s) - cpu})
}

// BenchmarkManyRules counts the requests from an owner's creation until it is gone. Each rule has a
// finalizer of its own, and one ConfigMap to delete.
func BenchmarkManyRules(b *testing.B) {
	r := newRig(b)
	figures := inTurns(b, func(note func(string, float64)) {
		for _, count := range []int{10, 100} {
			var rules strings.Builder
			for i := range count {
				fmt.Fprintf(&rules, `  - {name: r%d, finalizer: sexton.dev/r%[1]d, budget: none, watch: {resources: [%s]},
      gc: {targets: [{resource: configmaps, namespace: "${owner.name}", name: r%[1]d}]}}`+"\n", i, lab.ManagedCluster)
			}
			s, name := r.startWith("rules:\n"+rules.String()), lab.Name("c")
			objects := r.CreateMany(lab.ConfigMap, count, func(i int) (string, []string) { return fmt.Sprint(name, "/r", i), nil })
			r.settle(s)
			sent := requests(s)
			owner := r.Create(lab.ManagedCluster, name)
			for i := range count {
				owner.WaitFinalizer(fmt.Sprint("sexton.dev/r", i))
			}
			note(fmt.Sprint(count, "-s"), r.cleanUp([]cluster{{owner: owner, waves: [][]lab.Object{objects}}}).Seconds())
			r.settle(s)
			note(fmt.Sprint(count, "-requests"), requests(s)-sent)
			s.Stop()
		}
	})
	figures["x-requests"] = figures["100-requests"] / figures["10-requests"]
	report(b, figures)
}
