//go:build browser

package browser

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestTheStuckPageScansAHubAndExplainsEachObject(t *testing.T) {
	s := startSite(t, ocm)
	s.us.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "us", "--scan")...)
	const crowd = 12
	for _, report := range s.us.CreateMany(lab.ConfigMap, crowd, func(i int) (string, []string) {
		return fmt.Sprint("reports/report-", i), []string{lab.Finalizers("example.com/backup")}
	}) {
		report.Delete()
	}
	unlisted := s.eu.Create(lab.Secret, "reports/unlisted", lab.Held)
	unlisted.Delete()
	owner := s.eu.Managed()
	work := s.eu.Create(lab.Work, owner.Name+"/work", lab.Held)
	owner.Delete()
	waiting := s.WaitTask(owner, apiv1.Waiting, "")

	b := s.open().signIn(viewer)
	b.press("#top", "Stuck")
	b.see("main", "Choose the hub")
	b.press("main", "us")
	b.see("main", "Stuck on hub us", "Waiting for finalizer example.com/backup", "and 2 more", "The other objects")
	b.count(".stuck button[aria-label*=report-]", crowd)
	b.press(card("The other objects"), "Why?")
	b.see(".tree", "finalizer example.com/backup", "sexton release")
	if said := b.text("main"); strings.Contains(said, "Only part of the hub") {
		t.Errorf("with the rights of --scan, the page says:\n%s", said)
	}
	b.look("stuck")

	// With the usual roles, the page shows what the rules' types have, and says that this is not all.
	b.press("main .hubs", "eu")
	b.see("main", "Stuck on hub eu", "Only part of the hub was read", "sexton rbac --scan", owner.Name, work.String())
	b.until(`document.querySelector(%q).click() ?? true`, "button[aria-label*='ManagedCluster "+owner.Name+"']")
	b.see(".tree", "task "+waiting.ID)
	b.look("stuck-partial")
	if said := b.text("main"); strings.Contains(said, unlisted.Name) || strings.Contains(said, "report-") {
		t.Errorf("the page of eu says:\n%s", said)
	}

	work.Release()
	owner.WaitGone()
	lab.Eventually(t, "a later scan", func() bool {
		b.press("main", "Scan again")
		b.see("main", "terminating, among")
		return strings.Contains(b.text("main"), "Nothing is terminating in the part that was read")
	})
	s.Call(euAdmin, http.MethodGet, "/console/api/stuck?hub=us", "").Expect(http.StatusForbidden)
	living := s.us.Create(lab.Secret, "reports/living")
	s.Call(viewer, http.MethodGet, "/console/api/stuck/why?hub=us&resource=secrets&namespace=reports&name=living&uid="+living.UID, "").Expect(http.StatusNotFound)
}
