package stress

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAControllerThatRecreatesDependentsIsNamedAndNotFought(t *testing.T) {
	const dependents = 20
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: recreated
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/recreated
    stuckAfter: 1s
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`)
	owner := h.Create(lab.Tenant, lab.Name("recreated"))
	all := h.CreateMany(lab.ConfigMap, dependents, func(i int) (string, []string) { return fmt.Sprint(owner.Name, "/map-", i), nil })
	var deletes atomic.Int64
	// The controller has an object back before Sexton hears that it is gone.
	h.Gateway.Intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
		forward()
		if r.Method != http.MethodDelete {
			return
		}
		deletes.Add(1)
		again := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"wanted": "yes"},
		}}
		again.SetName(path.Base(r.Path))
		_, _ = all[0].Client().Create(t.Context(), again, metav1.CreateOptions{FieldManager: "stubborn-operator"})
	})
	owner.WaitFinalizer("sexton.dev/recreated")
	owner.Delete()

	stuck := s.WaitTaskThat(owner, "is stuck", func(t *apiv1.Task) bool { return t.Stuck && t.Reason == action.Recreated })
	lab.Says(t, stuck.Message, "ConfigMap "+owner.Name+"/map-", "the manager stubborn-operator")
	lab.Says(t, s.CLI("why", "tenant/"+owner.Name), "stubborn-operator", "stop that manager")
	// The eighth round would come after a minute.
	if got := deletes.Load(); got < 3*dependents || got > 7*dependents {
		t.Errorf("%d dependents were deleted %d times", dependents, got)
	}
	lab.Eventually(t, "the Warning Event", func() bool { return slices.Contains(owner.EventReasons(), "DependentRecreated") })

	h.Gateway.Intercept(nil)
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(append(all, owner)...)
}
