package undo

import (
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAVolumeIsNotGivenToAnotherClaimOfTheSameName(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(claim, volume))
	owner := s.tenant()
	class, label := "spec: {storageClassName: "+owner.Name+"}", lab.Label("tenant", owner.Name)
	tiedTo := func(c lab.Object) string {
		return fmt.Sprintf("spec: {claimRef: {namespace: %s, name: %s, uid: %q}}", c.Namespace, c.Name, c.UID)
	}
	// One claim went long before the cleanup, and the other in it.
	earlier := s.hub.Object(claim, "default/"+lab.Name("claim"))
	earlier.UID = "00000000-0000-0000-0000-000000000001"
	copied := s.hub.Create(claim, owner.Name+"/data", class)
	volumes := map[string]lab.Object{}
	for _, c := range []lab.Object{earlier, copied} {
		volumes[c.UID] = s.hub.Create(volume, lab.Name("volume"), class, label, tiedTo(c))
	}
	done := s.cleanUp(owner)
	s.hub.Create(claim, "default/"+earlier.Name, class)
	s.hub.Create(claim, owner.Name+"/data", class)

	out := s.undo(done.ID)
	for uid, v := range volumes {
		expectText(t, out, v.String()+" stays tied to its old claim")
		lab.Eventually(t, "the volume to be released", func() bool { return field(v, "status", "phase") == "Released" })
		expectText(t, field(v, "spec", "claimRef", "uid"), uid)
	}
}

func TestUndoNamesWhatWasKeptForAnotherOwner(t *testing.T) {
	s := newSite(t)
	s.start(strings.Replace(s.rule(lab.Secret), `namespace: "${owner.name}"`,
		`namespace: default, matchLabels: {first: "${owner.name}"}}, {resource: secrets, namespace: default, matchLabels: {second: "${owner.name}"}`, 1))
	first, second := s.tenant(), s.tenant()
	shared := s.hub.Create(lab.Secret, "default/"+s.name, lab.Label("first", first.Name), lab.Label("second", second.Name))
	done := s.cleanUp(first)
	lab.Untouched(shared)
	expectText(t, s.undo(done.ID), "undo the task that deleted it:\n  "+shared.String()+": the rule also selects it for "+second.String())

	manifests := lab.Command(s.binary(), "undo", done.ID, "-o", "yaml", "--data-dir", s.DataDir)
	manifests.Env = append([]string{"PATH=" + os.Getenv("PATH")}, s.Env...)
	out, err := manifests.CombinedOutput()
	lab.Check(t, err)
	expectText(t, string(out), "kubectl create -f -", "would overwrite", shared.String())
}

func (s *site) binary() string {
	binary, err := lab.Binary()
	lab.Check(s.t, err)
	return binary
}

func TestTargetsThatKubernetesTakesWithAnEarlierWaveComeBack(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(serviceAccount, lab.Secret, lab.ConfigMap))
	owner := s.tenant()
	account := s.hub.Create(serviceAccount, owner.Name+"/account")
	slow := s.hub.Create(lab.Secret, owner.Name+"/slow", lab.Held)
	child := s.hub.Create(lab.ConfigMap, owner.Name+"/child", "data: {a: b}", ownedBy(account))
	grandchild := s.hub.Create(lab.ConfigMap, owner.Name+"/grandchild", ownedBy(child))
	owner.Delete()
	grandchild.WaitGone()
	slow.WaitTerminating()
	slow.Release()
	owner.WaitGone()

	expectText(t, s.undo("tenant/"+owner.Name), "can be undone", "Restored 5, present 0, failed 0.")
	expectText(t, field(child, "metadata", "ownerReferences"), account.Again().UID)
	expectText(t, field(grandchild, "metadata", "ownerReferences"), child.Again().UID)
}

func TestAForegroundDeletionIsOnlyPartlyUndoable(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(lab.ConfigMap))
	owner := s.tenant()
	s.hub.Create(lab.ConfigMap, owner.Name+"/child", ownedBy(owner))
	foreground := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}
	lab.Check(t, owner.Client().Delete(t.Context(), owner.Name, foreground))
	s.WaitTaskThat(owner, "has seen its owner go", func(t *apiv1.Task) bool { return t.Gone != nil && t.State.Ended() })
	expectText(t, s.undo("tenant/"+owner.Name), "can be partly undone", "--cascade=foreground")
}

func TestUndoFollowsTheTaskOfADeletedOwner(t *testing.T) {
	s := newSite(t)
	s.start(s.rule(lab.App) + fmt.Sprintf(`  - name: apps
    watch: {resources: [%s], selector: site=%s}
    gc: {targets: [{resource: configmaps, namespace: "${owner.namespace}", matchLabels: {app: "${owner.name}"}}, {resource: secrets, namespace: "${owner.namespace}", matchLabels: {app: "${owner.name}"}}]}
`, lab.App, s.name))
	owner := s.tenant()
	data := s.hub.Create(lab.ConfigMap, owner.Name+"/data", lab.Label("app", "app"))
	slow := s.hub.Create(lab.ConfigMap, owner.Name+"/slow", lab.Label("app", "app"), lab.Held)
	spared := s.hub.Create(lab.Secret, owner.Name+"/spared", lab.Label("app", "app"))
	app := s.hub.Create(lab.App, owner.Name+"/app", lab.Label("site", s.name))
	s.WaitInventory(s.hub, lab.App)
	done := s.cleanUp(owner)
	waiting := s.WaitTask(app, apiv1.Waiting, "ResourceRemaining")

	name := "tenant/" + owner.Name
	expectText(t, s.undoFails(name), waiting.ID, "It is undone too, as task "+done.ID+" deleted its owner.", "Stop 2 tasks",
		"  "+owner.String()+"\n  "+app.String()+"\n  "+data.String(), "Restored 3, present 0, failed 1.")
	s.WaitTaskThat(app, "is stopped", func(t *apiv1.Task) bool { return t.UndoneBy != "" && t.State.Ended() })
	slow.Release()
	expectText(t, s.undo(name), "Restored 1, present 3, failed 0.")
	lab.Untouched(app.Again(), data.Again(), slow.Again(), spared)
}
