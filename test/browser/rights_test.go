//go:build browser

package browser

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// cliAs runs a command with a token, and returns all that it has said.
func (s *site) cliAs(token string, args ...string) string {
	out, err := lab.Run(nil, append(args, "--server", s.URL, "--token-file", lab.WriteFile(s.t, "token", token))...)
	return fmt.Sprint(out, err)
}

func TestAUserOfSomeHubsIsToldWhatTheyCanDo(t *testing.T) {
	const (
		local = `auth: {kubernetes: {hub: eu}}
rules:
  - name: local
    hubs: [us]
    watch: {resources: [tenants.example.com]}
    budget: {tasks: 1, per: 1h}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`
		cross = `  - name: cross-mirrors
    hubs: [eu]
    watch: {resources: [tenants.example.com]}
    gc: {targets: [{hub: us, resource: configmaps, namespace: "${owner.name}"}]}
`
	)
	s := startSite(t, local+cross)
	account := s.eu.NewAccount("admin eu", "view us")
	mixed := account.Token()
	remove := func(from *lab.Hub, dependents int, state apiv1.State, options ...string) (lab.Object, *apiv1.Task) {
		tenant := from.Create(lab.Tenant, lab.Name("tenant"))
		s.us.CreateMany(lab.ConfigMap, dependents, func(i int) (string, []string) { return fmt.Sprint(tenant.Name, "/c", i), options })
		tenant.Delete()
		return tenant, s.WaitTask(tenant, state, "")
	}
	b := s.open()
	become := func(token string) {
		t.Helper()
		b.press("#top", "Sign out")
		b.until(`document.getElementById("token") && (document.getElementById("token").value = %q)`, token)
		b.press(".sign-in", "Sign in")
		b.count(".user", 1)
	}

	// A release lands on us, so a pause of us makes it idle.
	owner, _ := remove(s.eu, 30, apiv1.Waiting, lab.Held)
	waiting := s.WaitTaskThat(owner, "has counted its finalizers", func(t *apiv1.Task) bool { return t.Counted(lab.AgentFinalizer) })
	page := "/console/tasks/" + waiting.ID
	b.signIn(admin).visit(page)
	b.offers("Release…", "Retry…", "Skip…")
	s.CLI("pause", "--hub", "us")
	b.see(".idle", "No Release for now", "paused on hub us")
	_, paused := remove(s.eu, 1, apiv1.Held)
	if said := s.cliAs(euAdmin, "why", paused.ID); paused.Reason != policy.Paused || strings.Contains(said, "sexton resume") ||
		!strings.Contains(said, "the pause is not on hub eu") {
		t.Errorf("a user of eu is told: %s", said)
	}
	s.CLI("resume")

	remove(s.us, 30, apiv1.Waiting, lab.Held)
	lab.Eventually(t, "the cause to count every blocker", func() bool {
		return strings.Contains(s.CLI("why", s.Tasks("hub=us")[0].ID), "  30 objects wait for finalizer "+lab.AgentFinalizer)
	})

	// A bulk approval names each task that it fails for.
	var owners []lab.Object
	var held []*apiv1.Task
	for range 3 {
		owner, task := remove(s.us, 1, apiv1.Held)
		owners, held = append(owners, owner), append(held, task)
	}
	if said := s.cliAs(mixed, "pause"); strings.Contains(said, "Held until") || !strings.Contains(said, "Hub eu: every rule is paused") {
		t.Errorf("a pause of eu says: %s", said)
	}
	lab.Says(t, s.CLI("resume"), `Held until "sexton approve": 3 tasks`)
	b.keys("t")
	b.press("main", "Review held tasks")
	b.see("dialog", "Approve 3 tasks")
	b.look("approve-all")
	lab.Says(t, s.CLI("approve", held[0].ID, "--yes"), "Plan as of", "also covers dependents that arrive later")
	s.CLI("retry", held[1].ID)
	b.press("dialog", "Approve")
	b.see("dialog", "Approved 1 task; 2 failed", owners[0].Name, owners[1].Name, "The task has changed since it was shown", "Finished")
	b.count("dialog li", 2)
	b.count("dialog button", 1)
	b.look("approve-failed")
	b.confirm("Close")

	become(euAdmin)
	b.visit(page)
	b.offers("Skip…")
	b.see(".idle", "also changes a hub that")
	b.see(card("Receipts"), "hidden from you")
	lab.Says(t, s.cliAs(euAdmin, "release", "tenant/"+owner.Name, "--finalizer", lab.AgentFinalizer, "--yes"),
		"you may not release task", `a hub that the token "eu-ops" may not use`)

	become(mixed)
	b.offers("Skip…")
	b.see(".idle", "also changes hub us, where", "has the role viewer, and this needs admin")
	b.look("task-refused")
	s.Call(mixed, "GET", "/v1/approvals", "").Expect(200, `"count":0`, `"held":1`)

	// She lifts a pause of every hub on eu alone.
	s.reload(local)
	s.CLI("pause")
	b.keys("o")
	b.see(".heading", "Pause hub eu…")
	b.see(".stop", "Every rule is paused on hubs eu, us")
	b.press(".heading", "Resume everything")
	b.see("dialog .notice", "Every rule stays paused on hub us, and on any new hub.")
	if lifts := b.text(`dialog [aria-label="This lifts"] .title`); lifts != "Every rule is paused on hub eu" {
		t.Errorf("the dialog says that it lifts %q", lifts)
	}
	b.look("resume-some")
	lab.Says(t, s.cliAs(mixed, "resume", "--dry-run"), "stays on us, and on any new hub")
	b.confirm("Resume")
	b.see(".stop", "Every rule is paused on hub us, and on any new hub")

	b.see(".counts [data-key=cross-mirrors]", "removed")
	b.look("removed-rule")
	b.show(screen{"small phone", "light", 360, 740})
	b.until(`innerWidth === 360 && document.querySelector(".counts [data-key=cross-mirrors] th a").getClientRects().length === 1`)

	// Her stream says why it ends.
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	lower := sync.OnceFunc(account.Bindings[0].Remove)
	err := apiv1.GetEach(ctx, &apiv1.Client{Server: s.URL, Token: mixed}, "/v1/events", url.Values{"follow": {"true"}},
		func(events.Event) error { lower(); return nil })
	lab.Says(t, fmt.Sprint(err), "your rights have changed")
}
