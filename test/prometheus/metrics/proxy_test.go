//go:build prometheus

package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, lab.Terraform) }

func TestPrometheusLosesADeletedTerraformAndKeepsItsHistory(t *testing.T) {
	// The feature makes Prometheus ask for protobuf.
	for format, flags := range map[string][]string{"OpenMetrics": nil, "protobuf": {"--enable-feature=native-histograms"}} {
		t.Run(format, func(t *testing.T) {
			h, controller := cluster.Use(t), lab.StartLeakyController(t)
			doomed, live := h.Create(lab.Terraform, "infra/doomed"), h.Create(lab.Terraform, "infra/live")
			controller.Reconcile(doomed, live)
			s := h.Run(fmt.Sprintf("rules: [{preset: flux-metrics, metrics: {proxy: {tofu: %q}}}]", controller.URL))
			p := lab.StartPrometheus(t, fmt.Sprintf(`
global: {scrape_interval: 2s, scrape_timeout: 2s}
scrape_configs:
  - {job_name: tofu, metrics_path: /proxy/tofu/metrics, static_configs: [{targets: [%q]}]}
`, strings.TrimPrefix(s.URL, "http://")), flags...)

			seriesOf := func(o lab.Object) string { return fmt.Sprintf(`{__name__=~"gotk_.*",name=%q}`, o.Name) }
			lab.Eventually(t, "the first scrape", func() bool { return len(p.Query(seriesOf(doomed))) == lab.SeriesPerObject })
			scrapes := func() int64 {
				count, err := p.Query("count_over_time(up[1h])")[0].Value[1].Int64()
				lab.Check(t, err)
				return count
			}

			doomed.Delete()
			before := scrapes()
			lab.Eventually(t, "two more scrapes", func() bool { return scrapes() >= before+2 })
			if left := p.Query(seriesOf(doomed)); len(left) > 0 {
				t.Errorf("%d series are left after two scrapes: %v", len(left), left)
			}
			if got := len(p.Query(seriesOf(live))); got != lab.SeriesPerObject {
				t.Errorf("the live object has %d series", got)
			}
			if got := len(p.Query("last_over_time(" + seriesOf(doomed) + "[1h])")); got != lab.SeriesPerObject {
				t.Errorf("the history has %d of the deleted object's series", got)
			}
		})
	}
}
