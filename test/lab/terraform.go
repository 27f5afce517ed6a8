package lab

import (
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Terraform is tofu-controller's kind.
var Terraform = Kind{
	Group: "infra.contrib.fluxcd.io", Version: "v1alpha2", Plural: "terraforms", Kind: "Terraform", Namespaced: true,
	Base: "spec: {interval: 1m, sourceRef: {kind: GitRepository, name: infra}}",
}

// SeriesPerObject is how many series a LeakyController has for one object.
const SeriesPerObject = 17

// LeakyController exports Flux's three families with the Go client, as a controller
// does, and never forgets an object.
type LeakyController struct {
	// URL is that of its metrics.
	URL      string
	Registry *prometheus.Registry

	condition, suspended *prometheus.GaugeVec
	duration             *prometheus.HistogramVec
}

// StartLeakyController serves metrics until the test ends.
func StartLeakyController(t T) *LeakyController {
	labels := []string{"kind", "namespace", "name"}
	c := &LeakyController{
		Registry: prometheus.NewRegistry(),
		condition: prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "gotk_reconcile_condition", Help: "The status of a condition."},
			append(labels, "type", "status")),
		suspended: prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "gotk_suspend_status", Help: "Whether it is suspended."}, labels),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gotk_reconcile_duration_seconds", Help: "How long a reconcile took.", Buckets: prometheus.ExponentialBucketsRange(0.01, 1800, 10),
		}, labels),
	}
	c.Registry.MustRegister(c.condition, c.suspended, c.duration)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(c.Registry, promhttp.HandlerOpts{EnableOpenMetrics: true}))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.URL = server.URL + "/metrics"
	return c
}

// Reconcile records each object as Ready=Unknown. It need not exist.
func (c *LeakyController) Reconcile(objects ...Object) {
	for _, o := range objects {
		for status, value := range map[string]float64{"True": 0, "False": 0, "Unknown": 1} {
			c.condition.WithLabelValues(o.Kind.Kind, o.Namespace, o.Name, "Ready", status).Set(value)
		}
		c.suspended.WithLabelValues(o.Kind.Kind, o.Namespace, o.Name).Set(0)
		c.duration.WithLabelValues(o.Kind.Kind, o.Namespace, o.Name).Observe(1.5)
	}
}

// SeriesOf returns the lines of a scrape in text that have the object's kind,
// namespace and name in the labels of those names.
func SeriesOf(scrape string, o Object) (lines []string) {
	for line := range strings.Lines(scrape) {
		if strings.Contains(line, `name="`+o.Name+`"`) && strings.Contains(line, `namespace="`+o.Namespace+`"`) &&
			strings.Contains(line, `kind="`+o.Kind.Kind+`"`) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}
