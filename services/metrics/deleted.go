package metrics

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/mirror"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// maxGets is how many objects of a type are read one by one. More take a list.
	maxGets = 16
	// confirmedFor is how long the watch alone is trusted to report that a name
	// which the hub has confirmed absent is back.
	confirmedFor = time.Minute
)

// objectCache knows which objects of a rule's watched types exist.
type objectCache struct {
	mirrors []*mirror.Mirror[struct{}]
	verify  func(context.Context) error
}

func startObjectCache(ctx context.Context, host action.Host, r *rule.Rule) *objectCache {
	c := &objectCache{verify: host.Verify}
	for _, resource := range r.Watch.Resources {
		m := &mirror.Mirror[struct{}]{Resource: resource, Keep: func(*hub.Object) struct{} { return struct{}{} }}
		report := host.Part(resource.String())
		host.Go(func() { m.Follow(ctx, host.Hub, host.Verify, report) })
		c.mirrors = append(c.mirrors, m)
	}
	return c
}

// view is what is known of one watched type.
type view struct {
	resource string
	mirror.State
	has func(mirror.Key) bool
}

func (c *objectCache) views() (views []view) {
	for _, m := range c.mirrors {
		views = append(views, view{resource: m.Resource.String(), State: m.State(), has: m.Has})
	}
	return views
}

// absent holds subjects that name no object, each with the types that it could be of.
// There may be several, as a series names no API group, and types may share a family.
type absent map[subject][]*hub.Type

// objects counts each object once, although its families may make several subjects of it.
func (a absent) objects() int {
	counted := sets.New[subject]()
	for about, kinds := range a {
		counted.Insert(subject{kind: kinds[0].Kind, Key: about.Key})
	}
	return counted.Len()
}

// deletionChecker decides, for one upstream, which of its subjects are gone.
type deletionChecker struct {
	*objectCache
	spec *Spec

	mu sync.Mutex
	// confirmed holds only subjects of the latest scrape, which bounds it.
	confirmed map[subject]time.Time
}

// gone returns the subjects that certainly do not exist. doubt says why there may
// be more. The upstream must have answered before this is called: then an object
// too new for the mirror is already there for the hub to confirm.
func (c *deletionChecker) gone(ctx context.Context, subjects sets.Set[subject]) (gone absent, doubt error) {
	missing, doubt := c.spec.missing(subjects, c.views())
	c.mu.Lock()
	earlier := c.confirmed
	c.mu.Unlock()

	confirmed, unconfirmed := map[subject]time.Time{}, map[*hub.Type][]subject{}
	for about, kinds := range missing {
		at := earlier[about]
		if time.Since(at) > confirmedFor {
			at = time.Now()
			for _, kind := range kinds {
				unconfirmed[kind] = append(unconfirmed[kind], about)
			}
		}
		// The clones let go of the scrape that the strings are cut from.
		about.kind = strings.Clone(about.kind)
		about.Namespace, about.Name = strings.Clone(about.Namespace), strings.Clone(about.Name)
		confirmed[about] = at
	}
	for kind, asked := range unconfirmed {
		existing, err := existingAmong(ctx, kind, asked)
		if err != nil {
			return nil, err
		}
		for _, about := range existing {
			delete(confirmed, about)
			delete(missing, about)
		}
	}
	if len(confirmed) > 0 {
		// This also finds a hub that has fallen silent with its watches still open.
		if err := c.verify(ctx); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.confirmed = confirmed
	return missing, doubt
}

// missing returns the subjects that none of their possible types has, as far as the mirrors know.
func (s *Spec) missing(subjects sets.Set[subject], views []view) (missing absent, doubt error) {
	missing, kept := absent{}, sets.New[subject]()
	for _, v := range views {
		if !v.Absent && v.Type == nil {
			doubt = fmt.Errorf("%s has not been listed yet", v.resource)
		} else if !v.Absent {
			if err := s.checkScope(v.Type.Namespaced); err != nil {
				return nil, err
			}
		}
		for about := range subjects {
			switch {
			case !about.types.includes(v.resource):
			case v.Absent:
				// The type's own families pass. In the others, the kind label picks an installed type or none.
				if about.types != anyType {
					kept.Insert(about)
				}
			case v.Type == nil:
				// Its kind is not known yet, so the subject could be of it.
				kept.Insert(about)
			case !s.couldBe(about, v.Type):
			case v.has(about.Key):
				kept.Insert(about)
			case !v.Current:
				kept.Insert(about)
				doubt = fmt.Errorf("the watch of %s is not open", v.resource)
			default:
				missing[about] = append(missing[about], v.Type)
			}
		}
	}
	for about := range kept {
		delete(missing, about)
	}
	return missing, doubt
}

func (s *Spec) couldBe(about subject, kind *hub.Type) bool {
	needsNoKind := s.Labels.Kind == "" || about.types != anyType && about.kind == ""
	return (needsNoKind || about.kind == kind.Kind) &&
		about.Name != "" && (about.Namespace != "") == kind.Namespaced &&
		len(rest.IsValidPathSegmentName(about.Name)) == 0 && len(rest.IsValidPathSegmentName(about.Namespace)) == 0
}

// existingAmong asks the hub itself.
func existingAmong(ctx context.Context, kind *hub.Type, asked []subject) (existing []subject, err error) {
	found := make([]bool, len(asked))
	if len(asked) > maxGets {
		listed := sets.New[mirror.Key]()
		_, err = kind.List(ctx, hub.Selection{}, false, func(object *hub.Object) error {
			listed.Insert(mirror.KeyOf(object))
			return nil
		})
		for i, about := range asked {
			found[i] = listed.Has(about.Key)
		}
	} else {
		var reads errgroup.Group
		for i, about := range asked {
			reads.Go(func() error {
				object, err := kind.GetMetadata(ctx, about.Namespace, about.Name)
				found[i] = object != nil
				return err
			})
		}
		err = reads.Wait()
	}
	for i, about := range asked {
		if found[i] {
			existing = append(existing, about)
		}
	}
	return existing, err
}
