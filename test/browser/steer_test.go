//go:build browser

package browser

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// giveReason types into the open dialog's field.
func (b *tab) giveReason(reason string) {
	b.t.Helper()
	b.until(`(document.querySelector("dialog [name=reason]")?.focus(), document.activeElement.name === "reason")`)
	b.keys(reason)
}

// offers waits until a task's page has these buttons, and no others.
func (b *tab) offers(labels ...string) {
	b.t.Helper()
	b.until(`document.querySelector(".verdict") && [...document.querySelectorAll(".heading button")].map((e) => e.innerText).join() === %q`,
		strings.Join(labels, ","))
}

func (b *tab) namesNoCommand() {
	b.t.Helper()
	b.until(`!/sexton (approve|retry|skip|release|resume)/.test(document.querySelector("main").innerText)`)
}

func TestReleaseAndSkipSayWhatTheyCoverAndLeaveARecord(t *testing.T) {
	const late = "example.com/late"
	s := startSite(t, `
rules:
  - {preset: ocm}
  - name: mirrors
    hubs: [eu]
    watch: {resources: [tenants.example.com]}
    gc: {targets: [{hub: us, resource: configmaps, namespace: mirrors, name: "${owner.name}"}]}
`)
	owner := s.eu.Managed()
	addOns := s.eu.CreateMany(lab.AddOn, 31, func(i int) (string, []string) {
		if i >= 21 {
			return fmt.Sprintf("%s/a%02d", owner.Name, i), []string{lab.Finalizers(late)}
		}
		return fmt.Sprintf("%s/a%02d", owner.Name, i), []string{lab.Held}
	})
	laterWave := s.eu.Create(lab.Work, owner.Name+"/later-wave")
	owner.Delete()
	waiting := s.WaitTaskThat(owner, "waits for 31", func(t *apiv1.Task) bool { return t.BlockerCount == 31 })

	b := s.open().signIn(admin)
	b.keys("t")
	b.press("main", owner.Name)
	b.press(".heading", "Skip")
	b.count("dialog", 1)
	b.until(`(history.back(), true)`)
	b.count("dialog", 0)
	b.press("main", owner.Name)

	b.see(card("Why"), "Cause: 21 objects wait for finalizer "+lab.AgentFinalizer)

	// The finalizer is only on blockers that the task does not list.
	b.press(".heading", "Release "+late)
	b.see("dialog", "off 10 objects?", addOns[21].String(), addOns[30].String())
	b.count("dialog li", 10)
	b.giveReason("agent <b>scrapped</b>")
	b.look("release")
	b.confirm("Force it off")
	b.see(card("Receipts"), "10 forced", "by on-call: agent <b>scrapped</b>")
	b.see(card("Decisions"), "Released "+late+" by on-call", "agent <b>scrapped</b>")
	lab.Gone(addOns[21:]...)
	lab.Says(t, fmt.Sprint(s.eu.List(lab.Event, owner.Name)), "at the request of on-call", "Reason: agent <b>scrapped</b>")
	if detail := s.WaitEvent(owner, events.OperatorRelease).Data.Detail; detail != late+": agent <b>scrapped</b>" {
		t.Errorf("the log says %q", detail)
	}

	// A skip is refused if more would stay than was shown, or if a pause has changed what it does.
	b.offers("Release…", "Retry…", "Skip…")
	b.press(".heading", "Skip")
	b.see("dialog", "22 objects would stay behind", addOns[20].String(), laterWave.String())
	b.look("skip")
	newcomer := s.eu.Create(lab.Work, owner.Name+"/newcomer")
	b.press("dialog", "Skip the cleanup")
	b.see("dialog [role=alert]", "would leave 23 objects")
	b.confirm("Cancel")
	b.press(".heading", "Skip")
	b.see("dialog", "23 objects would stay behind")
	newcomer.Remove()
	newcomer = s.eu.Create(lab.Work, owner.Name+"/replacement")
	b.press("dialog", "Skip the cleanup")
	b.see("dialog [role=alert]", "was not shown", newcomer.String())
	b.confirm("Cancel")
	b.press(".heading", "Skip")
	b.see("dialog", "23 objects would stay behind", newcomer.String())
	s.CLI("pause", "--hub", "eu")
	b.press("dialog", "Skip the cleanup")
	b.see("dialog [role=alert]", "has changed since it was shown")
	b.confirm("Cancel")

	b.see(".idle", "pause is lifted")
	b.until(`![...document.querySelectorAll("main button")].some((e) => e.innerText.includes("Release"))`)
	b.press(".heading", "Skip")
	b.see("dialog", "but not yet", "until the pause is lifted", newcomer.String())
	b.giveReason("moved")
	b.confirm("Skip the cleanup")
	b.see(card("To be left behind"), "23 objects")
	b.see(".verdict", "Paused")
	b.namesNoCommand()
	s.CLI("resume", "--hub", "eu")
	b.see(card("Left behind"), "23 objects", laterWave.String(), newcomer.String())
	b.see(card("Decisions"), "Skipped by on-call", "moved")
	b.look("task-skipped")
	owner.WaitGone()
	lab.Untouched(laterWave, newcomer)
	lab.Says(t, s.CLI("tasks", waiting.ID), "Left behind by the skip:", newcomer.String(), "skip by on-call: moved")

	// A token of one hub learns nothing of another's objects, and a skip needs no list.
	tenant := s.eu.Create(lab.Tenant, lab.Name("tenant"))
	mirror := s.us.Create(lab.ConfigMap, "mirrors/"+tenant.Name, lab.Held)
	tenant.Delete()
	reaching := s.WaitTask(tenant, apiv1.Waiting, "ResourceRemaining")
	s.eu.Gateway.Fail(http.StatusServiceUnavailable, lab.Match(http.MethodGet, "/tenants/"+tenant.Name))
	b.visit("/console/tasks/" + reaching.ID)
	b.press(".heading", "Skip")
	b.see("dialog", "More may stay behind", "hub eu cannot be read")
	s.Call(euAdmin, http.MethodGet, "/v1/tasks/"+reaching.ID+"/remains", "").Expect(http.StatusOK, `"items":[],"count":0`, "may not use")
	b.confirm("Skip the cleanup")
	b.see(card("To be left behind"), "More may stay behind")
	s.eu.Gateway.Intercept(nil)
	b.see(card("Left behind"), mirror.String())
	b.count(card("Left behind")+" .notice", 0)
	s.Call(euAdmin, http.MethodGet, "/v1/tasks/"+reaching.ID, "").Expect(http.StatusOK, `"left":{"items":[],"count":0`)
}

func TestButtonsPromiseOnlyWhatHappens(t *testing.T) {
	const rules = `
rules:
  - name: tenants
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/tenants
    budget: {tasks: 1, per: 1h}
    retry: {giveUpAfter: 1ms}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`
	s := startSite(t, rules)
	remove := func(state apiv1.State) (lab.Object, *apiv1.Task) {
		tenant := s.us.Create(lab.Tenant, lab.Name("tenant"))
		s.us.Create(lab.ConfigMap, tenant.Name+"/plain")
		s.us.Create(lab.ConfigMap, tenant.Name+"/stubborn")
		tenant.WaitFinalizer("sexton.dev/tenants")
		tenant.Delete()
		return tenant, s.WaitTask(tenant, state, "")
	}
	first, done := remove(apiv1.Done)
	first.WaitGone()
	b := s.open().signIn(admin)
	b.visit("/console/tasks/" + done.ID)
	b.see(".verdict", "NoResource", "Deleted 2 objects (2 × ConfigMap); nothing is left")

	// Once the name is used again, a retry is not offered, and changes nothing.
	s.us.Create(lab.Tenant, first.Name).WaitFinalizer("sexton.dev/tenants")
	b.see(".idle", "No Retry for now", "passed to a newer Tenant")
	b.offers()
	s.CLI("retry", done.ID, "--reason", "to be sure")
	s.WaitTaskThat(first, "is done again", func(t *apiv1.Task) bool { return t.State == apiv1.Done && len(t.Commands) == 1 })
	b.see(card("Decisions"), "Retried by", "to be sure")
	b.see("h1", "done")

	var owners []lab.Object
	var held []*apiv1.Task
	for range 4 {
		owner, task := remove(apiv1.Held)
		owners, held = append(owners, owner), append(held, task)
	}
	b.visit("/console/tasks/" + held[0].ID)
	b.offers("Approve…", "Skip…")
	b.see(".idle", "No Retry for now", "until someone approves")
	b.see(card("Why"), "Approve…")
	b.namesNoCommand()
	b.look("task-breaker")

	// A bulk approval stops after the request that is under way.
	s.us.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodDelete, "/stubborn"))
	b.keys("t")
	b.see("main", "an approval lets this task run")
	b.press("main", "Review held tasks")
	b.see("dialog", "Approve 4 tasks", "Plan as of", "also covers dependents that arrive later")
	b.until(`(window.send = fetch, window.fetch = async (url, options) => {
		if (url.endsWith("/approve")) await new Promise((resolve) => (window.proceed = resolve));
		return send.call(window, url, options);
	})`)
	b.giveReason("planned")
	b.press("dialog", "Approve")
	b.see("dialog [role=status]", "Approving 1 of 4")
	b.press("dialog", "Stop")
	b.until(`(proceed(), true)`)
	b.see("#toast", "Approved 1 task, and stopped with 3 still held")
	s.WaitTask(owners[0], apiv1.Dead, "")
	if approvals := s.Events("type=operator.approve"); len(approvals) != 1 || approvals[0].Data.Detail != "planned" {
		t.Errorf("the log has %+v", approvals)
	}
	b.visit("/console/tasks/" + held[0].ID)
	b.see(card("Progress"), "Given up")
	b.see(card("Receipts"), owners[0].Name+"/plain")
	b.count(card("Plan"), 0)

	viewing := s.open().signIn(viewer)
	viewing.see(card("Needs a person"), owners[1].Name)
	viewing.press("main", owners[1].Name)
	viewing.offers()
	viewing.keys("t")
	viewing.see("main", owners[1].Name)
	viewing.until(`!performance.getEntriesByType("resource").some((e) => e.name.includes("/v1/approvals")) && !document.querySelector(".heading button")`)

	// Nothing would carry out an approval or a retry for a removed rule.
	b.visit("/console/")
	b.see(card("Needs a person"), "Review held tasks")
	s.reload("rules: [{preset: ocm}]\n")
	b.until(`!document.querySelector("main").innerText.includes("Review held tasks")`)
	b.visit("/console/tasks/" + held[1].ID)
	b.offers("Skip…")
	b.see(".idle", "No Approve or Retry for now", "was removed")
	b.press(".heading", "Skip")
	b.see("dialog", "stays on the owner", "uninstall --rule tenants", owners[1].Name+"/plain", "its rule was removed")
	b.confirm("Skip the cleanup")
	b.see(card("Left behind"), owners[1].Name+"/stubborn")
	b.offers()
	s.WaitTask(owners[1], apiv1.Skipped, policy.SkippedByOperator)
	if !slices.Contains(owners[1].Get().GetFinalizers(), "sexton.dev/tenants") {
		t.Error("the finalizer has gone, although the dialog said that it stays")
	}
}
