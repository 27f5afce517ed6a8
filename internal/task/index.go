package task

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
)

// Index is a copy of the tasks in memory, for lists and metrics. It trails the
// store by a moment, and leaves out plans and the owner's labels and annotations.
type Index struct {
	store *Store

	mu   sync.RWMutex
	hubs map[string]map[string]*Task
}

// NewIndex returns an index that is empty until it follows a hub.
func NewIndex(store *Store) *Index { return &Index{store: store, hubs: map[string]map[string]*Task{}} }

// Follow calls read with a hub's records and then with every change, until ctx
// ends. After a gap it starts over with a new reader. health is given nil once
// the reader has seen all that was stored.
func (s *Store) Follow(ctx context.Context, hub string, health func(error), newReader func() (read func(id string, row bus.Row[Record]), caughtUp func())) {
	prefix := events.EncodeToken(hub) + "."
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		read, caughtUp := newReader()
		err := s.table.Follow(ctx, prefix+">",
			func(row bus.Row[Record]) { read(strings.TrimPrefix(row.Key, prefix), row) },
			func() { caughtUp(); health(nil) })
		if ctx.Err() == nil {
			health(err)
		}
	}, 500*time.Millisecond)
}

// Follow keeps a hub's tasks in the index until ctx ends.
func (x *Index) Follow(ctx context.Context, hub string, health func(error)) {
	x.store.Follow(ctx, hub, health, func() (func(string, bus.Row[Record]), func()) {
		tasks := map[string]*Task{}
		read := func(id string, row bus.Row[Record]) {
			x.mu.Lock()
			defer x.mu.Unlock()
			if row.Value == nil {
				delete(tasks, id)
				return
			}
			brief := row.Value.Task
			brief.Plan, brief.Owner.Labels, brief.Owner.Annotations = nil, nil, nil
			brief.Intern()
			tasks[id] = &brief
		}
		return read, func() {
			x.mu.Lock()
			defer x.mu.Unlock()
			x.hubs[hub] = tasks
		}
	})
}

// Loaded reports whether the index holds all of these hubs.
func (x *Index) Loaded(hubs []string) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return !slices.ContainsFunc(hubs, func(hub string) bool { return x.hubs[hub] == nil })
}

// Each visits every task in no order. A task is never changed once it is in the
// index, so visit may keep it, and must not change it.
func (x *Index) Each(visit func(*Task)) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, tasks := range x.hubs {
		for _, t := range tasks {
			visit(t)
		}
	}
}

// Select returns the tasks that pass, newest first.
func (x *Index) Select(pass func(*Task) bool) []*Task {
	selected := []*Task{}
	x.Each(func(t *Task) {
		if pass(t) {
			selected = append(selected, t)
		}
	})
	slices.SortFunc(selected, NewestFirst)
	return selected
}

// NewestFirst is the order of every list of tasks.
func NewestFirst(a, b *Task) int {
	if order := b.CreatedAt.Compare(a.CreatedAt); order != 0 {
		return order
	}
	return cmp.Compare(a.ID, b.ID)
}
