package gc

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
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

// inTurns runs a round three times, so that a drift of the machine or the server falls on all
// that it measures. It returns the median of each figure, and logs the rest.
func inTurns(b *testing.B, round func(note func(unit string, value float64))) map[string]float64 {
	all := map[string][]float64{}
	for range 3 {
		round(func(unit string, value float64) { all[unit] = append(all[unit], value) })
	}
	b.Log(roundsOf(all))
	medians := map[string]float64{}
	for unit, values := range all {
		medians[unit] = slices.Sorted(slices.Values(values))[len(values)/2]
	}
	return medians
}

func roundsOf(all map[string][]float64) (line string) {
	for _, unit := range slices.Sorted(maps.Keys(all)) {
		line += fmt.Sprintf("%s %.4g; ", unit, all[unit])
	}
	return line
}
