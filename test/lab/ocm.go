package lab

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
)

// OCMFinalizer is the finalizer of the ocm preset.
const OCMFinalizer = "cluster.open-cluster-management.io/resource-cleanup"

// AgentFinalizer stands for the finalizers of OCM's agents.
const AgentFinalizer = "example.com/agent"

// Held is the part that makes an object wait for its agent.
var Held = Finalizers(AgentFinalizer)

// Priority returns the part that gives an object a cleanup priority.
func Priority(value string) string {
	return Annotation("open-cluster-management.io/cleanup-priority", value)
}

// Fill gives a cluster's namespace 5 add-ons, and 20 works of this many priorities.
func (h *Hub) Fill(cluster string, priorities int, parts ...string) []Object {
	h.t.Helper()
	addOns := h.CreateMany(AddOn, 5, func(i int) (string, []string) { return fmt.Sprint(cluster, "/addon-", i), parts })
	return append(addOns, h.CreateMany(Work, 20, func(i int) (string, []string) {
		return fmt.Sprint(cluster, "/work-", i), append([]string{Priority(strconv.Itoa(i % priorities * 10))}, parts...)
	})...)
}

// RunAgent releases each terminating object of these kinds after a delay, as a
// managed cluster's agent would, until the test ends.
func (h *Hub) RunAgent(delay time.Duration, kinds ...Kind) {
	h.t.Helper()
	h.onTerminating(kinds, delay, func(_ context.Context, kind Kind, object *unstructured.Unstructured) {
		// An object that is not released keeps a test waiting, which reports it.
		_ = h.Object(kind, object.GetNamespace()+"/"+object.GetName()).patch(Finalizers())
	})
}

// Managed creates a ManagedCluster, and waits until Sexton holds it.
func (h *Hub) Managed(parts ...string) Object {
	h.t.Helper()
	owner := h.Create(ManagedCluster, Name("cluster"), parts...)
	owner.WaitFinalizer(OCMFinalizer)
	return owner
}

// RegistrationFinalizer is OCM's second finalizer on a ManagedCluster.
const RegistrationFinalizer = "cluster.open-cluster-management.io/api-resource-cleanup"

// RunRegistration plays OCM's registration controller with its collector off, until the test
// ends. It lets a terminating cluster go only once its namespace has no ManifestWork.
func (h *Hub) RunRegistration() {
	h.t.Helper()
	h.onTerminating([]Kind{ManagedCluster}, 0, func(ctx context.Context, kind Kind, cluster *unstructured.Unstructured) {
		// It ends with the test, or at a conflict, after which the newer state is on its way.
		_ = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			works, err := h.Client.Resource(Work.Resource()).Namespace(cluster.GetName()).List(ctx, metav1.ListOptions{})
			if err != nil || len(works.Items) > 0 {
				return false, err
			}
			cluster.SetFinalizers(slices.DeleteFunc(cluster.GetFinalizers(), func(name string) bool { return name == RegistrationFinalizer }))
			_, err = h.Client.Resource(kind.Resource()).Update(ctx, cluster, metav1.UpdateOptions{})
			return true, err
		})
	})
}
