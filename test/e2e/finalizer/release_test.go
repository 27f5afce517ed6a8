package finalizer

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const operator, helper = "example.com/operator", "example.com/helper"

func tenantRule(forceAfter string) string {
	return `
rules:
  - name: tenants
    watch: {resources: [tenants.example.com]}
    release:
      finalizers: [` + operator + ", " + helper + `]
      forceAfter: ` + forceAfter + `
      targets:
        - {resource: apps.example.com, namespace: "${owner.name}"}
        - {resource: apps.example.com, namespace: "*", matchLabels: {tenant: "${owner.name}"}}
        - {resource: widgets.example.org, namespace: "${owner.name}", optional: true}
`
}

func namespaceRule(settings string) string {
	return "retry: {initial: 50ms, max: 200ms}\nrules: [{preset: stuck-namespace, release: {finalizers: [" + operator + "], " + settings + "}}]"
}

// deleted creates an object and deletes it, as the namespace controller would.
func deleted(h *lab.Hub, kind lab.Kind, name string, parts ...string) lab.Object {
	object := h.Create(kind, name, parts...)
	object.Delete()
	return object
}

// doomedNamespace returns a Namespace that goes when the test ends. No controller
// would finish it, and it would give the later tests' rules a task.
func doomedNamespace(t *testing.T, h *lab.Hub) lab.Object {
	namespace := h.Create(lab.Namespace, lab.Name("team"))
	t.Cleanup(func() { finishNamespace(t, namespace) })
	return namespace
}

func finishNamespace(t *testing.T, namespace lab.Object) {
	if current := namespace.Get(); current != nil {
		unstructured.RemoveNestedField(current.Object, "spec", "finalizers")
		_, err := namespace.Client().Update(context.Background(), current, metav1.UpdateOptions{}, "finalize")
		lab.Check(t, err)
	}
}

func TestReleaseRemovesOnlyNamedFinalizersFromTerminatingTargets(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule("200ms"))
	owner := h.Create(lab.Tenant, lab.Name("tenant"))
	in, held := owner.Name+"/", lab.Finalizers(operator)
	both := deleted(h, lab.App, in+"both", lab.Finalizers(helper, operator), lab.Label("tenant", owner.Name))
	shared := deleted(h, lab.App, in+"shared", lab.Finalizers(foreign, operator))
	precious := deleted(h, lab.App, in+"precious", held, protected)
	theirs := deleted(h, lab.App, "elsewhere/theirs", held)
	live, plain := h.Create(lab.App, in+"live", held), h.Create(lab.App, in+"plain")
	owner.Delete()

	waiting := waitBlockedBy(s, owner, "OtherFinalizers", shared)
	if expectKept(t, waiting, precious); waiting.BlockerCount != 2 || !names(waiting.Blockers, live) {
		t.Errorf("blockers: %v", waiting.Blockers)
	}
	lab.Gone(both)
	lab.Untouched(live, plain)
	expectFinalizers(t, shared, foreign)
	for _, spared := range []lab.Object{precious, theirs, live} {
		expectFinalizers(t, spared, operator)
	}
	expectSteps(t, s.Receipts(owner), slices.Repeat([]string{"remove-finalizer App!"}, 3)...)
	if found := warnings(h, owner.Name); len(found) != 3 {
		t.Errorf("Warnings: %q", found)
	}

	shared.Release()
	if waiting = waitBlockedBy(s, owner, "LiveObjects", live); !waiting.WaitingSince.IsZero() {
		t.Error("waiting for a live object counts towards being stuck")
	}
	live.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(live)
}

func TestReleaseWaitsItsTimeAndHoldsAfterAnInferredDeletion(t *testing.T) {
	h := cluster.Use(t)
	seen, missed := h.Create(lab.Tenant, lab.Name("tenant")), h.Create(lab.Tenant, lab.Name("tenant"))
	first := deleted(h, lab.App, seen.Name+"/app", lab.Finalizers(operator))
	second := deleted(h, lab.App, missed.Name+"/app", lab.Finalizers(operator))
	s := h.Run(tenantRule("1h"))
	s.WaitInventory(h, lab.Tenant)
	seen.Delete()
	waitBlockedBy(s, seen, "Releasing", first)
	expectNoWrites(t, h)

	s.Stop()
	missed.Delete()
	h.Gateway.LoseHistory()
	s.Configure(tenantRule("0s"))
	s.Start()
	s.WaitTask(seen, apiv1.Done, "")
	waitBlockedBy(s, missed, "Inferred", second)
	expectFinalizers(t, second, operator)
}

func TestAStuckNamespacesContentsOfAnyTypeAreReleased(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(namespaceRule("forceAfter: 0s"))
	namespace, held := doomedNamespace(t, h), lab.Finalizers(operator)
	namespace.Patch(held)
	in := namespace.Name + "/"
	doomed := []lab.Object{deleted(h, lab.ConfigMap, in+"a", held), deleted(h, lab.App, in+"a", held)}
	other := deleted(h, lab.Secret, in+"other", lab.Finalizers(foreign))
	precious := deleted(h, lab.App, in+"precious", held, protected)
	neighbour := deleted(h, lab.App, "elsewhere/neighbour", held)
	namespace.Delete()

	expectMentions(t, waitBlockedBy(s, namespace, "OtherFinalizers", other).Message, foreign)
	other.Release()
	expectKept(t, s.WaitTask(namespace, apiv1.Done, ""), precious)
	lab.Gone(doomed...)
	for _, spared := range []lab.Object{precious, neighbour, namespace} {
		expectFinalizers(t, spared, operator)
	}
	if own, _, _ := unstructured.NestedStringSlice(namespace.Get().Object, "spec", "finalizers"); !slices.Equal(own, []string{"kubernetes"}) {
		t.Errorf("the Namespace's spec.finalizers are %q", own)
	}
	// A terminating namespace takes no Events.
	expectMentions(t, strings.Join(warnings(h, "default"), "\n"), doomed[0].String(), doomed[1].String())
	if watches := h.Gateway.Requests(lab.Match("WATCH", "/pods")); len(watches) > 0 {
		t.Error("a type with nothing to wait for is watched")
	}
	precious.Release()
	namespace.Release()
}

func TestAGroupThatCannotBeDiscoveredIsNotEmpty(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(namespaceRule("forceAfter: 0s, apiGroups: [core, example.com]"))
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusNotFound} {
		namespace, held := doomedNamespace(t, h), lab.Finalizers(operator)
		visible, hidden := deleted(h, lab.ConfigMap, namespace.Name+"/a", held), deleted(h, lab.App, namespace.Name+"/a", held)
		outside := deleted(h, lab.HelmChart, namespace.Name+"/a", held)
		h.Gateway.Fail(status, lab.Match(http.MethodGet, "/apis/example.com/v1"))
		namespace.Delete()

		expectMentions(t, s.WaitTask(namespace, apiv1.Retrying, "").Message, "example.com/v1")
		lab.Gone(visible)
		h.Gateway.Intercept(nil)
		s.WaitTask(namespace, apiv1.Done, "")
		lab.Gone(hidden)
		expectFinalizers(t, outside, operator)
		outside.Release()
	}
}

func TestTargetsNarrowTheRolesOfStuckNamespace(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(namespaceRule(`forceAfter: 0s, targets: [{resource: apps.example.com, namespace: "${owner.name}"}]`))
	if roles := s.CLI("rbac", "--config", s.ConfigFile); strings.Contains(roles, "*") {
		t.Errorf("the roles have a wildcard:\n%s", roles)
	}
	namespace := doomedNamespace(t, h)
	app := deleted(h, lab.App, namespace.Name+"/a", lab.Finalizers(operator))
	namespace.Delete()
	s.WaitTask(namespace, apiv1.Done, "")
	lab.Gone(app)
}
