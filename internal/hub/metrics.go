package hub

import "github.com/prometheus/client_golang/prometheus"

var requestsDesc = prometheus.NewDesc("sexton_hub_requests_total",
	"Requests that this process has sent to the hub.", []string{"hub", "verb"}, nil)

// Describe implements prometheus.Collector.
func (s *Set) Describe(out chan<- *prometheus.Desc) { out <- requestsDesc }

// Collect implements prometheus.Collector.
func (s *Set) Collect(out chan<- prometheus.Metric) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.opened {
		for verb, count := range h.transport.counts() {
			out <- prometheus.MustNewConstMetric(requestsDesc, prometheus.CounterValue, float64(count), h.Name, verb)
		}
	}
}
