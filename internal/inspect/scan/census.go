package scan

import (
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
)

// Bounds on what a census keeps. Besides, it takes one number for each object.
const (
	maxStuck    = 50_000
	maxFamilies = 100_000
	maxExamples = 10
)

// census is what a sweep keeps of the objects that pass by. It reads nothing.
type census struct {
	// cutoff is the latest deletionTimestamp that counts as stuck.
	cutoff time.Time

	objects    int
	stuck      []*hub.Object
	stuckCount int
	// seen holds hashes of UIDs. A collision can only hide a missing owner.
	seed maphash.Seed
	seen sets.Set[uint64]
	// namespaces are those that exist, and residents what is in each that is named.
	namespaces sets.Set[string]
	residents  map[string]*Stray
	// families holds the objects whose owners had not passed by before them, by those owners.
	families map[string]*family
	overflow bool
}

type family struct {
	owners []metav1.OwnerReference
	Stray
}

func newCensus(cutoff time.Time) *census {
	return &census{
		cutoff: cutoff, seed: maphash.MakeSeed(), seen: sets.New[uint64](), namespaces: sets.New[string](),
		residents: map[string]*Stray{}, families: map[string]*family{},
	}
}

func (c *census) see(uid types.UID) { c.seen.Insert(maphash.Comparable(c.seed, uid)) }

func (c *census) hasSeen(owner metav1.OwnerReference) bool {
	return c.seen.Has(maphash.Comparable(c.seed, owner.UID))
}

func (c *census) add(object *hub.Object) {
	c.objects++
	c.see(object.UID)
	if isNamespace(object) {
		c.namespaces.Insert(object.Name)
	}
	if object.Terminating() && !object.DeletionTimestamp.After(c.cutoff) {
		c.addStuck(object)
	}
	if object.Namespace != "" {
		if c.residents[object.Namespace] == nil {
			missing := events.Ref{Resource: hub.Namespaces.String(), Kind: "Namespace", Name: object.Namespace}
			c.residents[object.Namespace] = &Stray{Missing: missing}
		}
		c.residents[object.Namespace].add(object)
	}
	owners := object.OwnerReferences
	if len(owners) > 0 && !object.Terminating() && !slices.ContainsFunc(owners, c.hasSeen) {
		c.addDependent(object)
	}
}

func (c *census) addStuck(object *hub.Object) {
	c.stuckCount++
	if len(c.stuck) < maxStuck {
		// Annotations can be larger than all the rest, and only a pause is needed.
		maps.DeleteFunc(object.Annotations, func(key, value string) bool {
			stops, _ := finalizers.IsPause(key, value)
			return !stops
		})
		c.stuck = append(c.stuck, object)
	}
}

func (c *census) addDependent(object *hub.Object) {
	var uids []string
	for _, owner := range object.OwnerReferences {
		uids = append(uids, string(owner.UID))
	}
	key := strings.Join(uids, " ")
	if c.families[key] == nil {
		if len(c.families) == maxFamilies {
			c.overflow = true
			return
		}
		c.families[key] = &family{owners: object.OwnerReferences}
	}
	c.families[key].add(object)
}

// ownerless returns the families of which no owner has passed by.
func (c *census) ownerless() (families []*family) {
	for _, f := range c.families {
		if !slices.ContainsFunc(f.owners, c.hasSeen) {
			families = append(families, f)
		}
	}
	return families
}

func isNamespace(object *hub.Object) bool { return object.Type.Resource == hub.Namespaces }
