package gc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/target"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// ownedAhead returns the objects of later waves on the wave's hub that have an ownerReference.
// Kubernetes may delete them along with the wave, also by way of objects that no target selects.
// An error comes with what was found all the same.
func ownedAhead(
	ctx context.Context, a *action.Attempt, wave, remaining []*hub.Object, later target.List,
) ([]*hub.Object, error) {
	found, failures := make([][]*hub.Object, len(later)), make([]error, len(later))
	var reading sync.WaitGroup
	var asides []*action.Attempt
	for i, t := range later {
		if cmp.Or(t.Hub, a.Hub.Name) == wave[0].Type.Hub.Name {
			aside := a.Aside()
			asides = append(asides, aside)
			reading.Go(func() { found[i], failures[i] = t.Find(ctx, aside) })
		}
	}
	reading.Wait()
	for _, aside := range asides {
		a.Adopt(aside)
	}
	inWave := sets.New[types.UID]()
	for _, object := range wave {
		inWave.Insert(object.UID)
	}
	owned := slices.DeleteFunc(slices.Concat(append(found, remaining)...), func(object *hub.Object) bool {
		return len(object.OwnerReferences) == 0 || object.Terminating() || inWave.Has(object.UID)
	})
	return owned, errors.Join(slices.DeleteFunc(failures, hub.IsAbsent)...)
}
