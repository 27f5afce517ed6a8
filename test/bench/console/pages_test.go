package console

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const (
	taskCount     = 100_000
	eventsPerTask = 5
	rounds        = 21
)

// BenchmarkPages100k measures the requests behind each page, one after another, with
// 100,000 tasks and 500,000 events. The baseline is fetching the list without pages.
func BenchmarkPages100k(b *testing.B) {
	bus := lab.StartNATS(b)
	s := lab.NewSexton(b, bus.Config()+"hubs: [{name: eu, kubeconfig: none}]\nrules: [{preset: ocm}]", "api")
	s.Start()
	now := time.Now()
	past := func(i int) apiv1.Task {
		state := apiv1.Done
		if i%1000 == 0 {
			state = apiv1.Dead
		}
		return lab.PastTask("eu", fmt.Sprint("cluster-", i), state, now.Add(time.Duration(i-taskCount)*time.Second))
	}
	bus.StoreTasks(taskCount, past)
	bus.PublishMany(taskCount*eventsPerTask, func(i int) events.Event {
		t := past(i / eventsPerTask)
		return lab.TaskEvent(t, events.Type(events.TypePrefix+"task."+t.State), fmt.Sprint(i))
	})
	token := s.API().Token
	get := func(path string) string { return s.Call(token, "GET", path, "").Expect(200).Body }
	lab.Eventually(b, "the index", func() bool { return strings.Contains(get("/v1/tasks?limit=1"), fmt.Sprint(`"total":`, taskCount)) })

	started := time.Now()
	get("/v1/tasks")
	baseline := time.Since(started)
	var half apiv1.TaskList
	lab.Check(b, json.Unmarshal([]byte(get(fmt.Sprint("/v1/tasks?limit=", taskCount/2))), &half))

	b.Run("search-whole-log", func(b *testing.B) {
		started, requests := time.Now(), 0
		for page := (apiv1.EventPage{}); requests == 0 || page.Continue != ""; requests++ {
			body := get("/v1/events/search?find=ManifestWork+shop&continue=" + page.Continue)
			page = apiv1.EventPage{}
			lab.Check(b, json.Unmarshal([]byte(body), &page))
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(time.Since(started).Seconds(), "seconds")
		b.ReportMetric(float64(requests), "requests")
	})

	old := past(taskCount / 10).ID
	for _, page := range []struct {
		name string
		// The last path gives the page's list, of this many items.
		items int
		paths []string
	}{
		{"overview", 1, []string{"/console/api/activity", "/console/api/attention"}},
		{"tasks", 50, []string{"/v1/tasks?limit=50"}},
		{"tasks-halfway", 50, []string{"/v1/tasks?limit=50&continue=" + half.Continue}},
		{"tasks-by-name", 11, []string{"/v1/tasks?limit=50&search=cluster-4242"}},
		{"task", eventsPerTask, []string{"/v1/tasks/" + old, "/console/api/log?task=" + old}},
		{"events", 50, []string{"/console/api/log"}},
		{"events-rare-type", 50, []string{"/console/api/log?type=task.dead"}},
	} {
		b.Run(page.name, func(b *testing.B) {
			var took []time.Duration
			var body string
			for range rounds {
				started := time.Now()
				for _, path := range append([]string{"/console/api/session", "/v1/status"}, page.paths...) {
					body = get(path)
				}
				took = append(took, time.Since(started))
				time.Sleep(20 * time.Millisecond) // The token's rate limit is not what is measured.
			}
			var list struct{ Items, Groups []json.RawMessage }
			if lab.Check(b, json.Unmarshal([]byte(body), &list)); len(list.Items)+len(list.Groups) != page.items {
				b.Fatalf("%d items, want %d", len(list.Items)+len(list.Groups), page.items)
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1000*took[rounds/2].Seconds(), "median-ms")
			b.ReportMetric(1000*took[rounds-1].Seconds(), "worst-ms")
			b.ReportMetric(took[rounds/2].Seconds()/baseline.Seconds(), "x-unpaged")
		})
	}
}
