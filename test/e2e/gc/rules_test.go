package gc

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAUsersRuleCollectsAcrossNamespaces(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: tenants
    watch: {resources: [tenants.example.com], selector: tier=dev}
    finalizer: sexton.dev/tenants
    gc:
      targets:
        - resource: configmaps
          namespace: "*"
          matchLabels: {example.com/tenant: "${owner.name}"}
          where: object.metadata.name != "shared"
        - resource: apps.example.com
          namespace: "*"
          where: has(object.spec) && object.spec.tenant == owner.name
        - resource: secrets
          namespace: default
          name: ${owner.name}-login
        - {resource: widgets.example.org, namespace: "${owner.name}", optional: true}
`)
	owner, production := h.Create(lab.Tenant, "acme.dev", lab.Label("tier", "dev")), h.Create(lab.Tenant, "acme", lab.Label("tier", "prod"))
	ours := lab.Label("example.com/tenant", owner.Name)
	doomed := []lab.Object{
		h.Create(lab.ConfigMap, "one/a", ours), h.Create(lab.ConfigMap, "two/a", ours),
		h.Create(lab.App, "one/a", "spec: {tenant: acme.dev}"), h.Create(lab.Secret, "default/acme.dev-login"),
	}
	spared := []lab.Object{
		h.Create(lab.ConfigMap, "one/shared", ours), h.Create(lab.ConfigMap, "one/unlabelled"),
		h.Create(lab.ConfigMap, "one/theirs", lab.Label("example.com/tenant", production.Name)),
		h.Create(lab.App, "one/theirs", "spec: {tenant: acme}"), h.Create(lab.App, "one/blank"), h.Create(lab.Secret, "default/acme-login"),
	}
	owner.WaitFinalizer("sexton.dev/tenants")
	production.Delete()
	owner.Delete()

	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(append(doomed, owner, production)...)
	lab.Untouched(spared...)
	if tasks := s.Tasks(""); len(tasks) != 1 {
		t.Errorf("%d tasks; an owner outside the selector has one", len(tasks))
	}
}

func TestANamespacedOwnersTargetsDefaultToItsNamespace(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: apps
    watch: {resources: [apps.example.com]}
    gc: {targets: [{resource: configmaps, matchLabels: {app: "${owner.name}"}}]}
`)
	owner := h.Create(lab.App, "one/shop")
	ours, namesakes := h.Create(lab.ConfigMap, "one/c", lab.Label("app", "shop")), h.Create(lab.ConfigMap, "two/c", lab.Label("app", "shop"))
	owner.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(ours)
	lab.Untouched(namesakes)
}

func TestATypeThatCanNeverBeInstalledIsNamed(t *testing.T) {
	s := cluster.Use(t).Run("rules: [{preset: ttl, watch: {resources: [configmap]}}]")
	lab.Eventually(t, "a warning", func() bool { return strings.Contains(s.CLI("status"), `there is no type "configmap"`) })
}

func TestTypesThatAreNotInstalledAreWaitedFor(t *testing.T) {
	h := cluster.Use(t)
	fleet := lab.Kind{Group: "late.example.com", Version: "v1", Plural: "fleets", Kind: "Fleet"}
	ship := lab.Kind{Group: "late.example.com", Version: "v2", Plural: "ships", Kind: "Ship", Namespaced: true}
	s := h.Run(`
rules:
  - name: fleets
    watch: {resources: [fleets.late.example.com]}
    finalizer: sexton.dev/fleets
    gc: {targets: [{resource: ships.late.example.com, namespace: "${owner.name}"}]}
`)
	h.Install(fleet.StandIn())
	owner := h.Create(fleet, "navy")
	owner.WaitFinalizer("sexton.dev/fleets")
	owner.Delete()
	if waiting := s.WaitTask(owner, apiv1.Waiting, "TypeNotServed"); !strings.Contains(waiting.Message, ship.String()) {
		t.Errorf("the message does not name the type: %s", waiting.Message)
	}
	h.Install(ship.StandIn())
	owner.WaitGone()
}

func TestAfterOrdersRules(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: second
    after: [first]
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/second
    gc: {targets: [{resource: secrets, namespace: "${owner.name}"}]}
  - name: first
    watch: {resources: [tenants.example.com], selector: ordered}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`)
	ordered, plain := h.Create(lab.Tenant, "ordered", lab.Label("ordered", "yes")), h.Create(lab.Tenant, "plain")
	early, late := h.Create(lab.ConfigMap, "ordered/early", lab.Held), h.Create(lab.Secret, "ordered/late")
	for _, owner := range []lab.Object{ordered, plain} {
		owner.WaitFinalizer("sexton.dev/second")
		owner.Delete()
	}
	plain.WaitGone()
	s.WaitTask(ordered, apiv1.Waiting, "After")
	early.WaitTerminating()
	lab.Untouched(late)
	early.Release()
	ordered.WaitGone()
	lab.Gone(late)
}

func TestAMaintenanceStateStartsAndStopsATask(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: retire
    watch: {resources: [tenants.example.com], maintenance: {field: spec.state}}
    trigger: {delete: false, maintenance: [retired]}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}, {resource: secrets, namespace: "${owner.name}"}]}
`)
	owner := h.Create(lab.Tenant, "retiring", "spec: {state: resting}")
	first, second := h.Create(lab.ConfigMap, "retiring/first", lab.Held), h.Create(lab.Secret, "retiring/second")
	lab.Eventually(t, "the first state", func() bool { return len(s.Events("type=maintenance")) == 1 })
	owner.Patch("spec: {state: retired}")
	s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")

	owner.Patch("spec: {state: null}")
	s.WaitTask(owner, apiv1.Skipped, "NotTriggered")
	first.Release()
	lab.Untouched(second)

	owner.Patch("spec: {state: retired}")
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(second)
	var states []string
	for _, event := range s.Events("type=maintenance.changed") {
		states = append(states, event.Data.Maintenance.State)
	}
	if got := strings.Join(states, ","); got != "resting,retired,,retired" {
		t.Errorf("the log has the states %s", got)
	}
}
