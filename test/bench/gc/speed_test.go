package gc

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

func BenchmarkManyClusters(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			r := newRig(b)
			r.floor(r.fill(20, usual)) // To warm the server.
			// The floor is the mean of a run before and one after, as the machine's speed
			// drifts and the server's history grows.
			var floor time.Duration
			var floorServer float64
			halfFloor := func() {
				clusters := r.fill(count, usual)
				server := r.serverCPUSeconds()
				floor += r.floor(clusters) / 2
				floorServer += (r.serverCPUSeconds() - server) / 2
			}
			halfFloor()
			s := r.start()
			clusters := r.held(count, usual)
			r.settle(s)
			sent, cpu, server := requests(s), cpuSeconds(s), r.serverCPUSeconds()
			took := r.cleanUp(clusters)
			r.settle(s)
			sent, cpu, server = requests(s)-sent, cpuSeconds(s)-cpu, r.serverCPUSeconds()-server
			peak, cleanups := s.PeakMB(), float64(count)
			s.Stop()
			halfFloor()
			report(b, map[string]float64{
				"s": took.Seconds(), "floor-s": floor.Seconds(), "x-floor": took.Seconds() / floor.Seconds(),
				"requests/cleanup": sent / cleanups, "cpu-ms/cleanup": cpu * 1000 / cleanups, "peak-MB": peak,
				"server-cpu-ms/cleanup": server * 1000 / cleanups, "floor-server-cpu-ms/cleanup": floorServer * 1000 / cleanups,
			})
		})
	}
}

// BenchmarkKubernetesCollector is the baseline of owner references. Kubernetes'
// collector keeps no order, so only its time to remove everything is taken.
func BenchmarkKubernetesCollector(b *testing.B) {
	for name, flags := range map[string][]string{"default": nil, "unlimited": {"--kube-api-qps=100000", "--kube-api-burst=100000"}} {
		b.Run(name, func(b *testing.B) {
			r, owned := newRig(b), shape{works: 20, priorities: 1, owned: true}
			collect := func(clusters []cluster) time.Duration {
				started := time.Now()
				lab.Check(b, lab.Parallel(len(clusters), func(i int) error { return remove(clusters[i].owner) }))
				for _, c := range clusters {
					for _, object := range slices.Concat(c.waves...) {
						r.waitGone(object)
					}
				}
				return time.Since(started)
			}
			r.floor(r.fill(20, usual))
			floor := r.floor(r.fill(100, usual))
			stop, err := r.StartControllers([]string{lab.GarbageCollector}, flags...)
			lab.Check(b, err)
			b.Cleanup(func() { lab.Check(b, stop()) })
			clusters := r.fill(100, owned)
			collect(r.fill(1, owned)) // It is ready once it has collected something.
			took := collect(clusters)
			report(b, map[string]float64{"s": took.Seconds(), "floor-s": floor.Seconds(), "x-floor": took.Seconds() / floor.Seconds()})
		})
	}
}

// median measures clusters one at a time, each on a server at rest.
func median(clusters []cluster, measure func([]cluster) time.Duration) time.Duration {
	var times []time.Duration
	for one := range slices.Chunk(clusters, 1) {
		time.Sleep(300 * time.Millisecond)
		times = append(times, measure(one))
	}
	slices.Sort(times)
	return times[len(times)/2]
}

func BenchmarkOneCluster(b *testing.B) {
	r := newRig(b)
	floor := median(r.fill(15, usual), r.floor)
	r.start()
	took := median(r.held(15, usual), r.cleanUp)
	report(b, map[string]float64{"ms": took.Seconds() * 1000, "floor-ms": floor.Seconds() * 1000, "x-floor": took.Seconds() / floor.Seconds()})
}

func BenchmarkHeldFinalizers(b *testing.B) {
	const hold, waves = 200 * time.Millisecond, 4
	r := newRig(b)
	r.start()
	r.RunAgent(hold, lab.AddOn, lab.Work)
	took := median(r.held(7, shape{works: 20, priorities: waves - 1, parts: []string{lab.Held}}), r.cleanUp)
	report(b, map[string]float64{"s": took.Seconds(), "x-agents": took.Seconds() / (waves * hold).Seconds()})
}

func BenchmarkHugeCluster(b *testing.B) {
	r, huge := newRig(b), shape{works: 20_000, priorities: 1}
	floor := r.floor(r.fill(1, huge))
	s := r.start()
	large, small := r.held(1, huge), r.held(1, usual)
	started := time.Now()
	lab.Check(b, remove(large[0].owner))
	r.waitGone(large[0].waves[1][0])
	meanwhile := r.cleanUp(small)
	took := r.finish(large).Sub(started)
	if r.revision(small[0].owner) > r.revision(large[0].owner) {
		b.Error("the small cluster had to wait for the large one")
	}
	report(b, map[string]float64{
		"s": took.Seconds(), "floor-s": floor.Seconds(), "x-floor": took.Seconds() / floor.Seconds(),
		"other-cluster-s": meanwhile.Seconds(), "peak-MB": s.PeakMB(),
	})
}
