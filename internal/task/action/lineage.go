package action

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// maxLineages bounds what a task stores.
	maxLineages = 64
	// The wait before the next delete doubles from firstBackoff.
	firstBackoff, maxBackoff = 2 * time.Second, time.Minute
	// What has come back must stay gone this long for the work to be done: briefly after
	// one return, and for longer once a controller is known to be behind it.
	briefSettle, settle = time.Second, 5 * time.Second
)

// likeness is how an object is known for the successor of a deleted one.
type likeness int

const (
	sameName likeness = iota
	sameGenerateName
	// sameMaker is all that is left for names that a controller makes up itself.
	sameMaker
)

// The less alike the objects, the more it takes to tell them from ordinary late arrivals:
// more deletes, and closer together.
var patience = map[likeness]struct {
	deletes int
	memory  time.Duration
}{
	sameName: {3, 10 * time.Minute}, sameGenerateName: {5, 10 * time.Minute}, sameMaker: {20, 30 * time.Second},
}

// Lineage is a line of objects, each of which took the place of one that a task had deleted.
type Lineage struct {
	Likeness likeness `json:"likeness,omitempty"`
	// Deletes counts the generations that were deleted, the latest at DeletedAt.
	Deletes   int       `json:"deletes"`
	DeletedAt time.Time `json:"deletedAt"`
	// Since is when the first was, by the hub's clock. Nothing older has taken its place.
	Since time.Time `json:"since"`
	// Latest says which object came back last, and who made it.
	Latest string `json:"latest,omitempty"`
}

// recreated reports whether something is taken to re-create the objects.
func (l Lineage) recreated() bool { return l.Deletes >= patience[l.Likeness].deletes }

// includes reports whether an object of the lineage's likeness may be a later generation.
func (l Lineage) includes(object *hub.Object) bool {
	return l.Likeness == sameName || !object.CreationTimestamp.Time.Before(l.Since)
}

// notBefore returns when the next generation may be deleted.
func (l Lineage) notBefore() time.Time {
	if !l.recreated() {
		return l.DeletedAt
	}
	doublings := min(l.Deletes-patience[l.Likeness].deletes, 10)
	return l.DeletedAt.Add(min(firstBackoff<<doublings, maxBackoff))
}

// settledAt returns from when the objects count as staying gone.
func (l Lineage) settledAt() time.Time {
	switch {
	case l.recreated():
		return l.DeletedAt.Add(settle)
	case l.Likeness == sameName && l.Deletes > 1:
		return l.DeletedAt.Add(briefSettle)
	}
	return time.Time{}
}

func (l Lineage) forgotten(now time.Time) bool {
	return now.Sub(l.notBefore()) > patience[l.Likeness].memory
}

// Lineages is what a task remembers of its deletes, to notice a controller that undoes them.
// Its methods do no I/O and read no clock.
type Lineages map[string]Lineage

// kin names the two lineages that an object is in: that of its name, and that of its maker.
type kin struct {
	own, maker string
	likeness   likeness
}

// kinOf keeps waves apart, or each later one would look like the return of the first.
func kinOf(object *hub.Object, wave string) kin {
	key := func(parts ...string) string {
		hash := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", object.Type.Hub.Name, object.Type.Resource, wave, parts))
		return base64.RawURLEncoding.EncodeToString(hash[:9])
	}
	k := kin{own: key(object.Namespace, object.Name), maker: key(object.Manager)}
	if object.GenerateName != "" {
		k.own, k.likeness = key(object.Namespace, "", object.GenerateName), sameGenerateName
	}
	return k
}

// makerOf says who created an object, as far as the object tells.
func makerOf(object *hub.Object) string {
	maker := "an unknown manager"
	if object.Manager != "" {
		maker = "the manager " + object.Manager
	}
	if controller := metav1.GetControllerOfNoCopy(&object.ObjectMeta); controller != nil {
		maker += " for " + controller.Kind + " " + controller.Name
	}
	return text.Clip(text.Printable(maker), 300)
}

// at returns a lineage as far as it still counts.
func (l Lineages) at(key string, now time.Time) Lineage {
	if l[key].forgotten(now) {
		return Lineage{}
	}
	return l[key]
}

// notBefore returns when an object may be deleted.
func (l Lineages) notBefore(object *hub.Object, wave string, now time.Time) (at time.Time) {
	if len(l) == 0 {
		return at
	}
	k := kinOf(object, wave)
	for _, key := range []string{k.own, k.maker} {
		lineage := l.at(key, now)
		if lineage.recreated() && lineage.includes(object) && lineage.notBefore().After(at) {
			at = lineage.notBefore()
		}
	}
	return at
}

// noteDeleted counts one generation for each lineage that these objects are in. begun is
// what the hub's clock showed before the deletes.
func (l Lineages) noteDeleted(objects []*hub.Object, wave string, begun, now time.Time) {
	recreated := 0
	for key := range l {
		if l.at(key, now).recreated() {
			recreated++
		}
	}
	counted := sets.New[string]()
	count := func(key string, like likeness, object *hub.Object, atLeast int) {
		before := l.at(key, now)
		if counted.Has(key) || !before.includes(object) {
			return
		}
		counted.Insert(key)
		next := Lineage{
			Likeness: like, Deletes: max(before.Deletes+1, atLeast), DeletedAt: now.UTC(),
			Since: cmp.Or(before.Since, begun.Truncate(time.Second).UTC()),
		}
		if !next.settledAt().IsZero() {
			next.Latest = text.Clip(text.Printable(object.Ref().String()), 300) + " was re-created by " + makerOf(object)
		}
		l[key] = next
	}
	for _, object := range objects {
		k := kinOf(object, wave)
		count(k.own, k.likeness, object, 0)
		switch {
		case l[k.own].Deletes > 1:
		case recreated >= maxLineages/2:
			// More names come back than can be remembered, so their maker stands for the rest.
			count(k.maker, sameMaker, object, patience[sameMaker].deletes)
		default:
			count(k.maker, sameMaker, object, 0)
		}
	}
}

// unsettled returns the lineage that has the longest to go until it counts as gone, if any has.
func (l Lineages) unsettled(now time.Time) (last Lineage, found bool) {
	for _, key := range slices.Sorted(maps.Keys(l)) {
		if at := l[key].settledAt(); at.After(now) && at.After(last.settledAt()) {
			last, found = l[key], true
		}
	}
	return last, found
}

// Trimmed returns what is worth storing, which is most of all what has come back most often.
// A task that has ended keeps only that.
func (l Lineages) Trimmed(ended bool, now time.Time) (kept Lineages) {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(l)), func(key string) bool {
		return l[key].forgotten(now) || ended && l[key].settledAt().IsZero()
	})
	if len(keys) == 0 {
		return nil
	}
	worth := func(key string) int {
		if l[key].Likeness == sameMaker {
			return math.MaxInt // It stands for the names that are dropped.
		}
		return l[key].Deletes
	}
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(cmp.Compare(worth(b), worth(a)), cmp.Compare(a, b)) })
	kept = Lineages{}
	for _, key := range keys[:min(len(keys), maxLineages)] {
		kept[key] = l[key]
	}
	return kept
}
