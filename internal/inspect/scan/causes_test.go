package scan

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
)

func stuckObject(resource hub.Resource, namespace, name, owner string, held ...string) *hub.Object {
	o := &hub.Object{Type: &hub.Type{Resource: resource}}
	o.Namespace, o.Name, o.UID, o.Finalizers = namespace, name, types.UID(name), held
	o.DeletionTimestamp = &metav1.Time{}
	if owner != "" {
		o.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(owner), BlockOwnerDeletion: new(true)}}
	}
	return o
}

func TestStuckObjectsAreGroupedByWhatTheyWaitForInTheEnd(t *testing.T) {
	apps := hub.Resource{Group: "example.com", Plural: "apps"}
	const foreground = metav1.FinalizerDeleteDependents
	byFinalizer := func(object *hub.Object, waits bool) []string {
		foreign := slices.DeleteFunc(slices.Clone(object.Finalizers), finalizers.IsBuiltIn)
		if len(foreign) == 0 && !waits {
			return []string{"other"}
		}
		return foreign
	}
	for name, c := range map[string]struct {
		stuck []*hub.Object
		want  []string
	}{
		"a Namespace and a CRD wait for the same objects": {[]*hub.Object{
			stuckObject(hub.Namespaces, "", "east", ""), stuckObject(hub.CRDs, "", "apps.example.com", ""),
			stuckObject(apps, "east", "a", "", "f"), stuckObject(apps, "west", "b", "", "f", "g"),
		}, []string{"f: 2 in 2, holding 2", "g: 1 in 1, holding 1"}},
		"a chain of owners": {[]*hub.Object{
			stuckObject(apps, "n", "a", "", foreground), stuckObject(apps, "n", "b", "a", foreground),
			stuckObject(apps, "n", "c", "b", "f"),
		}, []string{"f: 1 in 1, holding 2"}},
		"an empty Namespace has a cause of its own": {
			[]*hub.Object{stuckObject(hub.Namespaces, "", "empty", "")}, []string{"other: 1 in 0, holding 0"},
		},
		"owners that wait for each other are not lost": {[]*hub.Object{
			stuckObject(apps, "n", "a", "b", foreground), stuckObject(apps, "n", "b", "a", foreground),
		}, []string{eachOther + ": 2 in 1, holding 0"}},
	} {
		var got []string
		for _, cause := range groupByCause(c.stuck, byFinalizer) {
			got = append(got, fmt.Sprintf("%s: %d in %d, holding %d", cause.WaitsFor, cause.Count, cause.Namespaces, cause.HeldUpCount))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestAnOwnerMayPassByBeforeOrAfterItsDependents(t *testing.T) {
	c := newCensus(metav1.Now().Time)
	for _, names := range [][2]string{{"early", ""}, {"a", "early"}, {"b", "late"}, {"c", "lost"}, {"d", "lost"}, {"late", ""}} {
		object := stuckObject(hub.ConfigMaps, "n", names[0], names[1])
		object.DeletionTimestamp = nil
		c.add(object)
	}
	if left := c.ownerless(); len(left) != 1 || left[0].owners[0].UID != "lost" || left[0].Count != 2 {
		t.Errorf("%+v", left)
	}
}
