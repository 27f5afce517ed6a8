//go:build browser

package browser

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestTheOverviewTellsTheTruth(t *testing.T) {
	s := startSite(t, `rules:
  - preset: ocm
  - {name: trial, hubs: [us], dryRun: true, watch: {resources: [tenants.example.com]}, gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}}
`)
	b := s.open().signIn(admin)
	b.see("main", "All clear")
	checkPauses(t, s, b)
	checkCauses(t, s, b)
	checkLoading(t, s, b)

	s.Call(colleague, "POST", "/v1/pause", "").Expect(200)
	b.press("#top", "Sign out")
	b.signIn(viewer).see(".stop", "by colleague")
	if offered := b.text("main button"); strings.Contains(offered, "Pause") || strings.Contains(offered, "Resume") {
		t.Errorf("a viewer is offered %q", offered)
	}
}

func checkPauses(t *testing.T, s *site, b *tab) {
	t.Helper()
	answer := func(reason, verb string) {
		t.Helper()
		b.until(`(document.querySelector("dialog input[name=reason]")?.focus(), document.activeElement.name === "reason")`)
		b.keys(reason)
		b.confirm(verb)
	}
	b.press("main", "Pause everything")
	b.see("dialog h2", "every rule on hubs eu, us")
	answer("incident", "Pause")
	b.see(".stop", "Every rule is paused on hubs eu, us", "by on-call: incident")
	b.see("h1", "1 thing needs a person")

	// A colleague's pause arrives while the dialog is open.
	b.press("[data-key=eu] .hub", "Resume")
	b.see("dialog", "Resume everything on hub eu?", "by on-call: incident")
	s.Call(colleague, "POST", "/v1/pause", `{"hub": "eu", "rule": "ocm", "reason": "wrong targets"}`).Expect(200)
	b.press("dialog", "Resume")
	b.see("dialog [role=alert]", "othing was lifted", "colleague (wrong targets)")
	b.confirm("Cancel")
	s.Call(euAdmin, "POST", "/v1/pause", `{"rule": "ocm", "reason": "audit"}`).Expect(200)
	b.see(".stop", "by on-call: incident", "by colleague: wrong targets", "by eu-ops: audit")
	b.count(`button[aria-label="Resume ocm eu"]`, 0)
	if offered := b.text(".stop button"); strings.Contains(offered, "Resume") {
		t.Errorf("no one brake lets the work go on, but the rows offer %q", offered)
	}
	b.look("pauses")
	b.show(screens[0])
	b.until(`innerWidth === %d && [...document.querySelectorAll("main button")].every((e) => e.getBoundingClientRect().right <= innerWidth)`, screens[0].width)
	b.show(laptop)

	b.press(".stop:first-child", "Lift")
	b.see(`dialog [aria-label="This lifts"]`, "incident")
	b.see(`dialog [aria-label="This stays"]`, "wrong targets", "audit")
	b.look("lift")
	answer("over", "Lift")
	b.see("#toast", "Lifted 1 pause. Work is still stopped by 2 pauses.")
	b.count(".stop", 2)
	b.count(`button[aria-label="Resume ocm eu"]`, 1)

	b.press("main", "Resume everything")
	b.see(`dialog [aria-label="This lifts"]`, "wrong targets", "audit")
	answer("agreed", "Resume")
	b.see("main", "All clear")
	var logged []string
	for _, event := range s.Events("type=operator.resume") {
		logged = append(logged, fmt.Sprintf("%s by %s: %s", event.Data.Hub, event.Data.Actor, event.Data.Detail))
	}
	const want = `eu by on-call: over; lifted the pause of every rule by on-call (incident)
us by on-call: over; lifted the pause of every rule by on-call (incident)
eu by on-call: agreed; lifted the pause of rule ocm by colleague (wrong targets), the pause of rule ocm by eu-ops (audit)`
	if got := strings.Join(logged, "\n"); got != want {
		t.Errorf("the log has:\n%s", got)
	}
}

func checkCauses(t *testing.T, s *site, b *tab) {
	t.Helper()
	const finalizer = "cluster.open-cluster-management.io/manifest-work-cleanup"
	s.bus.StoreTasks(30, func(i int) apiv1.Task {
		task := lab.PastTask("eu", fmt.Sprint("edge-", i), apiv1.Held, time.Now().Add(time.Duration(i-60)*time.Minute))
		task.Reason, task.Message = "BreakerOpen", "the rule's breaker opened (more than 25 tasks in 10m)"
		switch i {
		case 0:
			task.State, task.Stuck, task.Reason = apiv1.Waiting, true, "ResourceRemaining"
			task.Message = strings.Repeat("waiting for a ManifestWork with a long name, ", 4) + "held by " + finalizer
			task.Blockers = []events.Blocker{{Since: task.CreatedAt, Finalizers: []string{finalizer}}}
		case 1:
			task.State, task.Reason, task.Message = apiv1.Dead, "GaveUp", "the hub refuses the delete"
		case 2:
			task.Hub, task.Rule, task.DryRun = "us", "trial", true
		}
		return task
	})
	b.see("h1", "29 things need a person")
	b.see(".heading", "0 tasks under way")
	b.until(`[...document.querySelectorAll(".cause .badge")].map((e) => e.innerText).join() === "dead,stuck,held"`)
	b.see(".cause", "edge-1", finalizer, "27 tasks are held", "edge-3, edge-4, edge-5 and 24 more")
	for _, screen := range screens {
		b.show(screen)
		b.until(`innerWidth === %d && [...document.querySelectorAll(".cause .message")].every((e) => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight)`, screen.width)
	}
	b.look("causes")
	b.press(".cause", "27 tasks are held")
	b.count("a.task", 27)
	b.until(`document.querySelector("select[name=cause]").value !== ""`)
	b.keys("o")
}

func checkLoading(t *testing.T, s *site, b *tab) {
	t.Helper()
	const history = 2000
	s.bus.StoreTasks(history, func(i int) apiv1.Task { return lab.PastTask("us", fmt.Sprint("past-", i), apiv1.Done, time.Now()) })
	replica := s.replicas[0]
	replica.Stop()
	replica.Launch()
	var status apiv1.Status
	lab.Eventually(t, "the replica to answer", func() bool {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, replica.URL+"/v1/status?hub=us", nil)
		request.Header.Set("Authorization", "Bearer "+admin)
		response, err := s.direct.RoundTrip(request)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		status = apiv1.Status{}
		return response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(&status) == nil && !status.Loading
	})
	if done := status.Hubs[0].Rules[0].Tasks[apiv1.Done]; done != history {
		t.Errorf("the first count that is not marked as loading is %d", done)
	}
	s.waitForReplicas()

	// A replica loads too quickly for a page to be sure of seeing it, so the page is given such a status.
	eval[bool](b, `(window.realFetch = fetch, window.fetch = async (url, options) => {
		const response = await realFetch(url, options);
		if (url === "/console/api/activity?span=24h") return Response.json([]);
		if (url !== "/v1/status" || !response.ok) return response;
		const status = await response.json();
		return Response.json({ ...status, loading: true, hubs: status.hubs.map((hub) => ({ ...hub, loading: true })) });
	}, true)`)
	b.see(".live", "Loading")
	b.see("main", "Still counting", "Counting the tasks")
	b.count(".pill, .counts td a", 0)
	b.look("loading")
	eval[bool](b, `(window.fetch = realFetch, true)`)
	b.see(".live", "Live")
	b.see(".counts", "2,000")
}
