package gc

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/sexton-hq/sexton/test/lab"
)

func metric(s *lab.Sexton, prefix, except string) float64 {
	_, body := s.Fetch("/metrics")
	return total(body, prefix, except)
}

// total adds up the series whose line starts with prefix and lacks except.
func total(body, prefix, except string) (sum float64) {
	for line := range strings.Lines(body) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) && !strings.Contains(line, except) {
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			sum += value
		}
	}
	return sum
}

func requests(s *lab.Sexton) float64   { return metric(s, "sexton_hub_requests_total", `"watch"`) }
func cpuSeconds(s *lab.Sexton) float64 { return metric(s, "process_cpu_seconds_total", "#") }
func residentMB(s *lab.Sexton) float64 { return metric(s, "process_resident_memory_bytes", "#") / 1e6 }

// serverCPUSeconds returns what the API server and etcd have used.
func (r *rig) serverCPUSeconds() (sum float64) {
	client, err := rest.HTTPClientFor(r.Config)
	lab.Check(r.b, err)
	for _, server := range []string{r.Config.Host, r.Env.ControlPlane.Etcd.URL.String()} {
		request, err := http.NewRequestWithContext(r.b.Context(), http.MethodGet, strings.TrimSuffix(server, "/")+"/metrics", nil)
		lab.Check(r.b, err)
		response, err := client.Do(request)
		lab.Check(r.b, err)
		body, err := io.ReadAll(response.Body)
		lab.Check(r.b, errors.Join(err, response.Body.Close()))
		sum += total(string(body), "process_cpu_seconds_total", "#")
	}
	return sum
}

func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}
