package scan

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
)

// Stray is a Namespace, or the target of an owner reference, that is gone while objects still name it.
type Stray struct {
	// Missing has no resource if the hub no longer serves its type.
	Missing events.Ref `json:"missing"`
	// Objects are the first of Count.
	Objects []events.Ref `json:"objects"`
	Count   int          `json:"count"`
}

func (s *Stray) add(object *hub.Object) {
	s.Count++
	if len(s.Objects) < maxExamples {
		s.Objects = append(s.Objects, object.Ref())
	}
}

func largestFirst(strays []Stray) []Stray {
	slices.SortFunc(strays, func(a, b Stray) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Missing.String(), b.Missing.String()))
	})
	return strays
}

// withoutNamespace asks for each Namespace that the sweep has not seen, as it may be new.
func (s *scanner) withoutNamespace(ctx context.Context, c *census) (strays []Stray) {
	for name, residents := range c.residents {
		if c.namespaces.Has(name) {
			continue
		}
		namespace, err := s.Hub.Find(ctx, hub.Namespaces, "", name, false)
		if s.cluster.Missed(hub.Namespaces, err) {
			break
		}
		if namespace == nil {
			strays = append(strays, *residents)
		}
	}
	return largestFirst(strays)
}

// withoutOwner lists the types of the unseen owners again. An owner is older than its
// dependents, so that finds one which the sweep passed too early. discovered says that
// kinds has every type.
func (s *scanner) withoutOwner(ctx context.Context, c *census, kinds []*hub.Type, discovered bool) (strays []Stray) {
	byKind := map[schema.GroupKind]*hub.Type{}
	for _, kind := range kinds {
		byKind[schema.GroupKind{Group: kind.Resource.Group, Kind: kind.Kind}] = kind
	}
	typeOf := func(owner metav1.OwnerReference) *hub.Type {
		return byKind[schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()]
	}
	tried, listed := sets.New[*hub.Type](nil), sets.New[*hub.Type]()
	for _, f := range c.ownerless() {
		for _, owner := range f.owners {
			if kind := typeOf(owner); !tried.Has(kind) {
				tried.Insert(kind)
				if s.relist(ctx, c, kind) {
					listed.Insert(kind)
				}
			}
		}
	}
	if discovered {
		listed.Insert(nil) // A type that is not served has no objects.
	}
	for _, f := range c.ownerless() {
		if slices.ContainsFunc(f.owners, func(owner metav1.OwnerReference) bool { return !listed.Has(typeOf(owner)) }) {
			continue
		}
		owner := f.owners[0]
		f.Missing = events.Ref{Kind: owner.Kind, Name: owner.Name, UID: string(owner.UID)}
		if kind := typeOf(owner); kind != nil {
			f.Missing.Resource = kind.Resource.String()
			if kind.Namespaced {
				f.Missing.Namespace = f.Objects[0].Namespace
			}
		}
		strays = append(strays, f.Stray)
	}
	return largestFirst(strays)
}

func (s *scanner) relist(ctx context.Context, c *census, kind *hub.Type) (complete bool) {
	var selection hub.Selection
	if kind.Namespaced {
		selection.Namespace = s.Namespace
	}
	_, err := kind.List(ctx, selection, false, func(object *hub.Object) error {
		c.see(object.UID)
		return nil
	})
	return !s.cluster.Missed(kind.Resource, err)
}
