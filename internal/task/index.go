package task

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"unique"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// Index is a copy of the tasks in memory, for lists and metrics. It trails the
// store by a moment, and leaves out plans and the owner's labels and annotations.
type Index struct {
	store *Store

	mu   sync.RWMutex
	hubs map[string]map[string]*apiv1.Task
}

// NewIndex returns an index that is empty until it follows a hub.
func NewIndex(store *Store) *Index {
	return &Index{store: store, hubs: map[string]map[string]*apiv1.Task{}}
}

// Follow keeps a hub's tasks in the index until ctx ends, and then drops them.
func (x *Index) Follow(ctx context.Context, hub string, report func(error)) {
	locked := func(change func()) {
		x.mu.Lock()
		defer x.mu.Unlock()
		change()
	}
	defer locked(func() { delete(x.hubs, hub) })
	x.store.Follow(ctx, hub, report, func() Follower {
		tasks := map[string]*apiv1.Task{}
		read := func(id string, row Row) {
			if row.Value == nil {
				locked(func() { delete(tasks, id) })
				return
			}
			brief := brief(row.Value)
			locked(func() { tasks[id] = brief })
		}
		return Follower{Read: read, CaughtUp: func() { locked(func() { x.hubs[hub] = tasks }) }}
	})
}

// brief returns the task as the index keeps it. It shares the words that every pass
// reads: with a copy in each task, most of a pass is spent waiting for memory.
func brief(r *Record) *apiv1.Task {
	t := r.View()
	t.Plan, t.Owner.Labels, t.Owner.Annotations = nil, nil, nil
	t.Hub, t.Rule, t.State = unique.Make(t.Hub).Value(), unique.Make(t.Rule).Value(), unique.Make(t.State).Value()
	return t
}

// Loaded reports whether the index holds all of these hubs.
func (x *Index) Loaded(hubs []string) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return !slices.ContainsFunc(hubs, func(hub string) bool { return x.hubs[hub] == nil })
}

// Each visits every task in no order. A task is never changed once it is in the
// index, so visit may keep it, and must not change it.
func (x *Index) Each(visit func(*apiv1.Task)) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, tasks := range x.hubs {
		for _, t := range tasks {
			visit(t)
		}
	}
}

// Select returns the tasks that pass, newest first.
func (x *Index) Select(pass func(*apiv1.Task) bool) []*apiv1.Task {
	selected := []*apiv1.Task{}
	x.Each(func(t *apiv1.Task) {
		if pass(t) {
			selected = append(selected, t)
		}
	})
	slices.SortFunc(selected, NewestFirst)
	return selected
}

// NewestFirst is the order of every list of tasks.
func NewestFirst(a, b *apiv1.Task) int {
	if order := b.CreatedAt.Compare(a.CreatedAt); order != 0 {
		return order
	}
	return cmp.Compare(a.ID, b.ID)
}
