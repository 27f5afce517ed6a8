package safety

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

var (
	podKind = lab.Kind{
		Version: "v1", Plural: "pods", Kind: "Pod", Namespaced: true,
		Base: "spec: {nodeName: node, terminationGracePeriodSeconds: 0, containers: [{name: a, image: a}]}",
	}
)

// tenantRule returns a configuration with one rule on Tenants that has these further keys.
func tenantRule(keys string) string {
	return "rules: [{name: tenants, watch: {resources: [tenants.example.com], selector: '!spared'}, " + keys + "}]\n"
}

const ownConfigMaps = `gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}`

func newTenant(h *lab.Hub, parts ...string) (owner, data lab.Object) {
	owner = h.Create(lab.Tenant, lab.Name("tenant"), parts...)
	return owner, h.Create(lab.ConfigMap, owner.Name+"/data")
}

// waitResting waits until the owner's task has ended, is held, or waits for more than the watcher.
func waitResting(s *lab.Sexton, owner lab.Object) *apiv1.Task {
	return s.WaitTaskThat(owner, "has had its attempt", func(t *apiv1.Task) bool {
		return t.State != apiv1.Pending && t.Reason != policy.AwaitingWatcher
	})
}

func expectTask(t *testing.T, got *apiv1.Task, state apiv1.State, reason string, says ...string) {
	t.Helper()
	if got.State != state || got.Reason != reason {
		t.Fatalf("the task is %s (%s: %s), want %s (%s)", got.State, got.Reason, got.Message, state, reason)
	}
	said := got.Message
	for _, kept := range got.Kept {
		said += "\n" + kept.Detail
	}
	expectSays(t, said, says...)
}

func expectSays(t *testing.T, said string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(said, part) {
			t.Errorf("%q is not in: %s", part, said)
		}
	}
}

// deleteOrphaning is "kubectl delete --cascade=orphan", with a garbage collector that takes its finalizer off at once.
func deleteOrphaning(t *testing.T, owner lab.Object, otherFinalizers ...string) {
	t.Helper()
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
	lab.Check(t, owner.Client().Delete(t.Context(), owner.Name, options))
	patch := fmt.Sprintf(`[{"op": "remove", "path": "/metadata/finalizers/%d"}]`, len(otherFinalizers))
	_, err := owner.Client().Patch(t.Context(), owner.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	if len(otherFinalizers) > 0 && (apierrors.IsInvalid(err) || apierrors.IsNotFound(err)) {
		owner.Release() // Sexton was quicker with its own.
		return
	}
	lab.Check(t, err)
}

func TestRule11CascadeOrphanKeepsTheDependents(t *testing.T) {
	const finalizer = "sexton.dev/tenants"
	h := cluster.Use(t)
	s := h.Run(tenantRule("finalizer: " + finalizer + ", " + ownConfigMaps))
	// The attempt reads the owner only when the orphan finalizer is off again.
	owner, data := newTenant(h, lab.Finalizers(finalizer))
	_, release := h.Gateway.Hold(lab.Match(http.MethodGet, "/tenants/"+owner.Name))
	deleteOrphaning(t, owner, finalizer)
	release()
	task := waitResting(s, owner)
	lab.Untouched(data)
	expectTask(t, task, apiv1.Skipped, policy.CascadeOrphan)
	owner.WaitGone()

	s.WaitEvent(owner, events.ObjectDeleted)
	expectSays(t, s.CLI("replay", "--since", "1h", "--apply", "--yes"), "--cascade=orphan")
	scanned, _ := lab.Run(s.Env, "scan", "--config", s.ConfigFile, "--apply", "--name", owner.Name) // These roles cannot read every type.
	expectSays(t, scanned, "is left as it is", "--cascade=orphan")
	lab.Untouched(data)

	ordinary, collected := newTenant(h, lab.Finalizers(finalizer))
	ordinary.Delete()
	collected.WaitGone()
}

func TestRule11AMovedOwnerIsSparedByEveryAction(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	s := h.Run(fmt.Sprintf(`
rules:
  - {name: gc, watch: {resources: [tenants.example.com]}, %s}
  - {name: call, watch: {resources: [tenants.example.com]}, webhook: {%s}}
`, ownConfigMaps, receiver.Keys))
	owner, data := newTenant(h, lab.Annotation("clusterctl.cluster.x-k8s.io/delete-for-move", ""))
	owner.Delete()
	for _, rule := range []string{"gc", "call"} {
		expectTask(t, waitSettled(s, owner, rule), apiv1.Skipped, policy.Moved)
	}
	lab.Untouched(data)
	if calls := receiver.Calls(http.StatusOK); len(calls) > 0 {
		t.Errorf("the receiver was called: %s", calls[0].Body)
	}
}

func TestRule11APausedOwnerDelaysItsLiveDependents(t *testing.T) {
	const pause = "cluster.x-k8s.io/paused"
	h := cluster.Use(t)
	s := h.Run(tenantRule(ownConfigMaps))
	owner, data := newTenant(h, lab.Held, lab.Annotation(pause, ""))
	owner.Delete()
	expectTask(t, waitResting(s, owner), apiv1.Waiting, policy.ClusterPaused)
	lab.Untouched(data)
	owner.Patch("metadata: {annotations: null}")
	data.WaitGone()

	owner, data = newTenant(h, lab.Annotation(pause, ""))
	owner.Delete()
	held := s.WaitTask(owner, apiv1.Held, policy.DeletedWhilePaused)
	lab.Untouched(data)
	s.CLI("approve", held.ID, "--yes")
	data.WaitGone()
}

const contentsAndNamespace = `gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}, {resource: namespaces, name: "${owner.name}"}]}`

func TestRule11AProtectedNamespaceIsNotEmptied(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(contentsAndNamespace))
	namespace := h.Create(lab.Namespace, lab.Name("tenant"), protect)
	owner, data := h.Create(lab.Tenant, namespace.Name), h.Create(lab.ConfigMap, namespace.Name+"/data")
	owner.Delete()
	expectTask(t, waitResting(s, owner), apiv1.Done, "NoResource", "its Namespace has the label")
	lab.Untouched(namespace, data)
}

func TestRule11ANamespaceWithAProtectedObjectStays(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(contentsAndNamespace))
	deleteWith := func(kind lab.Kind, parts ...string) (namespace lab.Object, _ *apiv1.Task) {
		namespace = h.Create(lab.Namespace, lab.Name("tenant"))
		owner := h.Create(lab.Tenant, namespace.Name)
		h.Create(kind, namespace.Name+"/inside", parts...)
		owner.Delete()
		return namespace, waitResting(s, owner)
	}
	// Without the right to list every type, the rule's own targets are still seen.
	lab.Eventually(t, "status to name the missing right", func() bool { return strings.Contains(s.CLI("status"), "sexton rbac --list-all") })
	namespace, task := deleteWith(lab.ConfigMap, protect)
	lab.Untouched(namespace)
	expectTask(t, task, apiv1.Done, "NoResource", "would also delete ConfigMap "+namespace.Name+"/inside")

	h.Grant(lab.Roles(t, "--config", s.ConfigFile, "--list-all")...)
	namespace, task = deleteWith(lab.Secret, lab.Label(policy.ProtectLabel, "True"))
	lab.Untouched(namespace)
	expectTask(t, task, apiv1.Done, "NoResource", "would also delete Secret")

	namespace, _ = deleteWith(lab.Secret, lab.Label(policy.ProtectLabel, "false"))
	namespace.WaitTerminating()
}

func TestRule11ACRDWithAProtectedInstanceStays(t *testing.T) {
	h := cluster.Use(t)
	s := h.Prepare(tenantRule(`gc: {targets: [{resource: customresourcedefinitions.apiextensions.k8s.io, name: "${owner.name}.example.com"}]}`))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile, "--list-all")...)
	s.Start()
	widget := lab.Kind{Group: "example.com", Version: "v1", Plural: "widgets", Kind: "Widget"}
	h.Install(widget.StandIn())
	owner, instance := h.Create(lab.Tenant, widget.Plural), h.Create(widget, "precious", protect)
	owner.Delete()
	task := waitResting(s, owner)
	lab.Untouched(instance)
	expectTask(t, task, apiv1.Done, "NoResource", "would also delete Widget precious")
}

func TestRule11WithoutTheNewRightTheWorkGoesOnAndStatusSaysSo(t *testing.T) {
	h := cluster.Use(t)
	s := h.Prepare(tenantRule(ownConfigMaps))
	h.Grant(slices.DeleteFunc(lab.Roles(t, "--config", s.ConfigFile), func(rule rbacv1.PolicyRule) bool {
		return rule.Resources[0] == "namespaces" && len(rule.ResourceNames) == 0
	})...)
	s.Start()
	lab.Eventually(t, "status to name the missing right", func() bool { return strings.Contains(s.CLI("status"), "lacks the right to get namespaces") })
	owner, data := newTenant(h)
	owner.Delete()
	data.WaitGone()
}

func TestRule11AShortOutageMissesNothing(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule(ownConfigMaps))
	protected, protectedData := newTenant(h)
	unselected, unselectedData := newTenant(h)
	orphaning, orphans := newTenant(h)
	s.WaitInventory(h, lab.Tenant)
	s.Kill()

	protected.Patch(protect)
	protected.Delete()
	unselected.Patch(lab.Label("spared", "yes"))
	unselected.Delete()
	deleteOrphaning(t, orphaning)
	brief, briefData := newTenant(h)
	brief.Delete()
	s.Start()

	held := waitResting(s, protected)
	lab.Untouched(protectedData)
	expectTask(t, held, apiv1.Held, policy.Protected)
	expectTask(t, waitResting(s, orphaning), apiv1.Skipped, policy.CascadeOrphan)
	if gone := s.WaitEvent(unselected, events.ObjectDeleted).Data; len(gone.Rules) > 0 || gone.Inferred {
		t.Errorf("the owner that left the selector: %+v", gone)
	}
	briefData.WaitGone()
	lab.Untouched(unselectedData, orphans)
}

func TestRule11ARuleThatIsAddedInAnOutageLeavesItsDeletions(t *testing.T) {
	h := cluster.Use(t)
	const first = `  - {name: first, watch: {resources: [tenants.example.com]}, gc: {targets: [{resource: configmaps, namespace: "${owner.name}", name: other}]}}`
	s := h.Run("rules:\n" + first)
	owner, data := newTenant(h)
	s.WaitInventory(h, lab.Tenant)
	s.Kill()
	owner.Delete()
	s.Configure("rules:\n" + first + "\n  - {name: second, watch: {resources: [tenants.example.com]}, " + ownConfigMaps + "}")
	s.Start()
	if rules := s.WaitEvent(owner, events.ObjectDeleted).Data.Rules; len(rules) != 1 || rules[0].Name != "first" {
		t.Errorf("the deletion starts %v", rules)
	}
	lab.Untouched(data)
}

func TestRule11OnMissedDeleteDecidesWhenTheHistoryIsGone(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(tenantRule("onMissedDelete: hold, " + ownConfigMaps))
	gone, goneData := newTenant(h)
	terminating, terminatingData := newTenant(h, lab.Held)
	empty := h.Create(lab.Tenant, lab.Name("tenant"))
	s.WaitInventory(h, lab.Tenant)
	s.Kill()
	for _, owner := range []lab.Object{gone, terminating, empty} {
		owner.Delete()
	}
	h.Gateway.LoseHistory()
	s.Start()

	expectTask(t, waitResting(s, gone), apiv1.Held, "Inferred", "ConfigMap "+gone.Name+"/data")
	expectTask(t, waitResting(s, terminating), apiv1.Held, "Inferred")
	s.WaitTask(empty, apiv1.Done, "")
	lab.Untouched(goneData, terminatingData)
	s.CLI("approve", "tenant/"+gone.Name, "--yes")
	goneData.WaitGone()

	seen, seenData := newTenant(h)
	seen.Delete()
	seenData.WaitGone()
}

func TestRule11KubernetesOwnFinalizerWaitsWhileItsReasonExists(t *testing.T) {
	const (
		protection = "kubernetes.io/pvc-protection"
		targets    = `targets: [{resource: persistentvolumeclaims, namespace: "${owner.name}"}]`
	)
	for name, action := range map[string]string{
		"by rule": "release: {finalizers: [" + protection + "], forceAfter: 0s, " + targets + "}",
		"by hand": "gc: {" + targets + "}",
	} {
		t.Run(name, func(t *testing.T) {
			h := cluster.Use(t)
			s := h.Run(tenantRule(action))
			owner := h.Create(lab.Tenant, lab.Name("tenant"), lab.Held)
			used, unused := h.Create(lab.Claim, owner.Name+"/used"), h.Create(lab.Claim, owner.Name+"/unused")
			pod := h.Create(podKind, owner.Name+"/db", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: used}}]}")
			used.Delete()
			unused.Delete()
			owner.Delete()
			if name == "by hand" {
				s.CLI("release", s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining").ID, "--finalizer", protection, "--yes")
			}
			unused.WaitGone()
			task := s.WaitTaskThat(owner, "has decided", func(t *apiv1.Task) bool { return t.Reason == "InUse" || t.State.Ended() })
			expectTask(t, task, apiv1.Waiting, "InUse", "Pod "+owner.Name+"/db")
			used.WaitFinalizer(protection)

			pod.Delete()
			s.CLI("retry", task.ID)
			used.WaitGone()
		})
	}
}

func TestRule11AnOwnerThatIsPausedIsNeitherReportedNorForcedOut(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	s := h.Run(fmt.Sprintf(`
rules:
  - {name: call, watch: {resources: [tenants.example.com]}, webhook: {%s}}
  - {name: force, watch: {resources: [tenants.example.com]}, release: {self: true, finalizers: [%s], forceAfter: 0s}}
`, receiver.Keys, lab.AgentFinalizer))
	owner := h.Create(lab.Tenant, lab.Name("tenant"), lab.Held, lab.Annotation("cluster.x-k8s.io/paused", ""))
	owner.Delete()
	for _, rule := range []string{"call", "force"} {
		s.WaitTaskThat(owner, "waits for the pause", func(t *apiv1.Task) bool { return t.Rule == rule && t.Reason == policy.ClusterPaused })
	}
	if calls := receiver.Calls(http.StatusOK); len(calls) > 0 {
		t.Fatalf("the receiver was called: %s", calls[0].Body)
	}
	owner.Patch("metadata: {annotations: null}")
	owner.WaitGone()
	lab.Eventually(t, "the call", func() bool { return len(receiver.Calls(http.StatusOK)) > 0 })
}

func TestRule11ARequestLeavesAnObjectInAProtectedNamespace(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`rules: [{name: apps, watch: {resources: [apps.example.com], maintenance: {label: state}}, budget: {objects: 1},
    gc: {targets: [{resource: configmaps, name: "${owner.name}"}]}}]`)
	ask := func(namespace string) string {
		app := h.Create(lab.App, namespace+"/"+lab.Name("app"))
		body := fmt.Sprintf(`{"resource": "apps", "namespace": %q, "name": %q, "state": "off"}`, namespace, app.Name)
		return s.Call(s.API().Token, "POST", "/v1/maintenance", body).Expect(202).Header.Get("Location")
	}
	s.WaitRequest(ask(h.Create(lab.Namespace, lab.Name("team"), protect).Name), apiv1.Held, policy.Protected)

	// Each request that does write counts as one object.
	s.WaitRequest(ask("shared"), apiv1.Done, "Completed")
	s.WaitRequest(ask("shared"), apiv1.Held, policy.BreakerOpen)
}

func TestARuleThatIsRenamedInAnOutageMissesNoDeletion(t *testing.T) {
	h, before := cluster.Use(t), tenantRule(ownConfigMaps)
	s := h.Run(before)
	owner, data := newTenant(h)
	s.WaitInventory(h, lab.Tenant)
	s.Stop()
	owner.Delete()
	s.Configure(strings.Replace(before, "name: tenants", "name: renamed", 1))
	s.Start()
	data.WaitGone()
}
