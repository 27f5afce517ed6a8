package gc

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/test/lab"
)

// BenchmarkDiscoveredHubs cleans up on one hub, alone and beside 100 that are discovered. Of those, 90
// are disguises of a second, empty API server, and 10 refuse connections.
func BenchmarkDiscoveredHubs(b *testing.B) {
	const hubs, down = 100, 10
	r, others := newRig(b), lab.NewCluster(b, lab.OCM...).Use(b)
	content, err := os.ReadFile(others.DirectKubeconfig())
	lab.Check(b, err)
	refusing := regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllString(string(content), lab.UnusedAddress())
	r.Create(lab.Namespace, "hubs")

	figures := inTurns(b, func(note func(string, float64)) {
		kubeconfigs := slices.Repeat([]string{lab.WriteFile(b, "down", refusing)}, down)
		for len(kubeconfigs) < hubs {
			kubeconfigs = append(kubeconfigs, others.Disguise())
		}
		s := r.startWith("hubs: [{name: own}]\ndiscover: {hubs: {namespace: hubs}}\n" +
			"rules: [{preset: ocm, budget: none, hubs: [own], hubSelector: sexton.dev/hub}]")
		defer s.Stop()
		note("alone-ms", median(r.held(15, usual), r.cleanUp).Seconds()*1000)
		alone := residentMB(s)
		secrets := r.CreateMany(lab.Secret, hubs, func(i int) (string, []string) {
			name := fmt.Sprint("hub-", i)
			return "hubs/" + name, []string{lab.Label(discover.HubLabel, name), lab.Kubeconfig(b, "kubeconfig", kubeconfigs[i])}
		})
		lab.EventuallyWithin(b, 2*time.Minute, "the hubs to be up", func() bool {
			time.Sleep(time.Second)
			return metric(s, "sexton_hub_up{", "#") == 1+hubs-down
		})
		cpu := cpuSeconds(s)
		time.Sleep(window)
		note("idle-%cpu", 100*(cpuSeconds(s)-cpu)/window.Seconds())
		note("ms", median(r.held(15, usual), r.cleanUp).Seconds()*1000)
		note("MB/hub", (residentMB(s)-alone)/hubs)
		lab.Check(b, lab.Parallel(hubs, func(i int) error { return remove(secrets[i]) }))
	})
	figures["x-alone"] = figures["ms"] / figures["alone-ms"]
	report(b, figures)
}

// BenchmarkSplitParts cleans up 100 clusters with the parts apart, on three NATS nodes that sync every
// write and speak TLS. The baseline is "sexton run".
func BenchmarkSplitParts(b *testing.B) {
	r := newRig(b)
	r.floor(r.fill(20, usual))
	split := func(workers int, note func(string, float64)) {
		nodes := lab.NewNATSCluster(b, lab.CurrentNATS, 3)
		nodes.Start()
		defer nodes.Kill()
		var parts []*lab.Sexton
		for _, args := range append([][]string{{"api"}, {"watcher"}}, slices.Repeat([][]string{{"worker", "gc"}}, workers)...) {
			part := lab.NewSexton(b, nodes.Config(nodes.Credentials)+withoutSnapshots, args...)
			part.Env = append(part.Env, "KUBECONFIG="+r.DirectKubeconfig())
			part.Start()
			defer part.Stop()
			parts = append(parts, part)
		}
		clusters := r.held(100, usual)
		r.settle(parts[0])
		used := func() (own, nats float64) {
			for _, part := range parts {
				own += cpuSeconds(part)
			}
			return own, nodes.CPUSeconds()
		}
		own, nats := used()
		prefix := fmt.Sprint(workers, "-worker-")
		note(prefix+"s", r.cleanUp(clusters).Seconds())
		lab.Eventually(b, "the tasks to end", func() bool { return len(parts[0].Tasks("limit=200&state="+string(apiv1.Done))) == 100 })
		ownAfter, natsAfter := used()
		note(prefix+"cpu-ms/cleanup", (ownAfter-own)*10)
		note(prefix+"nats-cpu-ms/cleanup", (natsAfter-nats)*10)
	}
	figures := inTurns(b, func(note func(string, float64)) {
		r.burst(r.startWith(withoutSnapshots), 100, "", note)
		split(1, note)
		split(2, note)
	})
	figures["1-worker-x"], figures["2-worker-x"] = figures["1-worker-s"]/figures["s"], figures["2-worker-s"]/figures["s"]
	report(b, figures)
}
