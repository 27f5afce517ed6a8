package explain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/text"
)

// A crowd keeps at most maxGroups groups. One of up to smallGroup objects is explained
// in full, and a larger one by a few samples.
const (
	maxGroups  = 100
	smallGroup = 5
	samples    = 3
)

// crowd sorts any number of objects into groups of one type that have the same finalizers.
type crowd struct {
	groups map[string]*group
	total  int
	// overflow is set once an object has found no room for its group.
	overflow bool
	// held counts the terminating objects with each finalizer, in the groups that were kept.
	held map[string]int
}

type group struct {
	first []*hub.Object
	count int
}

func crowdOf(objects []*hub.Object) *crowd {
	c := &crowd{groups: map[string]*group{}, held: map[string]int{}}
	for _, object := range objects {
		c.add(object)
	}
	return c
}

func (c *crowd) add(object *hub.Object) {
	c.total++
	// The key sorts the likelier causes first.
	key := "waiting " + object.Type.Resource.String()
	if object.Terminating() {
		key = "terminating " + object.Type.Resource.String() + " " + strings.Join(object.Finalizers, " ")
	}
	if isMoving(object) || finalizers.IsPaused(object) {
		key = "paused " + key // These must not pass for like the others.
	}
	if c.groups[key] == nil {
		if len(c.groups) == maxGroups {
			c.overflow = true
			return
		}
		c.groups[key] = &group{}
	}
	g := c.groups[key]
	g.count++
	if len(g.first) < smallGroup {
		g.first = append(g.first, object)
	}
	for _, name := range object.Finalizers {
		if object.Terminating() {
			c.held[name]++
		}
	}
}

func (c *crowd) sorted() (groups []*group) {
	for _, key := range slices.Sorted(maps.Keys(c.groups)) {
		groups = append(groups, c.groups[key])
	}
	return groups
}

// undeleted returns one of the objects that are not terminating, or nil.
func (c *crowd) undeleted() *hub.Object {
	for _, g := range c.sorted() {
		if !g.first[0].Terminating() {
			return g.first[0]
		}
	}
	return nil
}

// sampled reports whether some objects will go unexplained.
func (c *crowd) sampled() bool {
	return slices.ContainsFunc(c.sorted(), func(g *group) bool { return g.count > smallGroup })
}

func (g *group) String() string {
	sample := g.first[0]
	objects := text.Count(g.count, sample.Type.Kind+" object")
	if !sample.Terminating() {
		return objects + " are not being deleted"
	}
	return objects + " are terminating, held by " + cmp.Or(strings.Join(sample.Finalizers, " and "), "no finalizer")
}

// crowd explains the groups. total may be more than the crowd has been given.
func (e *Explainer) crowd(ctx context.Context, c *crowd, total int) (nodes []apiv1.Node) {
	for _, g := range c.sorted() {
		total -= g.count
		if g.count <= smallGroup {
			for _, object := range g.first {
				nodes = append(nodes, e.link(ctx, object))
			}
			continue
		}
		node := Node(apiv1.NodeBlocker, "%s, such as", g)
		before := slices.Clone(e.causes)
		for _, object := range g.first[:samples] {
			node.Children = append(node.Children, e.link(ctx, object))
		}
		e.sampled(before)
		if g.first[0].Terminating() {
			e.blameAlike(g.count-samples, g.first[0].Finalizers)
		}
		nodes = append(nodes, node)
	}
	if total > 0 {
		e.unfinished = true
		nodes = append(nodes, note("and %d more", total))
	}
	return nodes
}
