package gc

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// records deletes the ConfigMap in the namespace dns that a Tenant's status or spec names.
func records(field, keys string) string {
	return fmt.Sprintf(`
rules:
  - name: records
    watch: {resources: [tenants.example.com], fields: {domain: %q}}
    gc: {targets: [{resource: configmaps, namespace: dns, name: "to-${owner.fields.domain}"}]}
    %s
`, field, keys)
}

func TestAFieldOutlivesItsOwnerAndARestart(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(records("object.spec.domain", ""))
	owner, lacking := h.Create(lab.Tenant, "shop", "spec: {domain: old.example, plan: unkept}"), h.Create(lab.Tenant, "lacking", "spec: {}")
	earlier, record := h.Create(lab.ConfigMap, "dns/to-old.example"), h.Create(lab.ConfigMap, "dns/to-shop.example")
	owner.Patch("spec: {domain: shop.example}")
	lab.Says(t, s.CLI("plan", "tenant/shop", "--config", s.ConfigFile), "delete "+record.String())
	s.WaitInventory(h, lab.Tenant)
	s.Stop()
	h.Gateway.LoseHistory()
	owner.Delete()
	lacking.Delete()
	s.Start()

	done := s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(record)
	lab.Untouched(earlier)
	want := []events.Field{{Name: "domain", From: "object.spec.domain", Value: "shop.example"}}
	if got := s.WaitEvent(owner, events.ObjectDeleted).Data.Object.Fields; !slices.Equal(got, want) {
		t.Errorf("the event has the fields %v", got)
	}
	lab.Says(t, s.CLI("tasks", done.ID), "Field domain:", `"shop.example"`, "as Sexton last saw them")
	lab.Says(t, s.WaitTask(lacking, apiv1.Dead, "").Message, "the field domain of Tenant lacking has no value", "no such key")
	if strings.Contains(s.CLI("events", "-o", "jsonl"), "unkept") {
		t.Error("the log has a value that no field names")
	}
}

func TestFieldsStayAsTheyWereWhenTheDeletionBegan(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(records("object.spec.?domain", "delay: 1h"))
	cleared, aimed := h.Create(lab.Tenant, "cleared", "spec: {domain: a}", lab.Held), h.Create(lab.Tenant, "aimed", "spec: {domain: b}", lab.Held)
	theirs, other := []lab.Object{h.Create(lab.ConfigMap, "dns/to-a"), h.Create(lab.ConfigMap, "dns/to-b")}, h.Create(lab.ConfigMap, "dns/to-c")
	cleared.Delete()
	aimed.Delete()
	cleared.Patch("spec: {domain: null}")
	aimed.Patch("spec: {domain: c}")
	cleared.Release()
	s.WaitEvent(cleared, events.ObjectDeleted)

	for _, owner := range []lab.Object{cleared, aimed} {
		s.CLI("run-now", "--yes", s.WaitTask(owner, apiv1.Waiting, policy.Delayed).ID)
		s.WaitTask(owner, apiv1.Done, "")
	}
	lab.Gone(theirs...)
	lab.Untouched(other)
}

func TestReplayUsesTheFieldsThatWereKept(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(records("object.spec.domain", "dryRun: true"))
	h.Grant(lab.Roles(t, "--config", lab.WriteFile(t, "real.yaml", "version: 1"+records("object.spec.domain", "")))...)
	owner, record := h.Create(lab.Tenant, "past", "spec: {domain: past}"), h.Create(lab.ConfigMap, "dns/to-past")
	s.WaitInventory(h, lab.Tenant)
	owner.Delete()
	s.WaitTask(owner, apiv1.Done, "Planned")

	s.Reload(records("object.spec.host", ""))
	lab.Says(t, s.CLI("replay", "--since", "1h"), "the field domain was not kept of Tenant past")
	s.Reload(strings.NewReplacer("{domain:", "{renamed:", "fields.domain", "fields.renamed", "spec.domain", "?spec.?domain").Replace(records("object.spec.domain", "")))
	s.CLI("replay", "--since", "1h", "--apply", "--yes")
	record.WaitGone()
}

func TestScanFollowsFieldsAndListsBackwards(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(records("object.spec.?domain", "") + `
  - name: shares
    watch: {resources: [tenants.example.com]}
    gc:
      targets:
        - resource: apps.example.com
          namespace: shares
          where: object.spec.users.exists(u, u.kind == "Tenant" && u.name == owner.name)
`)
	share := func(name string, users ...string) lab.Object {
		return h.Create(lab.App, "shares/"+name, "spec: {users: ["+strings.Join(users, ", ")+"]}")
	}
	h.Create(lab.Tenant, "living", "spec: {domain: living}")
	kept := h.Create(lab.Tenant, "kept", "spec: {domain: kept}", lab.Held)
	orphans := []lab.Object{h.Create(lab.ConfigMap, "dns/to-lost"), share("lost", "{kind: Tenant, name: lost}")}
	spared := []lab.Object{
		h.Create(lab.ConfigMap, "dns/to-living"), h.Create(lab.ConfigMap, "dns/to-kept"), share("people", "{kind: User, name: ann}"),
		share("both", "{kind: Tenant, name: lost}", "{kind: Tenant, name: living}"),
	}
	lab.Check(t, kept.Client().Delete(t.Context(), kept.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	kept.Release()
	s.WaitEvent(kept, events.ObjectDeleted)

	out, err := lab.Run(append(s.Env, "KUBECONFIG="+h.AdminKubeconfig()), "scan", "--config", s.ConfigFile, "--apply")
	lab.Check(t, err)
	lab.Says(t, out, `Tenant with domain "lost" [records]: 1 object`, "Tenant lost [shares]: 1 object",
		`Tenant with domain "kept" is left as it is: the owner was deleted with --cascade=orphan`, "Opened 2 held tasks")
	lab.Untouched(orphans...)
	s.CLI("approve", "--all", "--yes")
	for _, orphan := range orphans {
		orphan.WaitGone()
	}
	lab.Eventually(t, "the tasks to end", func() bool { return len(s.Tasks("state=done")) >= 2 && len(s.Tasks("state=pending,held,waiting")) == 0 })
	lab.Untouched(spared...)
}
