package guard

import (
	"cmp"
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// maxReadAge is how long a delete by UID alone may wait for its turn after the read that it rests on.
const maxReadAge = time.Second

// contention is what a guard remembers of an object whose delete has met a conflict.
type contention struct {
	policy.ConflictFacts
	// read is the object as the latest delete had it.
	read *hub.Object
}

// Delete deletes those of the objects that are not terminating already, each only if it is as it was
// read; see policy.Conflict. It returns what Apply does, which is no count of
// deletions. A finalizer may still hold an object: only a fresh list shows it gone.
func (g *Guard) Delete(ctx context.Context, objects ...*hub.Object) (progress int, err error) {
	var changes []Change
	for _, object := range objects {
		if object.Terminating() {
			if g.DryRun {
				g.assumeGone(object)
				progress++
			}
			continue
		}
		c := g.contended[object.UID]
		if c.read != nil && c.Changed == "" {
			c.Changed = object.Basis().Changed(c.read, object)
		}
		change := deletion(object)
		switch policy.Conflict(c.ConflictFacts) {
		case policy.NotNow:
			continue
		case policy.SameUID:
			change = deletionByUID(object, &c)
		}
		change.ended = func(result error) { g.noteDeletion(object, c, result) }
		changes = append(changes, change)
	}
	made, err := g.Apply(ctx, changes...)
	return progress + made, err
}

func (g *Guard) noteDeletion(object *hub.Object, c contention, result error) {
	if g.deleted == nil {
		g.deleted, g.contended = sets.New[types.UID](), map[types.UID]contention{}
	}
	if result == nil {
		g.deleted.Insert(object.UID)
	} else if errors.Is(result, ErrStale) {
		c.Conflicts++
		c.read = object
		g.contended[object.UID] = c
	}
}

// Deleted reports whether this guard has deleted the object.
func (g *Guard) Deleted(uid types.UID) bool { return g.deleted.Has(uid) }

// GaveUpOn reports whether this guard has stopped trying to delete the object, and if it knows, what keeps changing.
func (g *Guard) GaveUpOn(object *hub.Object) (changing string, gaveUp bool) {
	c := g.contended[object.UID]
	return c.Changed, policy.Conflict(c.ConflictFacts) == policy.NotNow
}

func deletion(object *hub.Object) Change {
	return Change{
		Receipt: receipt(ActionDelete, object, ""), Destructive: !object.GoingWithNamespace,
		object: object, removes: true,
		going: Going{Object: object, Exact: true},
		Do: func(ctx context.Context) error {
			// The resourceVersion also catches a protect label added since the list.
			return remove(ctx, object, metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion})
		},
	}
}

// deletionByUID reads the object once more, after the copy and the brakes, so that nothing but
// the request itself lies between that read and the delete.
func deletionByUID(object *hub.Object, c *contention) Change {
	change := deletion(object)
	change.ByUID, change.Detail, change.going.Exact = true, "by UID alone, as it kept changing", false
	change.reread = func(ctx context.Context) error {
		now, err := object.Relist(ctx)
		if err != nil || now == nil {
			return cmp.Or(err, ErrUnchanged)
		}
		c.Changed = object.Basis().Changed(object, now)
		if c.Changed != "" {
			return ErrStale
		}
		return nil
	}
	change.Do = func(ctx context.Context) error { return remove(ctx, object, metav1.Preconditions{UID: &object.UID}) }
	return change
}

func remove(ctx context.Context, object *hub.Object, only metav1.Preconditions) error {
	propagation := policy.Propagation(&object.ObjectMeta, object.Foreground)
	options := metav1.DeleteOptions{Preconditions: &only, PropagationPolicy: &propagation}
	return classify(object, object.Type.Writer(object.Namespace, true).Delete(ctx, object.Name, options))
}
