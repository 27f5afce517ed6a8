package stress

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// manyLabels returns 700 KB of labels, which all sort before these others.
func manyLabels(others map[string]string) string {
	for i := range 5000 {
		others[fmt.Sprintf("a%062d", i)] = strings.Repeat("v", 63)
	}
	encoded, _ := json.Marshal(others)
	return fmt.Sprintf("metadata: {labels: %s}", encoded)
}

func TestAnOwnerWithTooManyLabelsIsCleanedUp(t *testing.T) {
	h := cluster.Use(t)
	const finalizer = "sexton.dev/large"
	s := h.Run(fmt.Sprintf(`rules:
  - name: held
    watch: {resources: [%[1]s], selector: size=held}
    finalizer: %[2]s
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
  - name: gone
    watch: {resources: [%[1]s], selector: size=gone}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}", name: "${owner.labels.target}"}]}
  - name: unsure
    watch: {resources: [%[1]s], selector: size=unsure}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}", where: "!owner.labels.exists(key, key == 'spare')"}]}
`, lab.Tenant, finalizer))
	create := func(labels map[string]string) (owner, dependent lab.Object) {
		owner = h.Create(lab.Tenant, lab.Name("large"), manyLabels(labels))
		return owner, h.Create(lab.ConfigMap, owner.Name+"/dependent")
	}
	held, ofHeld := create(map[string]string{"size": "held"})
	gone, ofGone := create(map[string]string{"size": "gone", "target": "dependent"})
	protected, ofProtected := create(map[string]string{"size": "gone", "target": "dependent", policy.ProtectLabel: "true"})
	unsure, ofUnsure := create(map[string]string{"size": "unsure", "spare": "it"})
	held.WaitFinalizer(finalizer)
	for _, owner := range []lab.Object{held, gone, protected, unsure} {
		owner.Delete()
	}

	for _, object := range []lab.Object{ofHeld, held, ofGone} {
		object.WaitGone()
	}
	s.WaitTask(protected, apiv1.Held, policy.Protected)
	s.WaitTask(unsure, apiv1.Held, "Trimmed")
	lab.Untouched(ofProtected, ofUnsure)
	if told := s.WaitEvent(held, events.ObjectDeleted).Data.Object; !told.Trimmed || told.Labels["size"] != "held" {
		t.Errorf("the event has %d labels, size=%s, and trimmed=%t", len(told.Labels), told.Labels["size"], told.Trimmed)
	}
	s.WaitReady()
}

// A role's name may have any length, and almost any character.
var rolesRule = fmt.Sprintf(`rules:
  - name: roles
    watch: {resources: [%s]}
    gc: {targets: [{resource: %s, namespace: "${owner.name}"}]}
`, lab.Tenant, lab.Role)

func TestDependentsWithVeryLongNamesAreCleanedUp(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(rolesRule)
	owner := h.Create(lab.Tenant, lab.Name("long"))
	lengths := []int{200_000, 7000}
	roles := h.CreateMany(lab.Role, 200, func(i int) (string, []string) {
		return fmt.Sprint(owner.Name, "/", i, strings.Repeat("x", lengths[min(i, 1)])), nil
	})
	owner.Delete()

	task := s.WaitTask(owner, apiv1.Done, "")
	if left := h.List(lab.Role, owner.Name); len(left) > 0 || len(s.Receipts(owner)) != len(roles) {
		t.Errorf("%d roles are left, and %d of %d have a receipt", len(left), len(s.Receipts(owner)), len(roles))
	}
	lab.Says(t, s.CLI("why", task.ID), "done")
	if !strings.Contains(s.CLI("undo", task.ID, "-o", "yaml"), "name: "+roles[0].Name+"\n") {
		t.Error("an undo would restore the role with the longest name under another")
	}
}

func TestControlCharactersDoNotSpoilAList(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(rolesRule)
	owner := h.Create(lab.Tenant, lab.Name("odd"))
	h.Create(lab.Role, owner.Name+"/a\x7fb\u009bc\x1b[2Jd", lab.Finalizers(blocking))
	owner.Delete()
	id := s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining").ID

	for _, args := range [][]string{{"tasks"}, {"why", id}} {
		printed := s.CLI(append(args, "-o", "yaml")...)
		if _, err := yaml.YAMLToJSON([]byte(printed)); err != nil || strings.ContainsAny(printed, "\x7f\u009b\x1b") {
			t.Errorf("%v prints %q (%v)", args, printed, err)
		}
		lab.Says(t, printed, `a\x7Fb\x9Bc\e[2Jd`)
	}
}
