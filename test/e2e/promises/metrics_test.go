package promises

import (
	"fmt"
	"go/ast"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestMetricsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		names := metricNames(t, released)
		var before, after surface
		// Each subtest leaves the hub empty for the next.
		ran := t.Run("released", func(t *testing.T) { before = scrapeAfterWork(t, released, released, names) }) &&
			t.Run("today", func(t *testing.T) { after = scrapeAfterWork(t, released, today, names) })
		if ran {
			expectKept(t, before, after, "sexton_tasks", "sexton_changes_total label forced")
		}
	})
}

var metricLiteral = regexp.MustCompile(`^"(sexton_[a-z_]+)"$`)

// metricNames returns the name of every metric in a release's source.
func metricNames(t *testing.T, released lab.Build) (names []string) {
	const sessionCookie = "sexton_session"
	inspectSource(t, released, func(node ast.Node) {
		literal, ok := node.(*ast.BasicLit)
		if !ok {
			return
		}
		match := metricLiteral.FindStringSubmatch(literal.Value)
		if match != nil && match[1] != sessionCookie {
			names = append(names, match[1])
		}
	})
	return names
}

// metricsOf reads the names, types and label names of Sexton's own metrics in a scrape.
func metricsOf(t *testing.T, scrape string) surface {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(scrape))
	lab.Check(t, err)
	s := newSurface()
	for name, family := range families {
		if !strings.HasPrefix(name, "sexton_") {
			continue
		}
		s.offers[name] = family.GetType().String()
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				s.offers[name+" label "+label.GetName()] = present
			}
		}
	}
	return s
}

// scrapeAfterWork gives a build work that brings out every metric, and waits for all of the names.
func scrapeAfterWork(t *testing.T, released, build lab.Build, names []string) (scraped surface) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	s := h.Prepare(bus.Config()+metricsConfig(t), "--tokens-file", testdata("tokens.yaml"))
	h.Grant(rulesOf(printedRoles(t, released, "--config", s.ConfigFile))...)
	s.Binary = build.Binary
	s.Start()
	doMeasuredWork(t, h, s, bus)

	var missing []string
	defer func() {
		if len(missing) > 0 {
			t.Errorf("these metrics never appeared: %v", missing)
		}
	}()
	lab.Eventually(t, "every metric of the release", func() bool {
		s.Fetch("/proxy/upstream/metrics")
		_, scrape := s.Fetch("/metrics")
		scraped = metricsOf(t, scrape)
		missing = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return scraped.offers[name] != "" })
		return len(missing) == 0
	})
	return scraped
}

func metricsConfig(t *testing.T) string {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, `tenant_ready{name="gone"} 1`)
	}))
	t.Cleanup(upstream.Close)
	return "rules:\n" + hostsRule + tenantsRule("plain", "stuckAfter: 1s") + fmt.Sprintf(`
- {preset: fleet-counts, counts: {write: status, backoff: 1h}}
- name: series
  watch: {resources: [tenants.example.com]}
  metrics: {labels: {name: name}, families: [tenant_ready], proxy: {upstream: %q}}
alertmanager: [{match: {alertname: FanFailed}, resource: hypervisors.kvm.cloud.sap, nameLabel: node, state: manual}]
notifications: [{name: ops, %s}]
`, upstream.URL, lab.NewReceiver(t, http.StatusOK).Keys)
}

func doMeasuredWork(t *testing.T, h *lab.Hub, s *lab.Sexton, bus *lab.NATS) {
	// One cleanup gets stuck, and one ends.
	newTenant(h, "plain", "stuck", lab.Held).owner.Delete()
	newTenant(h, "plain", "done").owner.Delete()

	// A message cannot be read.
	_, err := bus.JS.Publish(t.Context(), "sexton.log.default.owner.object_deleted.tenants.=.a", []byte("no event"))
	lab.Check(t, err)

	// An alert arrives. The calls also show that both kinds of entry in the tokens file work.
	alert := fmt.Sprintf(`{"alerts": [{"status": "firing", "startsAt": "2026-01-01T00:00:00Z",
		"labels": {"alertname": "FanFailed", "node": %q}}]}`, newHost(h).owner.Name)
	s.Call("a-maintenance-token-for-tests", http.MethodPost, "/v1/alertmanager", alert).Expect(http.StatusAccepted)
	s.Call("a-viewer-token-for-tests", http.MethodGet, "/v1/status", "").Expect(http.StatusOK)

	// A Fleet Cluster's counts are written, and then overwritten.
	fleet := h.CreateFleetCluster("fleet-default/" + lab.Name("cluster"))
	h.Deploy(fleet, "app", lab.Healthy(2).Status())
	fleet.WaitFor("to be counted", func(current *unstructured.Unstructured) bool {
		ready, _, _ := unstructured.NestedInt64(current.Object, "status", "resourceCounts", "ready")
		return ready == 2
	})
	fleet.Patch(lab.Healthy(7).Status(), "status")
}
