package gc

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

// BenchmarkManyClusters has the floor and Sexton take turns on one server. With 100 clusters, Sexton with
// snapshots, its writes alone and Kubernetes' own collector take theirs too.
func BenchmarkManyClusters(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			r := newRig(b)
			r.floor(r.fill(20, usual)) // To warm the server.
			figures := inTurns(b, func(note func(unit string, value float64)) {
				clusters := r.fill(count, usual)
				server := r.serverCPUSeconds()
				note("floor-s", r.floor(clusters).Seconds())
				note("floor-server-cpu-ms/cleanup", (r.serverCPUSeconds()-server)*1000/float64(count))
				r.burst(r.startWith(withoutSnapshots), count, "", note)
				if count == 100 {
					r.burst(r.start(), count, "snapshots-", note)
					note("writes-s", r.writesAlone(count).Seconds())
					note("collector-s", r.collector(count).Seconds())
				}
			})
			for _, who := range []string{"", "snapshots-", "writes-", "collector-"} {
				if took, ran := figures[who+"s"]; ran {
					figures[who+"x-floor"] = took / figures["floor-s"]
				}
			}
			report(b, figures)
		})
	}
}

// burst has Sexton clean up clusters all at once, and then stops it. Its costs count until it has fallen idle.
func (r *rig) burst(s *lab.Sexton, count int, prefix string, note func(unit string, value float64)) {
	defer s.Stop()
	clusters := r.held(count, usual)
	r.settle(s)
	sent, cpu, server := requests(s), cpuSeconds(s), r.serverCPUSeconds()
	note(prefix+"s", r.cleanUp(clusters).Seconds())
	r.settle(s)
	note(prefix+"requests/cleanup", (requests(s)-sent)/float64(count))
	note(prefix+"cpu-ms/cleanup", (cpuSeconds(s)-cpu)*1000/float64(count))
	note(prefix+"server-cpu-ms/cleanup", (r.serverCPUSeconds()-server)*1000/float64(count))
	note(prefix+"peak-MB", s.PeakMB())
	if stored := metric(s, "sexton_snapshots_bytes", "#"); (stored > 0) != (prefix != "") {
		r.b.Fatalf("%v bytes of snapshots", stored)
	} else if stored > 0 {
		note(prefix+"KB/cleanup", stored/1000/float64(count))
	}
}

// collector returns how long Kubernetes' garbage collector takes with no rate limit. It keeps no
// order, so only its time to remove everything is taken.
func (r *rig) collector(count int) time.Duration {
	owned := shape{works: usual.works, priorities: 1, owned: true}
	collect := func(clusters []cluster) time.Duration {
		started := time.Now()
		lab.Check(r.b, lab.Parallel(len(clusters), func(i int) error { return remove(clusters[i].owner) }))
		for _, c := range clusters {
			for _, object := range slices.Concat(c.waves...) {
				r.waitGone(object)
			}
		}
		return time.Since(started)
	}
	stop, err := r.StartControllers([]string{lab.GarbageCollector}, "--kube-api-qps=100000", "--kube-api-burst=100000")
	lab.Check(r.b, err)
	defer func() { lab.Check(r.b, stop()) }()
	clusters := r.fill(count, owned)
	collect(r.fill(1, owned)) // It is ready once it has collected something.
	return collect(clusters)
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
	figures := inTurns(b, func(note func(string, float64)) {
		note("floor-ms", median(r.fill(15, usual), r.floor).Seconds()*1000)
		s := r.startWith(withoutSnapshots)
		defer s.Stop()
		note("ms", median(r.held(15, usual), r.cleanUp).Seconds()*1000)
	})
	figures["x-floor"] = figures["ms"] / figures["floor-ms"]
	report(b, figures)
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
