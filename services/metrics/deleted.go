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
func (c *deletionChecker) gone(ctx context.Context, subjects sets.Set[subject]) (gone sets.Set[subject], doubt error) {
	missing, doubt := c.missing(subjects)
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
	return sets.KeySet(confirmed), doubt
}

// missing returns the subjects that no mirror has, each with the types that it could
// be of. There may be several, as a series names no API group.
func (c *deletionChecker) missing(subjects sets.Set[subject]) (missing map[subject][]*hub.Type, doubt error) {
	missing, kept := map[subject][]*hub.Type{}, sets.New[subject]()
	for _, m := range c.mirrors {
		state := m.State()
		if state.Absent {
			continue
		}
		if state.Type == nil {
			// Its kind is not known yet, so any subject could be of it.
			return nil, fmt.Errorf("%s has not been listed yet", m.Resource)
		}
		if err := c.spec.checkScope(state.Type.Namespaced); err != nil {
			return nil, err
		}
		for about := range subjects {
			switch {
			case !c.couldBe(about, state.Type):
			case m.Has(about.Key):
				kept.Insert(about)
			case !state.Current:
				kept.Insert(about)
				doubt = fmt.Errorf("the watch of %s is not open", m.Resource)
			default:
				missing[about] = append(missing[about], state.Type)
			}
		}
	}
	for about := range kept {
		delete(missing, about)
	}
	return missing, doubt
}

func (c *deletionChecker) couldBe(about subject, kind *hub.Type) bool {
	return (c.spec.Labels.Kind == "" || about.kind == kind.Kind) &&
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
