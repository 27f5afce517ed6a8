package metrics

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/sexton-hq/sexton/test/lab"
)

// objects have a little over 100,000 series. Every second one has been deleted.
const objects = 100_000/lab.SeriesPerObject + 2

// get scrapes as Prometheus does, with gzip.
func get(b *testing.B, url string, format expfmt.Format) (body string, took time.Duration) {
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
	lab.Check(b, err)
	request.Header.Set("Accept", string(format))
	started := time.Now()
	response, err := http.DefaultClient.Do(request)
	lab.Check(b, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	lab.Check(b, err)
	return string(content), time.Since(started)
}

// BenchmarkFilter100000Series times whole scrapes through the proxy, of an upstream
// that has its answer ready. The first also confirms each deletion with the hub. The
// baseline is only to parse the same series from text with expfmt, with no HTTP.
func BenchmarkFilter100000Series(b *testing.B) {
	h, controller := lab.NewCluster(b, lab.Terraform).Use(b), lab.StartLeakyController(b)
	controller.Reconcile(h.CreateMany(lab.Terraform, objects/2, func(i int) (string, []string) { return fmt.Sprint("infra/live-", i), nil })...)
	for i := range objects / 2 {
		controller.Reconcile(h.Object(lab.Terraform, fmt.Sprint("infra/gone-", i)))
	}
	text, _ := get(b, controller.URL, expfmt.NewFormat(expfmt.TypeTextPlain))
	parser, started := expfmt.NewTextParser(model.UTF8Validation), time.Now()
	_, err := parser.TextToMetricFamilies(strings.NewReader(text))
	lab.Check(b, err)
	baseline := time.Since(started)

	for _, c := range []struct {
		name string
		kind expfmt.FormatType
	}{{"text", expfmt.TypeTextPlain}, {"openmetrics", expfmt.TypeOpenMetrics}, {"protobuf", expfmt.TypeProtoDelim}} {
		b.Run(c.name, func(b *testing.B) {
			format := expfmt.NewFormat(c.kind)
			whole, _ := get(b, controller.URL, format)
			upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", string(format))
				fmt.Fprint(w, whole)
			}))
			defer upstream.Close()
			s := lab.NewSexton(b, fmt.Sprintf("rules: [{preset: flux-metrics, metrics: {proxy: {tofu: %q}}}]", upstream.URL), "run")
			s.Env = append(s.Env, "KUBECONFIG="+h.DirectKubeconfig())
			h.Grant(lab.Roles(b, "--config", s.ConfigFile)...)
			s.Start()

			times := make([]time.Duration, 6)
			for i := range times {
				var body string
				body, times[i] = get(b, s.URL+"/proxy/tofu/metrics", format)
				if strings.Contains(body, "gone-") || strings.Count(body, "live-") != strings.Count(whole, "live-") {
					b.Fatalf("scrape %d has the wrong series", i)
				}
			}
			median := slices.Sorted(slices.Values(times[1:]))[2]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[0].Seconds(), "s-first")
			b.ReportMetric(median.Seconds(), "s-median")
			b.ReportMetric(median.Seconds()/baseline.Seconds(), "x-parse")
		})
	}
}
