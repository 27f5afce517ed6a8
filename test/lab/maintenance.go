package lab

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// The two kinds of NodeMaintenance.
var (
	Medik8sMaintenance = Kind{Group: "nodemaintenance.medik8s.io", Version: "v1beta1", Plural: "nodemaintenances", Kind: "NodeMaintenance"}
	NvidiaMaintenance  = Kind{Group: "maintenance.nvidia.com", Version: "v1alpha1", Plural: "nodemaintenances", Kind: "NodeMaintenance", Namespaced: true}
)

// MaintenanceState returns a Hypervisor's spec.maintenance.
func (o Object) MaintenanceState() string {
	o.hub.t.Helper()
	state, _, _ := unstructured.NestedString(o.Get().Object, "spec", "maintenance")
	return state
}

// WaitMaintenanceState waits until a Hypervisor has this state.
func (o Object) WaitMaintenanceState(state string) {
	o.hub.t.Helper()
	Eventually(o.hub.t, o.String()+" to be in the state "+state, func() bool { return o.MaintenanceState() == state })
}

// WaitRequest waits until the task at a request's URL is in this state, for this reason.
func (s *Sexton) WaitRequest(url string, state apiv1.State, reason string) (found *apiv1.Task) {
	s.t.Helper()
	Eventually(s.t, url+" to be "+string(state)+" "+reason, func() bool {
		var err error
		found, err = apiv1.Get[*apiv1.Task](context.Background(), s.API(), url, nil)
		return err == nil && found.State == state && found.Reason == reason
	})
	return found
}
