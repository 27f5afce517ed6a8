//go:build browser

package browser

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

// fill types into a filter, in place of what it has.
func (b *tab) fill(name, value string) {
	b.t.Helper()
	b.until(`document.querySelector("[name=%s]")`, name)
	eval[bool](b, `{
		const field = document.querySelector("[name=%s]");
		field.focus();
		field.value = %q;
		field.dispatchEvent(new Event(field.matches("select") ? "change" : "input"));
	}`, name, value)
}

// cutOff has the page's requests fail if their address matches, and with "" lets all pass.
func (b *tab) cutOff(pattern string) {
	b.t.Helper()
	eval[bool](b, `{
		const pattern = %q, send = (window.uncut ??= fetch);
		window.fetch = (url, options) => (pattern && new RegExp(pattern).test(url) ? Promise.reject(new TypeError()) : send(url, options));
		true;
	}`, pattern)
}

// swapToken signs in as another tab would, behind the page's back.
func (b *tab) swapToken(token string) {
	b.t.Helper()
	if !eval[bool](b, `fetch("/console/api/session", {method: "POST", headers: {Authorization: "Bearer %s"}}).then((r) => r.ok)`, token) {
		b.t.Fatal("the token was refused")
	}
}

func (b *tab) back() { eval[bool](b, "history.back(), true") }

// turn presses a link below the list, and expects the position, and the focus on that link's twin above the list.
func (b *tab) turn(label, position string) {
	b.t.Helper()
	b.press("footer", label)
	b.see("header.pager", position)
	b.until(`document.activeElement.matches("header [data-turn=%s]") && scrollY === 0`, label)
}

func TestListsFindPageAndKeepToTheirFiltersAndRights(t *testing.T) {
	s := startSite(t, ocm)
	began := time.Now()
	owner := s.eu.Managed()
	shop := s.eu.Create(lab.Work, owner.Name+"/shop")
	owner.Delete()
	done := s.WaitTask(owner, apiv1.Done, "")
	s.WaitEvent(owner, events.ObjectDeleted)

	b := s.open().signIn(admin)
	_, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kolkata"})
	lab.Check(t, err)
	b.keys("t")

	t.Log("An owner is found however it is written, and an event leads to its own task.")
	for _, typed := range []string{" " + strings.ToUpper(owner.String()) + " ", "managedcluster/" + owner.Name, done.ID[:6]} {
		b.fill("name", typed)
		b.see("a.task", owner.Name)
	}
	b.visit("/console/events?type=object.deleted&name=" + done.ID)
	b.see("a.event time", "GMT+5:30")
	b.count("[name=type] [value='operator.run-now']", 1)
	b.press("main", "object.deleted")
	b.until(`location.pathname.endsWith(%q)`, done.ID)
	b.see(card("Timeline"), "task.done")

	t.Log("Until takes in its whole minute.")
	b.keys("e")
	minute := func(at time.Time) string { return at.In(time.FixedZone("", 19800)).Format("2006-01-02T15:04") }
	b.fill("until", minute(time.Now()))
	b.see("main", "Until (GMT+5:30)", "standing still", "task.done")
	b.fill("until", minute(began.Add(-2*time.Minute)))
	b.see("main", "No event matches")

	t.Log("A search finds a dependent behind a busy hub, and says so until it has.")
	const history, busy = 120, 30_000
	past := func(i int) apiv1.Task {
		return lab.PastTask("us", fmt.Sprint("ci-", i), apiv1.Done, began.Add(-time.Duration(i+1)*time.Minute))
	}
	s.bus.StoreTasks(history, past)
	large := lab.TaskEvent(past(7), events.TaskReceipts)
	for i := range 400 {
		large.Data.Receipts = append(large.Data.Receipts, events.Receipt{Action: "delete", Where: "us", Target: events.Ref{Kind: "Secret", Namespace: "ci", Name: fmt.Sprint("key-", i+1)}})
	}
	s.bus.Publish(large)
	filler := lab.TaskEvent(past(0), events.TaskDone)
	s.bus.PublishMany(busy, func(int) events.Event { return filler })
	b.visit("/console/events")
	b.cutOff("before=")
	b.fill("name", "ManifestWork shop")
	b.see(".searching", "Still searching", "Looked at", "back to")
	b.count(".empty", 0)
	b.look("searching")
	b.cutOff("")
	b.see("a.event", owner.String(), "delete "+shop.String())
	b.count(".searching", 0)
	b.fill("name", "secret/key-30")
	b.see("a.event", "Secret ci/key-300", "among 400 changes", "8 more that match")
	b.look("events-found")
	b.visit("/console/tasks?name=Secret+key-300")
	b.see("a.task", "ci-7", "delete Secret ci/key-300")
	b.look("tasks-found")
	b.fill("state", "dead")
	b.see("main", "No task matches")

	t.Log("Pages turn both ways, and Back finds the place.")
	b.visit("/console/tasks?hub=us")
	b.see("header.pager", "1 to 50 of 120")
	b.turn("Older", "51 to 100 of 120")
	b.look("tasks-paged")
	b.keys("\r")
	b.see("header.pager", "101 to 120 of 120")
	b.until(`document.activeElement.matches("[data-turn=Older][aria-disabled]")`)
	b.turn("Newer", "51 to 100 of 120")
	b.press("main", "ci-90")
	b.see("h1", "ci-90")
	b.back()
	b.until(`scrollY > 1000 && document.activeElement.innerText.includes("ci-90") && document.activeElement.matches("a.task")`)
	b.keys("e")
	b.see("header.pager", "1 to 50 of 30,")
	b.turn("Older", "51 to 100 of")
	b.turn("Older", "101 to 150 of")
	b.look("events-paged")
	b.turn("Newer", "51 to 100 of")
	b.turn("Newer", "1 to 50 of")
	b.see("main", "following live")

	t.Log("The filters never disagree with the rows.")
	b.visit("/console/tasks?name=ci-11")
	b.count("a.task", 11)
	b.keys("t")
	b.fill("name", "ci-119")
	b.count("a.task", 1)
	b.back()
	b.until(`document.activeElement.value === "ci-11"`)
	b.count("a.task", 11)
	b.cutOff(".")
	b.see("#banner", "Connection lost")
	b.fill("hub", "eu")
	b.see("main", "when the connection is back")
	b.count("a.task", 0)
	b.cutOff("")
	b.see("main", "No task matches")

	t.Log("Rows go with the rights that they were read with.")
	b.visit("/console/events")
	b.see("a.event", "us · ocm")
	b.swapToken(euAdmin)
	b.see("a.event", "eu · ocm")
	b.until(`!document.querySelector("main").innerText.includes("us · ocm")`)
	tokens, err := os.ReadFile(s.tokens)
	lab.Check(t, err)
	lab.Check(t, os.WriteFile(s.tokens, []byte(strings.Replace(string(tokens), "hubs: [eu]", "hubs: [us]", 1)), 0o600))
	b.see("a.event", "us · ocm")
	b.until(`!document.querySelector("main").innerText.includes("eu · ocm")`)
	abroad := lab.TaskEvent(past(1), events.TaskReceipts)
	abroad.Data.Task.OtherHubs = []string{"eu"}
	abroad.Data.Receipts = []events.Receipt{{Action: "delete", Where: "eu", Target: events.Ref{Kind: "Secret", Name: "abroad"}}}
	s.bus.Publish(abroad)
	b.swapToken(admin)
	b.visit("/console/tasks/" + past(1).ID)
	b.see(card("Timeline"), "Secret abroad")
	b.swapToken(euAdmin)
	b.see(card("Timeline"), "nothing about this task")

	t.Log("An event without a task leads to its owner's tasks, and not to those of a namesake.")
	namesake := past(2)
	namesake.ID, namesake.Owner.UID = "namesake", "another"
	s.bus.StoreTasks(1, func(int) apiv1.Task { return namesake })
	taskless := lab.TaskEvent(past(2), events.TaskPending)
	taskless.Data.Task.ID = ""
	s.bus.Publish(taskless)
	b.visit("/console/tasks?name=ci-2")
	b.count("a.task", 12)
	b.keys("e")
	b.press("main", "task.pending")
	b.until(`document.querySelector("[name=uid]")?.value === "uid-ci-2"`)
	b.count("a.task", 1)

	t.Log("A phone has room for six tabs and a count.")
	b.show(screens[0])
	b.until(`(() => {
		const nav = document.querySelector("#top nav");
		while (nav.children.length < 6) nav.append(nav.children[2].cloneNode(true));
		if (!nav.querySelector(".pill")) nav.firstChild.append(Object.assign(document.createElement("span"), { className: "pill", textContent: "12" }));
		return innerWidth < 400 && nav.scrollWidth <= nav.clientWidth;
	})()`)
}

func TestAnOpenPageDropsTheRowsOfALostLog(t *testing.T) {
	bus := lab.StartNATS(t)
	s := lab.NewSexton(t, bus.Config()+"hubs: [{name: eu, kubeconfig: none}]\n"+ocm, "api")
	s.Start()
	publish := func(name string, count int) {
		bus.PublishMany(count, func(int) events.Event {
			return lab.TaskEvent(lab.PastTask("eu", name, apiv1.Done, time.Now()), events.TaskDone)
		})
	}
	publish("first", 2)
	b := open(t, s.URL).signIn(s.API().Token)
	b.keys("e")
	b.count("a.event", 2)

	// The log has grown past its old end by the time the page next asks. One that is restored keeps its epoch.
	for i, name := range []string{"restored", "anew"} {
		b.cutOff(".")
		b.see("#banner", "Connection lost")
		stream, err := bus.JS.Stream(t.Context(), events.Stream)
		lab.Check(t, err)
		config := stream.CachedInfo().Config
		if name == "anew" {
			config.Metadata = map[string]string{"sexton.dev/epoch": "another"}
		}
		lab.Check(t, bus.JS.DeleteStream(t.Context(), events.Stream))
		_, err = bus.JS.CreateStream(t.Context(), config)
		lab.Check(t, err)
		publish(name, 3+i)
		b.cutOff("")
		b.until(`[...document.querySelectorAll("a.event")].filter((row) => row.innerText.includes(%q)).length === %d`, name, 3+i)
		b.count("a.event", 3+i)
	}
}
