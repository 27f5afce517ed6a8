package undo

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestUndoingTheDeletionOfAnOwner(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(lab.ConfigMap, job))
	owner := s.tenant()
	name := "tenant/" + owner.Name
	settings := s.hub.Create(lab.ConfigMap, owner.Name+"/settings", "data: {a: old}", ownedBy(owner))
	s.hub.Create(lab.ConfigMap, owner.Name+"/taken", "data: {a: old}")
	migration := s.hub.Create(job, owner.Name+"/migration")
	done := s.cleanUp(owner)
	if reads := s.hub.Gateway.Requests(byName("/configmaps")); len(reads) > 0 {
		t.Errorf("the copies took reads of their own: %v", reads)
	}
	expectText(t, s.CLI("tasks", done.ID), "can be undone until "+done.Undo.Until.Format("2006-01-02 15:04"))
	taken := s.hub.Create(lab.ConfigMap, owner.Name+"/taken", "data: {a: new}")

	// Nothing changes without a yes.
	declined, _ := s.try("n\n", name)
	expectText(t, declined, "To create, in this order:\n  "+owner.String()+"\n  "+migration.String()+"\n  "+settings.String(),
		"Present, and left as they are:\n  "+taken.String(), "does not bring back data on disks", "nothing was changed")
	expectText(t, s.undo(name, "--dry-run"), "would restore 3, present 1, failed 0.")
	manifests := strings.Split(s.undo(name, "-o", "yaml"), "---\n")[1:]
	lab.Gone(owner, settings, migration)
	if len(s.Events("type=operator.undo")) > 0 || len(manifests) != 4 {
		t.Fatalf("the task was stopped, or these are not all manifests: %q", manifests)
	}

	expectText(t, s.undo(name, "--reason", "wrong tenant"), "Restored 3, present 1, failed 0.", "is suspended")
	if logged := s.WaitEvent(owner, events.OperatorUndo).Data; logged.Actor != "admin" || logged.Detail != "wrong tenant" {
		t.Errorf("the event: %+v", logged)
	}
	owner, settings = owner.Again(), settings.Again()
	if field(taken, "data", "a") != "new" || field(settings, "data", "a") != "old" || field(migration, "spec", "suspend") != "true" {
		t.Errorf("got %v, %v and %v", taken.Get(), settings.Get(), migration.Get())
	}
	expectText(t, field(settings, "metadata", "ownerReferences"), owner.UID)

	// Neither a replay nor a retry of the old task touches what is back.
	s.CLI("replay", "--since", "1h", "--apply", "--yes")
	s.CLI("retry", done.ID, "--yes")
	lab.Eventually(t, "the old task to end again", func() bool { return len(s.Tasks("state=pending")) == 0 })
	lab.Untouched(owner, settings, taken)

	// The next deletion is cleaned as usual, and the printed manifests can be applied.
	owner.WaitFinalizer(s.finalizer)
	s.cleanUp(owner)
	lab.Gone(settings, taken, migration)
	for i, object := range []lab.Object{owner, migration, settings, taken} {
		var manifest unstructured.Unstructured
		lab.Check(t, yaml.Unmarshal([]byte(manifests[i]), &manifest))
		_, err := object.Client().Apply(t.Context(), object.Name, &manifest, metav1.ApplyOptions{FieldManager: "kubectl"})
		lab.Check(t, err)
	}
}

func TestAnOwnerThatIsStillTerminating(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(lab.ConfigMap, lab.Secret))
	owner := s.tenant()
	name := "tenant/" + owner.Name
	deleted := s.hub.Create(lab.ConfigMap, owner.Name+"/deleted")
	slow := s.hub.Create(lab.ConfigMap, owner.Name+"/slow", lab.Held)
	spared := s.hub.Create(lab.Secret, owner.Name+"/spared")
	owner.Delete()
	waiting := s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")

	expectText(t, s.undoFails(name), "Kubernetes cannot take a deletion back", `"sexton skip `+waiting.ID+`"`,
		"Restored 0, present 0, failed 0, not tried yet 3.")
	s.WaitTask(owner, apiv1.Held, policy.Undone)
	expectText(t, s.CLI("why", name), "so that the undo can create it again")
	if _, err := lab.Run(s.Env, "approve", waiting.ID, "--yes"); err == nil {
		t.Error("a task that is being undone was approved")
	}
	owner.WaitFinalizer(s.finalizer)

	s.CLI("skip", waiting.ID, "--yes")
	owner.WaitGone()
	expectText(t, s.undoFails(name), slow.String()+": it is still terminating", "Restored 2, present 0, failed 1.")
	slow.Release()
	expectText(t, s.undo(name), "Restored 1, present 2, failed 0.")
	lab.Untouched(owner.Again(), deleted.Again(), slow.Again(), spared)
}

func TestUndoStopsATaskThatIsDeleting(t *testing.T) {
	s := newSite(t)
	s.start(strings.Replace(s.rule(lab.ConfigMap, lab.Secret), "finalizer: "+s.finalizer, "", 1))
	owner := s.hub.Create(lab.Tenant, lab.Name("tenant"), lab.Label("site", s.name))
	data := s.hub.Create(lab.ConfigMap, owner.Name+"/data", ownedBy(s.hub.Create(lab.Tenant, lab.Name("bystander"))))
	spared := s.hub.Create(lab.Secret, owner.Name+"/spared")
	arrived, release := s.hub.Gateway.Hold(lab.Match(http.MethodDelete, "/data"))
	owner.Delete()
	arrived()

	// The delete is on its way, so the undo must wait for it before it looks again.
	printed := make(chan string)
	go func() {
		out, _ := s.try("", "tenant/"+owner.Name, "--yes")
		printed <- out
	}()
	lab.Eventually(t, "the stop", func() bool { return s.Tasks("")[0].UndoneBy != "" })
	release()
	expectText(t, <-printed, "the owner, which went before it could be copied", "More was deleted", "Restored 1,", "failed 0.")
	s.WaitTask(owner, apiv1.Skipped, policy.SkippedByOperator)
	lab.Untouched(data.Again(), spared)
}

func TestAMassMistakeIsUndoneAcrossAKill(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(lab.ConfigMap))
	s.cleanUp(s.tenant())
	earlier := s.Tasks("")[0]
	var owners, all []lab.Object
	for range 3 {
		owner := s.tenant()
		parent := s.hub.Create(lab.ConfigMap, owner.Name+"/parent", ownedBy(owner))
		owners, all = append(owners, owner), append(all, owner, parent, s.hub.Create(lab.ConfigMap, owner.Name+"/child", ownedBy(parent)))
	}
	since := time.Now().UTC().Format(time.RFC3339Nano)
	for _, owner := range owners {
		s.cleanUp(owner)
	}
	s.Reload(strings.Replace(s.rule(lab.Secret), "name: tenants", "name: corrected", 1))

	// The user may only read and create.
	user := cluster.Use(t)
	user.Grant(rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "create"}})
	args := []string{"--rule", "tenants", "--since", since, "--kubeconfig", user.Gateway.Kubeconfig, "--data-dir", s.DataDir, "--yes"}
	binary, err := lab.Binary()
	lab.Check(t, err)
	arrived, _ := user.Gateway.Hold(lab.Match(http.MethodPost, "/configmaps"))
	killed := lab.Command(binary, append([]string{"undo"}, args...)...)
	killed.Env = append([]string{"PATH=" + os.Getenv("PATH")}, s.Env...)
	lab.Check(t, killed.Start())
	arrived()
	lab.Check(t, killed.Process.Kill())
	_ = killed.Wait() // It was killed.

	// An object whose owner fails is not created without it.
	user.Gateway.Fail(http.StatusForbidden, lab.Match(http.MethodPost, owners[0].Name+"/configmaps"))
	expectText(t, s.undoFails(args...), "child: it needs ConfigMap "+owners[0].Name+"/parent: injected fault", "Restored 4, present 3, failed 2.")
	user.Gateway.Intercept(nil)
	expectText(t, s.undo(args...), "Restored 2, present 7, failed 0.")
	for family := range slices.Chunk(all, 3) {
		expectText(t, field(family[1], "metadata", "ownerReferences"), family[0].Again().UID)
		expectText(t, field(family[2], "metadata", "ownerReferences"), family[1].Again().UID)
	}
	lab.Gone(s.hub.Object(lab.Tenant, earlier.Owner.Name))
}

func TestNothingThatComesBackGoesAgain(t *testing.T) {
	s := newSite(t)
	s.start(strings.NewReplacer("selector:", "maintenance: {label: state}, selector:",
		"    gc:", "    trigger: {maintenance: [reset]}\n    gc:").Replace(s.rule(lab.ConfigMap)))
	owner, other := s.tenant(), s.hub.Create(lab.Tenant, lab.Name("other"))
	data := s.hub.Create(lab.ConfigMap, owner.Name+"/data", ownedBy(other), lab.Annotation("sexton.dev/expires", "2020-01-01"))

	// A maintenance is undone while the owner lives, and that swallows no later deletion.
	owner.Patch(lab.Label("state", "reset"))
	s.WaitTask(owner, apiv1.Done, "")
	other.Remove()
	s.hub.Create(lab.Tenant, other.Name)
	expectText(t, s.undo("tenant/"+owner.Name), "has lost sexton.dev/expires",
		"has lost its ownerReference to Tenant "+other.Name+", which is now another object of that name")
	data = data.Again()
	s.waitCollected()
	s.Stop()
	s.Start()
	s.WaitInventory(s.hub, lab.Tenant)
	lab.Untouched(data)
	s.cleanUp(owner)
	lab.Gone(data)

	// The owner comes back without the state that would start the rule at once.
	expectText(t, s.undo("tenant/"+owner.Name), `has lost its maintenance state "reset"`, "Restored 2,")
	owner.Again().WaitFinalizer(s.finalizer)
	if labels := owner.Get().GetLabels(); labels["state"] != "" || len(s.Tasks("name="+owner.Name)) != 1 {
		t.Errorf("the owner has the labels %v, or a new task", labels)
	}
}

func TestWhatCannotBeSetAgain(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(service, claim, volume))
	owner := s.tenant()
	web := s.hub.Create(service, owner.Name+"/web", "spec: {type: LoadBalancer, externalTrafficPolicy: Local}")
	var was corev1.Service
	lab.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(web.Get().Object, &was))
	bound := func(u *unstructured.Unstructured) bool {
		phase, _, _ := unstructured.NestedString(u.Object, "status", "phase")
		return phase == "Bound"
	}
	claims, volumes := map[string]lab.Object{}, map[string]lab.Object{}
	for _, fate := range []string{"copied", "retained", "gone"} {
		class := fmt.Sprintf("spec: {storageClassName: %s-%s}", owner.Name, fate)
		volumes[fate] = s.hub.Create(volume, lab.Name(fate), class)
		claims[fate] = s.hub.Create(claim, owner.Name+"/"+fate, class)
		claims[fate].WaitFor("to be bound", bound)
	}
	volumes["copied"].Patch(lab.Label("tenant", owner.Name))
	done := s.cleanUp(owner)
	expectText(t, done.Undo.Message, "partly", "data on disks")

	volumes["gone"].Remove()
	s.hub.Create(service, owner.Name+"/squatter", fmt.Sprintf("spec: {type: NodePort, clusterIP: %s, ports: [{name: a, port: 1, nodePort: %d}, {name: b, port: 2, nodePort: %d}]}",
		was.Spec.ClusterIP, was.Spec.Ports[0].NodePort, was.Spec.HealthCheckNodePort))
	expectText(t, s.undo(done.ID), "has another clusterIP", "has another nodePort", "has another healthCheckNodePort",
		"gets a new, empty volume", "kubectl patch pv "+volumes["retained"].Name, "Restored 6, present 0, failed 0.")
	claims["copied"].WaitFor("to be bound again", bound)
	volumes["retained"].Patch(`{"spec":{"claimRef":{"uid":null}}}`)
	claims["retained"].WaitFor("to be bound again", bound)
}

func TestANamespaceThatAnotherControllerDeletedIsMadeAnew(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(lab.ConfigMap, service))
	owner := s.tenant()
	data := s.hub.Create(lab.ConfigMap, owner.Name+"/data")
	const port = "spec: {type: NodePort, ports: [{port: 80, nodePort: 30007}]}"
	s.hub.Create(service, owner.Name+"/web", port)
	done := s.cleanUp(owner)
	s.hub.Create(service, "default/"+lab.Name("squatter"), port)
	namespace := s.hub.Object(lab.Namespace, owner.Name)
	namespace.Delete()
	namespace.WaitGone()
	expectText(t, s.undo(done.ID, "--dry-run"), "has another nodePort", "would restore 4, present 0, failed 0.")
	lab.Gone(namespace)
	expectText(t, s.undo(done.ID), namespace.String()+" has no copy", "Restored 4, present 0, failed 0.")
	data.Again()
}

func TestAnObjectThatWasOnlyForcedComesBackWithoutThatFinalizer(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(lab.ConfigMap))
	owner := s.tenant()
	stuck := s.hub.Create(lab.ConfigMap, owner.Name+"/stuck", "data: {a: b}", lab.Held)
	stuck.Delete()
	owner.Delete()
	s.CLI("release", s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining").ID, "--finalizer", lab.AgentFinalizer, "--yes")
	owner.WaitGone()
	expectText(t, s.undo("tenant/"+owner.Name), "Restored 2, present 0, failed 0.")
	if field(stuck, "data", "a") != "b" || len(stuck.Get().GetFinalizers()) > 0 {
		t.Errorf("got %v", stuck.Get())
	}
}
