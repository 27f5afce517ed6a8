package safety

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

// settled waits until this many tasks are held or have done their work, and returns those that are held.
func settled(t *testing.T, s *lab.Sexton, rule string, count int) []*apiv1.Task {
	lab.Eventually(t, "the tasks of "+rule, func() bool { return len(s.Tasks("state=held,waiting,done&rule="+rule)) == count })
	return s.Tasks("state=held&rule=" + rule)
}

func TestRule17DisablingAHostSpendsBudget(t *testing.T) {
	h, cloud := cluster.Use(t), cloudlab.StandIn(t)
	s := h.Run("rules: [{preset: hypervisor, budget: {tasks: 2}, " + cloud.Gateway.Section() + "}]")
	for range 5 {
		h.Create(lab.Hypervisor, cloud.AddHost(lab.Name("node")).Name, lab.Termination)
	}
	held := settled(t, s, "hypervisor", 5)
	if changes := cloud.Gateway.Changes(); len(held) != 3 || len(changes) != 2 {
		t.Errorf("%d tasks are held, after the changes %v", len(held), changes)
	}

	// Nor is a host that someone else has disabled given up for powering off.
	host := cloud.AddHost(lab.Name("node"))
	host.Update(`{"status": "disabled", "disabled_reason": "by the operator"}`)
	expectTask(t, waitResting(s, h.Create(lab.Hypervisor, host.Name, lab.Termination)), apiv1.Held, policy.BreakerOpen)
}

func TestRule17SettingAStateSpendsBudgetAndClearingItIsFree(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: maintenance-controller}, {preset: hypervisor, budget: {tasks: 2}, decommission: {cloud: unused}}]")
	hosts := func(count int) []lab.Object {
		return h.CreateMany(lab.Hypervisor, count, func(int) (string, []string) { return lab.Name("node"), nil })
	}
	inMaintenance := func(all []lab.Object) []lab.Object {
		return slices.DeleteFunc(slices.Clone(all), func(host lab.Object) bool { return host.MaintenanceState() == "" })
	}

	const label = "cloud.sap/maintenance-state"
	signalled := hosts(8)
	for _, host := range signalled {
		h.Create(lab.Node, host.Name, lab.Label(label, "in-maintenance"))
	}
	settled(t, s, "maintenance-controller", 8)
	if count := len(inMaintenance(signalled)); count != 5 {
		t.Fatalf("signals put %d hosts into maintenance", count)
	}
	for _, host := range signalled {
		h.Object(lab.Node, host.Name).Patch(lab.Label(label, "operational"))
		host.WaitMaintenanceState("")
	}

	ask := func(host lab.Object, state string) {
		body := fmt.Sprintf(`{"resource": "hypervisors", "name": %q, "state": %q}`, host.Name, state)
		s.Call(s.API().Token, "POST", "/v1/maintenance", body).Expect(202)
	}
	requested := hosts(4)
	for _, host := range requested {
		ask(host, "auto")
	}
	settled(t, s, "hypervisor.request", 4)
	if count := len(inMaintenance(requested)); count != 2 {
		t.Fatalf("requests put %d hosts into maintenance", count)
	}
	for _, host := range inMaintenance(requested) {
		ask(host, "")
		host.WaitMaintenanceState("")
	}
}

func TestRule17APlanThatPassesTheObjectBudgetIsHeldBeforeItsFirstDelete(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(`budget: {objects: 5},
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}, {resource: secrets, namespace: "${owner.name}"}]}`))
	deleteWith := func(secrets int) (first lab.Object, _ *apiv1.Task) {
		owner, first := newTenant(h)
		h.CreateMany(lab.Secret, secrets, func(i int) (string, []string) { return fmt.Sprint(owner.Name, "/s", i), nil })
		owner.Delete()
		return first, waitResting(s, owner)
	}
	first, huge := deleteWith(5)
	lab.Untouched(first)
	expectTask(t, huge, apiv1.Held, policy.OverBudget, "changes 6 objects")

	// That one held only itself. These two fill the budget together.
	for _, secrets := range []int{2, 1} {
		_, task := deleteWith(secrets)
		expectTask(t, task, apiv1.Done, "NoResource")
	}
	spared, next := deleteWith(0)
	lab.Untouched(spared)
	expectTask(t, next, apiv1.Held, policy.BreakerOpen, "more than 5 objects")

	s.CLI("approve", huge.ID, "--yes")
	first.WaitGone()
}

func TestRule17WhatGoesWithItsNamespaceIsFree(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`rules: [{name: apps, watch: {resources: [apps.example.com]}, budget: {tasks: 2}, gc: {targets: [{resource: configmaps, name: "${owner.name}"}]}}]`)
	namespace := h.Create(lab.Namespace, lab.Name("team"))
	describe := func(i int) (string, []string) { return fmt.Sprint(namespace.Name, "/app-", i), nil }
	apps, data := h.CreateMany(lab.App, 6, describe), h.CreateMany(lab.ConfigMap, 6, describe)
	namespace.Delete()
	for _, app := range apps {
		app.Delete() // As the namespace controller would.
	}
	if held := settled(t, s, "apps", 6); len(held) > 0 {
		t.Fatalf("%d tasks are held: %s", len(held), held[0].Message)
	}
	for _, object := range data {
		object.WaitGone()
	}
}
