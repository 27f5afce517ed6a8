package watcher

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/remote"
)

// maxPerName bounds the items that wait for one name. The oldest give way.
const maxPerName = 16

// errLater has an item tried again without counting as a problem.
var errLater = errors.New("later")

// backlog works through items by name: in order within a name, in parallel
// between names, and each until it succeeds.
type backlog[T any] struct {
	handle func(ctx context.Context, key string, item T) error
	// supersedes says whether an item makes the one before it needless.
	supersedes func(newer, older T) bool
	health     func(error)
	queue      workqueue.TypedRateLimitingInterface[string]

	mu      sync.Mutex
	items   map[string][]*T
	failing map[string]bool
}

func newBacklog[T any](
	handle func(context.Context, string, T) error, supersedes func(newer, older T) bool, health func(error),
) *backlog[T] {
	delays := workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, 5*time.Second)
	return &backlog[T]{
		handle: handle, supersedes: supersedes, health: health,
		queue: workqueue.NewTypedRateLimitingQueue(delays), items: map[string][]*T{}, failing: map[string]bool{},
	}
}

func (b *backlog[T]) add(key string, item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	items := b.items[key]
	if last := len(items) - 1; last >= 0 && b.supersedes(item, *items[last]) {
		items = items[:last]
	}
	b.items[key] = append(items[max(0, len(items)-maxPerName+1):], &item)
	b.queue.Add(key)
}

// each visits the items that have not succeeded yet.
func (b *backlog[T]) each(visit func(T)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, items := range b.items {
		for _, item := range items {
			visit(*item)
		}
	}
}

// keys returns the names that have such items.
func (b *backlog[T]) keys() sets.Set[string] {
	b.mu.Lock()
	defer b.mu.Unlock()
	return sets.KeySet(b.items)
}

// run works on as many names at once as there are workers. One that only waits for the hub
// leaves its place to the next, up to most in all.
func (b *backlog[T]) run(ctx context.Context, workers, most int) {
	context.AfterFunc(ctx, b.queue.ShutDown)
	var group errgroup.Group
	group.SetLimit(most)
	for busy := make(chan struct{}, workers); ; {
		busy <- struct{}{}
		key, stopped := b.queue.Get()
		if stopped || ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			leave := sync.OnceFunc(func() { <-busy })
			defer leave()
			defer b.queue.Done(key)
			b.work(hub.WithFlow(remote.OnStall(ctx, leave)), key)
			return nil
		})
	}
	_ = group.Wait() // Failures are tried again.
}

func (b *backlog[T]) work(ctx context.Context, key string) {
	b.mu.Lock()
	items := slices.Clone(b.items[key])
	b.mu.Unlock()
	for _, item := range items {
		err := b.handle(ctx, key, *item)
		if ctx.Err() != nil {
			return
		}
		b.finish(key, item, err)
		if err != nil {
			b.queue.AddRateLimited(key)
			return
		}
	}
	b.queue.Forget(key)
}

func (b *backlog[T]) finish(key string, item *T, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case errors.Is(err, errLater):
	case err != nil:
		if len(b.failing) == 0 {
			b.health(err)
		}
		b.failing[key] = true
	default:
		b.items[key] = slices.DeleteFunc(b.items[key], func(other *T) bool { return other == item })
		if len(b.items[key]) == 0 {
			delete(b.items, key)
		}
		delete(b.failing, key)
		if len(b.failing) == 0 {
			b.health(nil)
		}
	}
}
