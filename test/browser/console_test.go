//go:build browser

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

const (
	admin  = "admin-0123456789"
	viewer = "viewer-0123456789"
	ocm    = "rules: [{preset: ocm}]\n"
)

func start(t *testing.T, config string) (h *lab.Hub, s *lab.Sexton, tokens string) {
	h = cluster.Use(t)
	tokens = lab.WriteFile(t, "tokens.yaml", fmt.Sprintf("tokens: [{name: on-call, role: admin, token: %s}, {name: wall, role: viewer, token: %s}]", admin, viewer))
	s = h.Prepare(config, "--tokens-file", tokens)
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
	return h, s, tokens
}

func card(title string) string { return fmt.Sprintf("section[aria-label=%q]", title) }

func expectLogged(t *testing.T, s *lab.Sexton, want ...string) {
	t.Helper()
	var got []string
	for _, event := range s.Events("type=operator") {
		got = append(got, strings.TrimPrefix(event.Type.Short(), "operator."))
		if event.Data.Actor != "on-call" {
			t.Errorf("%s is logged under %q", event.Type, event.Data.Actor)
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the log has %v, want %v", got, want)
	}
}

func TestSignInAndWatchACleanupFinish(t *testing.T) {
	h, s, _ := start(t, ocm)
	b := open(t, s.URL)
	b.until(`document.activeElement.id === "token"`)
	b.keys("wrong\r")
	b.see("[role=alert]", "does not know that token")
	b.look("sign-in")
	b.signIn(admin).see("h1", "Nothing needs a person")
	if kept := eval[string](b, "document.cookie + Object.keys(localStorage) + Object.keys(sessionStorage)"); kept != "" {
		t.Errorf("scripts can read %q", kept)
	}
	b.look("all-clear")
	b.keys("t")
	b.see("main", "No tasks yet", "sexton plan")

	owner := h.Managed()
	waves := []lab.Object{h.Create(lab.AddOn, owner.Name+"/policy", lab.Held), h.Create(lab.Work, owner.Name+"/shop", lab.Held)}
	owner.Delete()
	b.see("a.row", owner.Name, "waiting")
	b.keys("j\r")
	for _, wave := range waves {
		b.see("[data-phase=now]", "Waiting for 1 object", wave.Name)
		b.see(card("Why"), wave.String(), lab.AgentFinalizer)
		wave.Release()
	}
	b.see("h1", "done")
	b.see(card("Receipts"), waves[0].String(), waves[1].String(), "remove-finalizer")
	b.see(card("Timeline"), "object.deleting", "task.waiting", "task.done")
	b.see(card("Undo"), "can be undone until", "sexton undo")
	b.look("task-done")

	b.keys("e")
	b.see("a.row", "task.done", owner.Name)
	later := h.Managed()
	later.Delete()
	b.see("a.row", later.String(), "object.deleted")

	b.press("#top", "Sign out")
	b.count(".sign-in", 1)
	b.visit("/console/tasks")
	b.count(".sign-in", 1)
}

func TestAnAdminSteersAndAViewerIsRefused(t *testing.T) {
	bus := lab.StartNATS(t)
	h, s, _ := start(t, bus.Config()+lab.TroubleRules)
	const history = 120
	bus.StoreTasks(history, func(i int) apiv1.Task {
		past := lab.PastTask("default", fmt.Sprint("ci-", i), apiv1.Done, time.Now().Add(-time.Duration(30+i*i*37%1380)*time.Minute))
		past.Origin = &apiv1.Origin{Request: events.Request{Batch: fmt.Sprint("rack-", i%20)}}
		return past
	})
	trouble := h.MakeTrouble(s, "edge-")
	held := s.WaitTask(trouble.Held, apiv1.Held, "")

	b := open(t, s.URL).signIn(viewer)
	if status := eval[int](b, `fetch("/v1/tasks/%s/skip", {method: "POST"}).then((r) => r.status)`, held.ID); status != http.StatusForbidden {
		t.Errorf("the server answers a viewer's skip with %d", status)
	}
	b.press("#top", "Sign out")

	b.signIn(admin).see("h1", "3 things need a person")
	b.see(card("Needs a person"), "breaker", trouble.Stuck.Name, trouble.Held.Name)
	b.see("figcaption", fmt.Sprint(history+1))
	b.look("overview")

	b.keys("t")
	b.count("a.task", 50)
	b.look("tasks")
	b.press("main", "Older")
	b.until(`location.search.includes("continue") && !document.querySelector("main").innerText.includes("edge")`)
	b.press("main", "Older")
	b.count("a.task", history+3-100)
	b.keys("/" + kb.Backspace + "ci-11") // Unlike a keyboard, chromedp types a key that the page has taken.
	b.count("a.task", 11)
	b.until(`location.search === "?name=ci-11"`)
	b.press("main", "ci-110")
	b.press(card("Details"), "rack-10")
	b.count("a.task", history/20)
	b.visit("/console/tasks?hub=default&rule=ocm&state=held")
	b.count("a.task", 1)
	b.until(`document.querySelector("[name=state]").value === "held"`)

	b.press("main", trouble.Held.Name)
	b.see(card("Why"), "Approve…")
	b.look("task-held")
	b.press("main", "Approve")
	for _, planned := range trouble.Planned {
		b.see("dialog", planned.String())
	}
	b.see("dialog", "cannot be undone: snapshots are off")
	b.look("approve")
	b.confirm("Cancel")
	lab.Untouched(trouble.Planned...)
	expectLogged(t, s)
	b.press("main", "Approve")
	b.confirm("Approve")
	b.see("h1", "done")
	lab.Gone(trouble.Planned...)

	b.keys("o")
	b.press("main", trouble.Stuck.Name)
	b.see(card("Why"), "Release…")
	b.look("task-stuck")
	b.press("main", "Release")
	b.see("dialog", lab.AgentFinalizer, "shop", "checkout")
	b.confirm("Force it off")
	b.see("h1", "done")
	b.count(card("Receipts")+" li [data-tone=bad]", 2)
	b.look("task-done")
	b.press("main", "Retry")
	b.confirm("Retry")

	b.keys("o")
	b.press(card("Needs a person"), "Resume")
	b.confirm("Resume")
	b.see("h1", "Nothing needs a person")
	expectLogged(t, s, "approve", "release", "retry", "resume")

	b.keys("e")
	b.see("a.event", "operator.resume")
	b.look("events")
	b.visit("/console/events?type=operator&since=1h")
	b.count("a.event", 4)
}

func TestAWholesaleApprovalLeavesOutAFencedTask(t *testing.T) {
	h, s, _ := start(t, "rules: [{preset: ocm, budget: {tasks: 1, per: 1h}}]")
	fenced := h.Managed()
	blocker := h.Create(lab.AddOn, fenced.Name+"/addon", lab.Held)
	fenced.Remove()
	fence := s.WaitEvent(fenced, events.ObjectDeleted).Data.Fence
	lab.Eventually(t, "the fence's second to pass", func() bool { return time.Now().After(fence.Add(time.Second)) })
	young := h.Create(lab.Work, fenced.Name+"/young")
	blocker.WaitTerminating()
	blocker.Release()
	id := s.WaitTask(fenced, apiv1.Held, policy.Fenced).ID
	over := h.Managed()
	work := h.Create(lab.Work, over.Name+"/work")
	over.Delete()
	s.WaitTask(over, apiv1.Held, "")

	b := open(t, s.URL).signIn(admin)
	b.press("main", "Review held tasks")
	b.see("dialog", "Approve 1 task,", "Leaving out 1 held task", work.String())
	b.confirm("Approve")
	over.WaitGone()

	b.visit("/console/tasks/" + id)
	b.press("main", "Approve")
	b.see("dialog", "newer than their owner", young.String())
	b.confirm("Cancel")
	b.press("main", "Skip")
	b.confirm("Skip the cleanup")
	b.see("h1", "skipped")
	lab.Untouched(young)
	expectLogged(t, s, "approve", "skip")
}

func TestMarkupInAReasonStaysText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)><b>bold</b>&amp;`
	h, s, _ := start(t, ocm)
	owner := h.Managed()
	h.Create(lab.Work, owner.Name+"/work")
	b := open(t, s.URL).signIn(admin)
	staysText := func(selector string) {
		t.Helper()
		b.see(selector, markup)
		b.count("main :is(img, b)", 0)
	}
	b.press("main", "Pause everything")
	b.count("dialog input:focus", 1)
	b.keys(markup + "\r")
	staysText(".stop")

	owner.Delete()
	staysText("a.task")
	b.press("main", owner.Name)
	staysText(".verdict")
	staysText(card("Why"))
	staysText(card("Timeline"))
	b.keys("e")
	staysText("a.event")
	b.visit("/console/tasks?hub=" + url.QueryEscape(markup))
	staysText("main")
	expectLogged(t, s, "pause")
}

func TestALostConnectionIsShownAndRecovers(t *testing.T) {
	h, s, tokens := start(t, ocm)
	// The server comes back on another port, so the browser goes through a proxy.
	var target atomic.Pointer[url.URL]
	follow := func() {
		address, err := url.Parse(s.URL)
		lab.Check(t, err)
		target.Store(address)
	}
	follow()
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			if address := target.Load(); address != nil {
				r.SetURL(address)
			}
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(proxy.Close)
	owner := h.Managed()
	b := open(t, proxy.URL).signIn(admin)
	b.keys("e")
	b.see("h1", "Events")

	target.Store(nil)
	s.Stop()
	b.see("#banner", "Connection lost")
	b.look("lost")
	owner.Delete()
	s.Start()
	follow()
	b.see("a.event", "task.done", owner.Name)
	b.count("#banner p", 0)

	lab.Check(t, os.WriteFile(tokens, []byte("tokens: []"), 0o600))
	b.see(".sign-in", "Your session has ended")
}

func TestAHubThatIsAwayAndADeadTaskNeedAPerson(t *testing.T) {
	bus := lab.StartNATS(t)
	s := lab.NewSexton(t, bus.Config()+"hubs: [{name: eu, kubeconfig: none}]\n"+ocm, "api")
	s.Start()
	bus.StoreTasks(1, func(int) apiv1.Task { return lab.PastTask("eu", "prod-1", apiv1.Dead, time.Now()) })
	b := open(t, s.URL).signIn(s.API().Token)
	b.see("h1", "3 things need a person")
	b.see(card("Needs a person"), "Hub eu is not being watched", "rule ocm does nothing", "dead", "prod-1")
	b.press("main", "prod-1")
	b.see(card("Progress"), "Given up")
	b.see(card("Why")+" [data-kind=error]", "hub")
}
