package plugin

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var (
	everything = rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}
	protected  = lab.Label("sexton.dev/protect", "true")
)

// stuck returns a terminating object that waits for the lab's agent.
func stuck(h *lab.Hub, kind lab.Kind, name string, parts ...string) lab.Object {
	object := h.Create(kind, name, append([]string{lab.Held}, parts...)...)
	object.Delete()
	return object
}

// release returns the arguments that remove the agent's finalizer unasked. Later flags override these.
func release(named string, flags ...string) []string {
	return append([]string{"release", named, "--direct", "--yes", "--finalizer", lab.AgentFinalizer}, flags...)
}

func stillHeld(t *testing.T, objects ...lab.Object) {
	t.Helper()
	for _, object := range objects {
		if now := object.Get(); now == nil || !slices.Contains(now.GetFinalizers(), lab.AgentFinalizer) {
			t.Fatalf("%s was freed", object)
		}
	}
}

func (u user) copies() []string {
	files, err := filepath.Glob(filepath.Join(u.home, ".local/state/sexton/released/*/*"))
	lab.Check(u.t, err)
	return files
}

// answerYes runs the plugin, calls meanwhile once it has asked, and then says yes.
func (u user) answerYes(meanwhile func(), args ...string) (string, error) {
	command := lab.Command(u.binary, append(args, "--yes=false")...)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH")}, u.env...)
	input, err := command.StdinPipe()
	lab.Check(u.t, err)
	output, err := command.StdoutPipe()
	lab.Check(u.t, err)
	command.Stderr = command.Stdout
	lab.Check(u.t, command.Start())
	printed := bufio.NewReader(output)
	asked, _ := printed.ReadString('[')
	says(u.t, asked, "Remove the finalizer")
	meanwhile()
	_, err = io.WriteString(input, "y\n")
	lab.Check(u.t, err)
	rest, _ := io.ReadAll(printed)
	return asked + string(rest), command.Wait()
}

func eventMessages(h *lab.Hub, namespace string) (messages string) {
	for _, event := range h.List(lab.Event, namespace) {
		message, _, _ := unstructured.NestedString(event.Object, "message")
		messages += message + "\n"
	}
	return messages
}

func TestALoneObjectIsFreedWithACopyAndAnEvent(t *testing.T) {
	t.Parallel()
	const finalizer = "cluster.open-cluster-management.io/manifest-work-cleanup"
	h, u := cluster.Use(t), administrator(t)
	owner := h.Create(lab.ManagedCluster, lab.Name("edge"))
	work := stuck(h, lab.Work, owner.Name+"/agent", lab.Finalizers(finalizer))
	command := release("manifestwork/agent", "-n", owner.Name, "--finalizer", finalizer, "--reason", "the edge is scrapped", "--as", "dana", "--as-group", "system:masters")

	u.refused("nothing was changed", append(command, "--yes=false")...)
	says(t, u.run(append(command, "--dry-run")...), "https://127.0.0.1:", work.String(), "That skips")
	if work.Get() == nil || len(u.copies()) > 0 {
		t.Fatal("it acted without a yes")
	}

	says(t, u.run(command...), work.String()+": removed.")
	lab.Gone(work)
	lab.Untouched(owner)
	says(t, eventMessages(h, owner.Name), "dana removed the finalizer "+finalizer, "Reason: the edge is scrapped")
	saved, err := os.ReadFile(u.copies()[0])
	lab.Check(t, err)
	says(t, string(saved), "kind: ManifestWork", "uid: "+work.UID, finalizer, "spec:")
	info, err := os.Stat(u.copies()[0])
	if err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the copy: %v, %v", info, err)
	}
}

// This test is not parallel, as the namespace controller would act on the others' objects.
func TestANamespaceIsFreedOfItsContentsAndOfItsOwnFinalizer(t *testing.T) {
	const own = "controller.cattle.io/namespace-auth"
	h, u := cluster.Use(t), administrator(t)
	cluster.RunControllers(t, lab.NamespaceController)
	namespace := h.Create(lab.Namespace, lab.Name("cattle-system"), lab.Finalizers(own))
	named := "namespace/" + namespace.Name
	apps := h.CreateMany(lab.App, 60, func(int) (string, []string) { return namespace.Name + "/" + lab.Name("app"), []string{lab.Held} })
	secret := h.Create(lab.Secret, namespace.Name+"/two", lab.Finalizers(lab.AgentFinalizer, "example.com/other"))
	kept := h.Create(lab.ConfigMap, namespace.Name+"/kept", lab.Held, protected)
	elsewhere := stuck(h, lab.App, lab.Name("elsewhere")+"/app")
	u.refused("none of them can be freed", release(named, "--contents")...)

	namespace.Delete()
	for _, object := range append(apps, secret, kept) {
		object.WaitTerminating()
	}
	u.refused("would strand the contents", release(named, "--finalizer", "kubernetes")...)
	u.refused("--contents looks inside it", release(named)...)
	says(t, u.run(release(named, "--contents")...), kept.String()+": it has the label", secret.String()+": removed. It still has example.com/other.")
	lab.Gone(apps...)
	stillHeld(t, kept, elsewhere)
	if saved := len(u.copies()); saved != len(apps)+1 {
		t.Errorf("%d copies were saved", saved)
	}
	says(t, eventMessages(h, "default"), secret.String()+": admin removed the finalizer")

	kept.Release()
	secret.Release()
	u.run(release(named, "--finalizer", own)...)
	namespace.WaitGone()
}

func TestWhatMustNotBeFreedIsRefused(t *testing.T) {
	t.Parallel()
	h, u, namespace := cluster.Use(t), administrator(t), lab.Name("refused")
	in := func(name string, flags ...string) []string { return append(release(name, "-n", namespace), flags...) }
	objects := []lab.Object{
		h.Create(lab.App, namespace+"/live", lab.Held),
		stuck(h, lab.App, namespace+"/protected", protected),
		stuck(h, lab.App, namespace+"/app", lab.Finalizers(lab.AgentFinalizer, "sexton.dev/apps")),
	}
	u.refused("only from a terminating object", in("app/live")...)
	u.refused("it has the label sexton.dev/protect", in("app/protected")...)
	u.refused(`did you mean "example.com/agent"?`, in("app/app", "--finalizer", "example.com/agnet")...)
	u.refused("--contents is for a Namespace", in("app/app", "--contents")...)
	u.refused("--dry-run needs --direct", in("app/app", "--dry-run", "--direct=false")...)
	u.refused("belongs to one of Sexton's rules", in("app/app", "--finalizer", "sexton.dev/apps")...)
	config := lab.WriteFile(t, "sexton.yaml", `{version: 1, rules: [{name: apps, watch: {resources: [apps.example.com]},
  finalizer: example.com/agent, gc: {targets: [{resource: configmaps, name: "${owner.name}"}]}}]}`)
	u.refused("belongs to rule apps", in("app/app", "-c", config)...)
	u.refused("making a folder for copies", in("app/app", "--data-dir", config)...)
	h.Object(lab.Namespace, namespace).Patch(protected)
	u.refused("its Namespace has the label", in("app/app")...)
	stillHeld(t, objects...)
}

func TestKubernetesOwnFinalizerStaysWhileItsReasonExists(t *testing.T) {
	t.Parallel()
	h, u, namespace := cluster.Use(t), administrator(t), lab.Name("claims")
	claim := h.Create(lab.Claim, namespace+"/data")
	pod := h.Create(lab.Kind{Version: "v1", Plural: "pods", Kind: "Pod", Namespaced: true}, namespace+"/db",
		"spec: {nodeName: n1, terminationGracePeriodSeconds: 0, containers: [{name: db, image: db}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}")
	claim.Delete()
	command := release("pvc/data", "-n", namespace, "--finalizer", "kubernetes.io/pvc-protection")
	u.refused("still waits for "+pod.String(), command...)
	blind := tenant(t, h, namespace, `[{apiGroups: ["", example.com], resources: [persistentvolumeclaims, apps], verbs: [get, patch]}]`)
	blind.refused("what it waits for could not be read", command...)
	pod.Delete()
	u.run(command...)
	lab.Gone(claim)
}

func TestOnlyWhatWasShownIsChanged(t *testing.T) {
	t.Parallel()
	h, u, namespace := cluster.Use(t), administrator(t), lab.Name("shown")
	replaced, edited, guarded := stuck(h, lab.App, namespace+"/replaced"), stuck(h, lab.App, namespace+"/edited"), stuck(h, lab.App, namespace+"/guarded")
	var late lab.Object
	out, err := u.answerYes(func() {
		replaced.Release()
		replaced, late = stuck(h, lab.App, namespace+"/replaced"), stuck(h, lab.App, namespace+"/late")
		edited.Patch(lab.Label("edited", "meanwhile"))
		guarded.Patch(protected)
	}, release("namespace/"+namespace, "--contents")...)
	if err == nil {
		t.Error("it reported success although one object was refused")
	}
	says(t, out, replaced.String()+": nothing to do", guarded.String()+": it has the label")
	stillHeld(t, replaced, late, guarded)
	lab.Gone(edited)
}

func TestAWriteBetweenTheCopyAndTheChangeIsCopiedToo(t *testing.T) {
	t.Parallel()
	h := cluster.Use(t)
	app, u := stuck(h, lab.App, lab.Name("conflict")+"/app"), newUser(t, h.Gateway.Kubeconfig)
	h.Grant(everything)
	waitArrived, goOn := h.Gateway.Hold(lab.Match(http.MethodPatch, "/apps/app"))
	done := make(chan error)
	go func() {
		_, err := u.try(release("app/app", "-n", app.Namespace)...)
		done <- err
	}()
	waitArrived()
	if len(u.copies()) != 1 {
		t.Error("the change was sent before the copy was saved")
	}
	app.Patch(lab.Label("edited", "meanwhile"))
	goOn()
	lab.Check(t, <-done)
	lab.Gone(app)
	saved, err := os.ReadFile(u.copies()[0])
	lab.Check(t, err)
	says(t, string(saved), "edited: meanwhile")
}

// This test is not parallel, as it pauses the hub.
func TestARunningSextonsPauseAndFinalizersAreObeyed(t *testing.T) {
	h, u := cluster.Use(t), administrator(t)
	s := h.Run("rules: [{preset: ocm}]\n")
	// The cluster has the finalizer from another controller, so only a rule can say that it is held.
	owner := h.Create(lab.ManagedCluster, lab.Name("edge"), lab.Finalizers(lab.OCMFinalizer))
	work := h.Create(lab.Work, owner.Name+"/work", lab.Held)
	app := stuck(h, lab.App, owner.Name+"/app")
	owner.Delete()
	work.WaitTerminating()
	s.WaitTaskThat(owner, "waits", func(t *apiv1.Task) bool { return t.State == apiv1.Waiting })
	ofOwner := release("managedcluster/"+owner.Name, "--finalizer", lab.OCMFinalizer)
	says(t, u.run(append(ofOwner, "--dry-run")...), "If Sexton runs the preset ocm")
	u.refused("belongs to rule ocm", append(ofOwner, "--data-dir", s.DataDir)...)
	manifest := lab.WriteFile(t, "ocm.yaml", "apiVersion: sexton.dev/v1alpha1\nkind: CleanupRule\nmetadata: {name: ocm}\nspec: {preset: ocm}\n")
	for _, rules := range []string{"--preset=ocm", "--rules=" + manifest} {
		u.refused("belongs to rule ocm", append(ofOwner, rules, "--dry-run")...)
	}

	// Where Sexton has added the finalizer, the hub itself shows that.
	added := h.Create(lab.ManagedCluster, lab.Name("edge"))
	added.WaitFinalizer(lab.OCMFinalizer)
	h.Create(lab.Work, added.Name+"/work", lab.Held)
	added.Delete()
	u.refused("belongs to one of Sexton's rules", release("managedcluster/"+added.Name, "--finalizer", lab.OCMFinalizer)...)

	brakes := h.Object(lab.ConfigMap, "kube-system/sexton-brakes")
	waitBrakes := func(paused bool) {
		brakes.WaitFor("the pause to be copied", func(copied *unstructured.Unstructured) bool {
			state, _, _ := unstructured.NestedString(copied.Object, "data", "brakes.json")
			return strings.Contains(state, "etcd restore") == paused
		})
	}
	ofWork := release("manifestwork/work", "-n", owner.Name)
	out, err := u.answerYes(func() {
		s.CLI("pause", "--reason", "etcd restore")
		waitBrakes(true)
	}, ofWork...)
	if err == nil {
		t.Error("it reported success during a pause")
	}
	says(t, out, "is paused by admin (etcd restore)")
	u.refused(`"kubectl sexton resume" lifts that`, ofWork...)

	h.Grant(everything)
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodGet, "/sexton-brakes"))
	newUser(t, h.Gateway.Kubeconfig).refused("reading the hub's pause", ofWork...)
	h.Gateway.Intercept(nil)
	stillHeld(t, work)

	// Someone who may not read the pause is told so, and the Event says it too.
	limited := tenant(t, h, owner.Name, `[{apiGroups: ["", example.com], resources: [apps, events], verbs: [get, patch, create]}]`)
	says(t, limited.run(release("app/app")...), "may not read it: the hub's pause", "may not read it: the protect label")
	lab.Gone(app)
	says(t, eventMessages(h, owner.Name), "owner-of-"+owner.Name+" removed", "Not checked: the hub's pause")

	s.CLI("resume")
	waitBrakes(false)
	u.run(ofWork...)
	owner.WaitGone()
}

// This test is not parallel, as it changes which types the cluster has.
func TestADeadConversionWebhookDoesNotStandInTheWay(t *testing.T) {
	h, u := cluster.Use(t), administrator(t)
	webhook, _ := listener(t)
	crd, err := lab.Tenant.CRD()
	lab.Check(t, err)
	preferred := crd.Spec.Versions[0]
	preferred.Name, preferred.Storage = "v2", false
	crd.Spec.Versions = append(crd.Spec.Versions, preferred)
	h.Install(crd).Patch("spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: " + webhook + "}}}}")
	object := stuck(h, lab.Tenant, lab.Name("tenant"))
	inPreferred := h.Client.Resource(schema.GroupVersionResource{Group: lab.Tenant.Group, Version: "v2", Resource: lab.Tenant.Plural})
	lab.Eventually(t, "the conversion to fail", func() bool {
		_, err := inPreferred.Get(t.Context(), object.Name, metav1.GetOptions{})
		return err != nil
	})
	u.run(release("tenant/" + object.Name)...)
	lab.Gone(object)
}
