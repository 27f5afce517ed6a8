package scan

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/inspect/explain"
)

// Cause is something that stuck objects wait for.
type Cause struct {
	// WaitsFor completes "they wait for".
	WaitsFor string `json:"waitsFor"`
	// Objects are the oldest of Count, which lie in so many Namespaces.
	Objects    []events.Blocker `json:"objects"`
	Count      int              `json:"count"`
	Namespaces int              `json:"namespaces"`
	// HeldUp are the oldest of the Namespaces, CRDs and owners that wait for those objects in turn.
	HeldUp      []events.Ref `json:"heldUp,omitempty"`
	HeldUpCount int          `json:"heldUpCount,omitempty"`
}

// Bounds on the reading that goes beyond the sweep. Explaining a Namespace sweeps it again.
const (
	maxControllers = 100
	maxExplained   = 50
	maxNamespaces  = 10
)

// eachOther is the cause of a ring of owners.
const eachOther = "dependents that wait for them in turn"

// diagnosis names an object's own causes. waits says that it also waits for other stuck objects.
type diagnosis func(object *hub.Object, waits bool) []string

// groupByCause sorts stuck objects, which have the oldest first, under what they wait for in the end.
func groupByCause(stuck []*hub.Object, diagnose diagnosis) (causes []Cause) {
	awaited := awaitedBy(stuck)
	own := map[*hub.Object][]string{}
	for _, object := range stuck {
		own[object] = diagnose(object, len(awaited[object]) > 0)
	}
	below := map[*hub.Object]sets.Set[string]{}
	for waiter := range awaited {
		below[waiter] = causesBelow(waiter, awaited, own)
	}
	for waiter, causes := range below {
		if len(causes)+len(own[waiter]) == 0 {
			own[waiter] = []string{eachOther}
		}
	}
	index, spread := map[string]int{}, map[string]sets.Set[string]{}
	for _, object := range stuck {
		for _, what := range own[object] {
			if _, known := index[what]; !known {
				index[what], spread[what] = len(causes), sets.New[string]()
				causes = append(causes, Cause{WaitsFor: what})
			}
			c := &causes[index[what]]
			c.Count++
			if len(c.Objects) < maxExamples {
				c.Objects = append(c.Objects, object.Blocker(""))
			}
			c.Namespaces = spread[what].Insert(object.Namespace).Delete("").Len()
		}
	}
	for _, object := range stuck {
		for what := range below[object].Delete(own[object]...) {
			c := &causes[index[what]]
			c.HeldUpCount++
			if len(c.HeldUp) < maxExamples {
				c.HeldUp = append(c.HeldUp, object.Ref())
			}
		}
	}
	slices.SortStableFunc(causes, func(a, b Cause) int {
		return cmp.Compare(b.Count+b.HeldUpCount, a.Count+a.HeldUpCount)
	})
	return causes
}

// awaitedBy returns the stuck objects that each Namespace, CRD and foreground owner waits for.
func awaitedBy(stuck []*hub.Object) map[*hub.Object][]*hub.Object {
	waiters := map[events.Ref]*hub.Object{}
	for _, object := range stuck {
		if isNamespace(object) || object.Type.Resource == hub.CRDs {
			waiters[events.Ref{Resource: object.Type.Resource.String(), Name: object.Name}] = object
		}
		if object.HasFinalizer(metav1.FinalizerDeleteDependents) {
			waiters[events.Ref{UID: string(object.UID)}] = object
		}
	}
	awaited := map[*hub.Object][]*hub.Object{}
	for _, object := range stuck {
		keys := []events.Ref{
			{Resource: hub.Namespaces.String(), Name: object.Namespace},
			{Resource: hub.CRDs.String(), Name: object.Type.Resource.String()},
		}
		for _, owner := range object.OwnerReferences {
			if owner.BlockOwnerDeletion != nil && *owner.BlockOwnerDeletion {
				keys = append(keys, events.Ref{UID: string(owner.UID)})
			}
		}
		for _, key := range keys {
			if waiter := waiters[key]; waiter != nil {
				awaited[waiter] = append(awaited[waiter], object)
			}
		}
	}
	return awaited
}

func causesBelow(
	top *hub.Object, awaited map[*hub.Object][]*hub.Object, own map[*hub.Object][]string,
) sets.Set[string] {
	causes, visited := sets.New[string](), sets.New(top)
	for queue := slices.Clone(awaited[top]); len(queue) > 0; queue = queue[1:] {
		if object := queue[0]; !visited.Has(object) {
			visited.Insert(object)
			causes.Insert(own[object]...)
			queue = append(queue, awaited[object]...)
		}
	}
	return causes
}

// diagnose reads as little as it can: one verdict for each finalizer and API group, and an
// explanation only where metadata shows no cause.
func (s *scanner) diagnose(ctx context.Context) diagnosis {
	verdicts := map[[2]string]explain.Health{}
	left := map[bool]int{true: maxNamespaces, false: maxExplained}
	return func(object *hub.Object, waits bool) (causes []string) {
		for _, name := range object.Finalizers {
			if finalizers.IsBuiltIn(name) {
				continue
			}
			if explain.IsSextons(object, name) {
				causes = append(causes, explain.SextonsCause(name))
				continue
			}
			if finalizers.IsPaused(object) {
				causes = append(causes, explain.PauseCause)
				continue
			}
			key := [2]string{name, object.Type.Resource.Group}
			if verdicts[key] == "" && len(verdicts) < maxControllers {
				verdicts[key] = s.cluster.Controller(ctx, object, name).Health
			}
			causes = append(causes, "finalizer "+name+", "+cmp.Or(verdicts[key], explain.Unknown).Clause())
		}
		if len(causes) > 0 || waits {
			return slices.Compact(slices.Sorted(slices.Values(causes)))
		}
		if left[isNamespace(object)] > 0 {
			left[isNamespace(object)]--
			explainer := explain.New(s.cluster)
			explainer.Explain(ctx, object, apiv1.Work{})
			causes = explainer.Causes()
		}
		if len(causes) == 0 {
			causes = []string{roughCause(object)}
		}
		return causes
	}
}

// roughCause is what metadata alone says of an object that no other controller holds.
func roughCause(object *hub.Object) string {
	switch grace := object.DeletionGracePeriodSeconds; {
	case isNamespace(object):
		return "Kubernetes' namespace controller"
	case grace != nil && *grace > 0:
		return "a kubelet"
	case len(object.Finalizers) > 0:
		return finalizers.AboutBuiltIn(object.Finalizers[0]).WaitsFor
	}
	return "a deletion that was cut short"
}
