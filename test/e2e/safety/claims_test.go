package safety

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestRule12ATemplateThatLeadsIntoASystemNamespaceHolds(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - {name: tenants, watch: {resources: [tenants.example.com]}, gc: {targets: [{resource: secrets, namespace: "${owner.name}"}]}}
  - name: apps
    watch: {resources: [apps.example.com]}
    gc: {targets: [{resource: secrets, name: "${owner.name}"}, {resource: secrets, namespace: kube-system, name: "${owner.uid}"}]}
`)
	owner, secret := h.Create(lab.Tenant, "kube-system"), h.Create(lab.Secret, "kube-system/"+lab.Name("token"))
	owner.Delete()
	held := waitResting(s, owner)
	lab.Untouched(secret)
	expectTask(t, held, apiv1.Held, policy.SystemNamespace, "kube-system")
	s.CLI("approve", held.ID, "--yes")
	secret.WaitGone()

	// An owner's own namespace, and one that the rule spells out, hold nothing.
	app := h.Create(lab.App, "default/"+lab.Name("app"))
	beside, spelledOut := h.Create(lab.Secret, "default/"+app.Name), h.Create(lab.Secret, "kube-system/"+app.UID)
	app.Delete()
	s.WaitTask(app, apiv1.Done, "")
	lab.Gone(beside, spelledOut)
}

func ownedBy(owners ...lab.Object) string {
	var refs []string
	for _, o := range owners {
		refs = append(refs, fmt.Sprintf("{apiVersion: example.com/v1, kind: %s, name: %s, uid: %s}", o.Kind.Kind, o.Name, o.UID))
	}
	return "metadata: {ownerReferences: [" + strings.Join(refs, ", ") + "]}"
}

func TestRule12WhatALivingOwnerAlsoHasIsKept(t *testing.T) {
	h := cluster.Use(t)
	tenants := func() (first, second lab.Object) {
		return h.Create(lab.Tenant, lab.Name("tenant")), h.Create(lab.Tenant, lab.Name("tenant"))
	}
	byReference := func() (first, second, shared lab.Object) {
		first, second = tenants()
		return first, second, h.Create(lab.ConfigMap, "shared/"+first.Name, ownedBy(first, second))
	}
	cases := []struct {
		name, resources, targets string
		create                   func() (first, second, shared lab.Object)
	}{
		{"by-uid", "tenants.example.com", `{resource: configmaps, namespace: shared, where: "object.metadata.ownerReferences.exists(r, r.uid == owner.uid)"}`, byReference},
		{"by-name", "tenants.example.com", `{resource: configmaps, namespace: shared, where: "object.metadata.ownerReferences.exists(r, r.name == owner.name)"}`, byReference},
		{
			"either-label", "tenants.example.com",
			`{resource: configmaps, namespace: labelled, where: "object.metadata.labels.a == owner.name || object.metadata.labels.b == owner.name"}`,
			func() (first, second, shared lab.Object) {
				first, second = tenants()
				return first, second, h.Create(lab.ConfigMap, "labelled/c", lab.Label("a", first.Name), lab.Label("b", second.Name))
			},
		},
		{
			"two-targets", "tenants.example.com",
			`{resource: configmaps, namespace: "*", matchLabels: {tenant: "${owner.name}"}}, {resource: configmaps, namespace: "${owner.name}"}`,
			func() (first, second, shared lab.Object) {
				first, second = tenants()
				return first, second, h.Create(lab.ConfigMap, second.Name+"/c", lab.Label("tenant", first.Name))
			},
		},
		{
			"two-kinds", "tenants.example.com, " + lab.ManagedCluster.String(), `{resource: configmaps, namespace: "${owner.name}"}`,
			func() (first, second, shared lab.Object) {
				first, shared = newTenant(h)
				return first, h.Create(lab.ManagedCluster, first.Name), shared
			},
		},
		{
			"two-readings", "apps.example.com", `{resource: configmaps, namespace: joined, name: "${owner.namespace}-${owner.name}"}`,
			func() (first, second, shared lab.Object) {
				return h.Create(lab.App, "t/eu-db"), h.Create(lab.App, "t-eu/db"), h.Create(lab.ConfigMap, "joined/t-eu-db")
			},
		},
	}
	config := "rules:\n"
	for _, c := range cases {
		config += fmt.Sprintf("  - {name: %s, watch: {resources: [%s], selector: case=%[1]s}, gc: {targets: [%[3]s]}}\n", c.name, c.resources, c.targets)
	}
	s := h.Run(config)
	for _, c := range cases {
		first, second, shared := c.create()
		first.Patch(lab.Label("case", c.name))
		second.Patch(lab.Label("case", c.name))
		first.Delete()
		task := waitResting(s, first)
		lab.Untouched(shared)
		expectTask(t, task, apiv1.Done, "NoResource", "also selects it for "+second.String())

		second.Delete()
		shared.WaitGone()
	}
}

func TestRule12IsNarrow(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(`gc: {targets: [
    {resource: configmaps, namespace: shared, where: "object.metadata.ownerReferences.exists(r, r.uid == owner.uid)"},
    {resource: secrets, namespace: shared, name: loose, looseTie: true}]}`))
	owner, unwatched := h.Create(lab.Tenant, lab.Name("tenant")), h.Create(lab.ManagedCluster, lab.Name("cluster"))
	leaving := h.Create(lab.Tenant, lab.Name("tenant"), lab.Held, lab.Label("spared", "yes"))
	h.Create(lab.Tenant, lab.Name("tenant"))
	dependents := []lab.Object{
		h.Create(lab.ConfigMap, "shared/of-another-kind", ownedBy(owner, unwatched)),
		h.Create(lab.ConfigMap, "shared/of-one-that-is-going", ownedBy(owner, leaving)),
		h.Create(lab.Secret, "shared/loose"),
	}
	leaving.Delete()
	owner.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(dependents...)
}

func TestRule12AClaimedObjectKeepsItsNamespace(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(`gc: {targets: [
    {resource: namespaces, name: "${owner.name}"},
    {resource: configmaps, namespace: "*", where: "object.metadata.ownerReferences.exists(r, r.uid == owner.uid)"}]}`))
	namespace := h.Create(lab.Namespace, lab.Name("tenant"))
	owner, other := h.Create(lab.Tenant, namespace.Name), h.Create(lab.Tenant, lab.Name("tenant"))
	shared := h.Create(lab.ConfigMap, namespace.Name+"/shared", ownedBy(owner, other))
	owner.Delete()
	task := waitResting(s, owner)
	lab.Untouched(namespace, shared)
	expectTask(t, task, apiv1.Done, "NoResource", "would also delete ConfigMap")
}

func TestRule12ConfigCheckWarnsOfANamespaceFromALabel(t *testing.T) {
	file := lab.WriteFile(t, "sexton.yaml", "version: 1\n"+tenantRule(`gc: {targets: [{resource: secrets, namespace: "${owner.labels.home}", name: "${owner.name}"}]}`))
	binary, err := lab.Binary()
	lab.Check(t, err)
	said, err := lab.Command(binary, "config", "check", file).CombinedOutput()
	lab.Check(t, err)
	expectSays(t, string(said), "warning: ", "line 2: rules[0].gc.targets[0]", "labels, annotations or fields", "ok: 1 rule")
}

func TestRule12AnOwnerThatSaidKeepItHasAClaimBeyondItsDeletion(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(`gc: {targets: [{resource: configmaps, namespace: shared, where: "owner.name in object.metadata.labels"}]}`))
	for name, sayKeepIt := range map[string]func(lab.Object){
		"protected, and terminating": func(first lab.Object) { first.Patch(protect); first.Patch(lab.Held); first.Delete() },
		"protected, and gone":        func(first lab.Object) { first.Patch(protect); first.Delete() },
		"orphaning, and terminating": func(first lab.Object) { first.Patch(lab.Held); deleteOrphaning(t, first, lab.AgentFinalizer) },
		"orphaning, and gone":        func(first lab.Object) { deleteOrphaning(t, first) },
	} {
		t.Log(name)
		first, second := h.Create(lab.Tenant, lab.Name("tenant")), h.Create(lab.Tenant, lab.Name("tenant"))
		shared := h.Create(lab.ConfigMap, "shared/"+first.Name, lab.Label(first.Name, ""), lab.Label(second.Name, ""))
		sayKeepIt(first)
		waitResting(s, first)
		second.Delete()
		task := waitResting(s, second)
		lab.Untouched(shared)
		expectTask(t, task, apiv1.Done, "NoResource", "also selects it for "+first.String())
	}
}
