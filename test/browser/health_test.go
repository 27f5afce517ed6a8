//go:build browser

package browser

import (
	"net/http"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const hubBadge = "tr.hub .badge"

func TestAFailingTaskAndAHangingOwnerAreNotAllClear(t *testing.T) {
	h, s, _ := start(t, "retry: {initial: 50ms, max: 200ms}\nrules: [{preset: ocm, stuckAfter: 1s}]")
	b := open(t, s.URL).signIn(viewer)
	b.see("main", "All clear")
	b.see(hubBadge, "ok")

	h.Gateway.Fail(http.StatusForbidden, lab.Match(http.MethodDelete, "/refused"))
	failing := h.Managed()
	h.Create(lab.Work, failing.Name+"/refused")
	failing.Delete()
	b.see(card("Needs a person"), "stuck", failing.Name)
	b.see(hubBadge, "stuck")
	h.Gateway.Intercept(nil)
	b.see("main", "All clear")

	hanging := h.Create(lab.ManagedCluster, lab.Name("cluster"), lab.Held)
	hanging.WaitFinalizer(lab.OCMFinalizer)
	hanging.Delete()
	s.WaitTask(hanging, apiv1.Done, "")
	b.see(card("Needs a person"), "stuck", hanging.Name, lab.AgentFinalizer)
	hanging.Release()
	b.see("main", "All clear")
}

func TestFaultsWarningsAndRemovedHubsAreNotAllClear(t *testing.T) {
	h, s, _ := start(t, ocm)
	b := open(t, s.URL).signIn(admin)
	b.see("main", "All clear")

	second := h.Run(ocm)
	b.see(card("Needs a person"), "warning", "another installation of Sexton")
	b.see(hubBadge, "ok")
	second.Stop()

	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/slow", lab.Held)
	owner.Delete()
	work.WaitTerminating()
	owner.Remove()
	s.WaitTaskThat(owner, "has lost its owner", func(t *apiv1.Task) bool { return t.Gone != nil })
	s.Reload("rules: [{preset: ocm, name: other}]")
	b.see(card("Needs a person"), "failing", "1 task cannot go on, as the rule ocm is not configured any more")
	b.see(hubBadge, "failing")
	b.look("failing")

	s.Reload("hubs: [{name: renamed}]\n" + ocm)
	b.see(card("Needs a person"), "Hub default was removed with 1 unfinished task")
}
