package gc

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sexton-hq/sexton/test/lab"
)

// writesAlone is the floor with all the writes that OCM expects of a collector, made as Sexton's user: the
// owner has a finalizer, and gets a condition and an Event before that comes off. It reads and stores nothing.
func (r *rig) writesAlone(count int) time.Duration {
	settings, err := clientcmd.BuildConfigFromFlags("", r.DirectKubeconfig())
	lab.Check(r.b, err)
	settings.QPS = -1
	client, err := dynamic.NewForConfig(settings)
	lab.Check(r.b, err)
	ctx, owners := context.Background(), client.Resource(lab.ManagedCluster.Resource())
	clusters := r.fill(count, usual)
	lab.Check(r.b, lab.Parallel(count, func(i int) error {
		patch := `{"metadata": {"finalizers": ["` + lab.OCMFinalizer + `"]}}`
		_, err := owners.Patch(ctx, clusters[i].owner.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}))

	slots := make(chan struct{}, inFlight)
	send := func(request func() (*unstructured.Unstructured, error)) error {
		slots <- struct{}{}
		defer func() { <-slots }()
		_, err := request()
		return err
	}
	collect := func(c cluster) error {
		for _, wave := range c.waves {
			err := lab.Parallel(len(wave), func(j int) error {
				return send(func() (*unstructured.Unstructured, error) {
					o := wave[j]
					return nil, client.Resource(o.Kind.Resource()).Namespace(o.Namespace).Delete(ctx, o.Name, *metav1.NewPreconditionDeleteOptions(o.UID))
				})
			})
			if err != nil {
				return err
			}
		}
		name := c.owner.Name
		condition := fmt.Sprintf(`{"status": {"conditions": [{"type": "Deleting", "status": "True", "reason": "NoResource",
			"message": "nothing is left", "lastTransitionTime": %q}]}}`, time.Now().UTC().Format(time.RFC3339))
		for _, request := range []func() (*unstructured.Unstructured, error){
			func() (*unstructured.Unstructured, error) {
				return owners.Patch(ctx, name, types.MergePatchType, []byte(condition), metav1.PatchOptions{}, "status")
			},
			func() (*unstructured.Unstructured, error) {
				return client.Resource(lab.Event.Resource()).Namespace("default").Create(ctx, &unstructured.Unstructured{Object: map[string]any{
					"apiVersion": "v1", "kind": "Event", "metadata": map[string]any{"name": name}, "reason": "ResourceCleanupCompleted",
					"involvedObject": map[string]any{"kind": c.owner.Kind.Kind, "name": name},
				}}, metav1.CreateOptions{})
			},
			func() (*unstructured.Unstructured, error) {
				return owners.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
			},
		} {
			if err := send(request); err != nil {
				return err
			}
		}
		return nil
	}
	started := time.Now()
	lab.Check(r.b, lab.Parallel(count, func(i int) error { return remove(clusters[i].owner) }))
	lab.Check(r.b, lab.Parallel(count, func(i int) error { return collect(clusters[i]) }))
	return r.finish(clusters).Sub(started)
}
