package counts

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub/mirror"
)

var (
	resourcesDesc = prometheus.NewDesc("sexton_fleet_cluster_resources",
		"A Fleet Cluster's resources by state, from its own BundleDeployments.",
		[]string{"hub", "namespace", "cluster", "state"}, nil)
	overwrittenDesc = prometheus.NewDesc("sexton_fleet_cluster_overwritten",
		"1 for a Fleet Cluster whose counts Sexton has backed off from writing.",
		[]string{"hub", "namespace", "cluster"}, nil)
)

// collector builds each scrape from the books, so a Cluster's series go when it
// does, on every replica.
type collector struct {
	writes *prometheus.CounterVec

	mu       sync.Mutex
	counters sets.Set[*counter]
}

func newCollector() *collector {
	return &collector{counters: sets.New[*counter](), writes: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_fleet_count_writes_total",
		Help: "Writes of a Fleet Cluster's counts, by result: written, conflict or failed.",
	}, []string{"hub", "result"})}
}

// include exports a counter's series until ctx ends.
func (c *collector) include(ctx context.Context, counter *counter) {
	c.mu.Lock()
	c.counters.Insert(counter)
	c.mu.Unlock()
	<-ctx.Done()
	c.mu.Lock()
	c.counters.Delete(counter)
	c.mu.Unlock()
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- resourcesDesc
	out <- overwrittenDesc
	c.writes.Describe(out)
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	type name struct {
		hub string
		mirror.Key
	}
	// Two rules may select one Cluster, and a repeated series would fail the scrape.
	sums, contested := map[name]counts{}, map[name]bool{}
	c.mu.Lock()
	counters := c.counters.UnsortedList()
	c.mu.Unlock()
	for _, counter := range counters {
		counter.withBook(func(now time.Time) {
			if !counter.current() {
				return
			}
			for key, e := range counter.book.entries {
				n := name{counter.hub.Name, key}
				sums[n] = counter.book.sums[e.namespace]
				contested[n] = contested[n] || counter.book.contested(now, e)
			}
		})
	}
	for n, sum := range sums {
		for i, state := range fieldNames {
			out <- prometheus.MustNewConstMetric(resourcesDesc, prometheus.GaugeValue, float64(sum[i]),
				n.hub, n.Namespace, n.Name, state)
		}
		if contested[n] {
			out <- prometheus.MustNewConstMetric(overwrittenDesc, prometheus.GaugeValue, 1, n.hub, n.Namespace, n.Name)
		}
	}
	c.writes.Collect(out)
}
