package hub

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"k8s.io/apimachinery/pkg/watch"
)

const watchLifetime = 30 * time.Minute

// Follower watches the objects of a type, without a cache.
// Unlike an informer it says when it has missed something, and never passes off
// a guess as a deletion. It notices a watch that has stalled, and opens another.
// Its functions are called one at a time, except for Quiet.
type Follower struct {
	Resource Resource
	// Within narrows the watch. An object that leaves it then looks deleted, so owners are never narrowed.
	Within Selection
	// Content asks for whole objects instead of metadata.
	Content bool
	// Verify, if set, is called before each connection, and may refuse it.
	Verify func(context.Context) error
	// Sync catches up at the start and after every gap. It returns the
	// resourceVersion to watch from.
	Sync func(context.Context, *Type) (string, error)
	// Changed is given each new state. A deleted object is in its last state.
	Changed func(object *Object, deleted bool)
	// Reached, if set, is given each resourceVersion up to which Changed has been told all.
	Reached func(version string)
	// Quiet, if set, is given a time by the hub's clock at which the server had nothing to add to that.
	Quiet func(at time.Time)
	// Status is given nil when the watch is open, and the cause when it is not.
	Status func(error)
}

// Follow runs the follower until ctx ends. It waits for a type that is not served.
func (h *Hub) Follow(ctx context.Context, f Follower) {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	for {
		started := time.Now()
		err := h.follow(ctx, f)
		if ctx.Err() != nil {
			return
		}
		f.Status(err)
		if time.Since(started) > time.Minute {
			delays.Reset()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delays.NextBackOff()):
		}
	}
}

// follow returns why it could not go on.
func (h *Hub) follow(ctx context.Context, f Follower) error {
	verify := f.Verify
	if verify == nil {
		verify = func(context.Context) error { return nil }
	}
	if err := verify(ctx); err != nil {
		return err
	}
	kind, err := h.Resolve(ctx, f.Resource)
	if err != nil {
		return err
	}
	version, err := f.Sync(ctx, kind)
	if err != nil {
		return err
	}
	kind = new(*kind)
	kind.watched = f.Within
	for {
		started, from := time.Now(), version
		if version, err = kind.listen(ctx, f, from); err != nil {
			return err
		}
		if version == from && time.Since(started) < time.Second {
			return fmt.Errorf("the watch of %s on hub %s was closed at once", f.Resource, h.Name)
		}
		if err := verify(ctx); err != nil {
			return err
		}
	}
}

// listen reads one connection to its end, and returns the version that it has reached.
func (t *Type) listen(ctx context.Context, f Follower, from string) (string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	heard := newHearing(from)
	var checking sync.WaitGroup
	defer checking.Wait()
	defer stop(nil)
	opened := func() {
		f.Status(nil)
		checking.Go(func() { stop(t.checkSilences(ctx, heard, f.Quiet)) })
	}
	c := connection{content: f.Content, from: from, lifetime: watchLifetime, opened: opened}
	err := t.watch(ctx, c, func(object *Object, event watch.EventType) bool {
		if event != watch.Bookmark {
			f.Changed(object, event == watch.Deleted)
		}
		if f.Reached != nil {
			f.Reached(object.ResourceVersion)
		}
		heard.reach(object.ResourceVersion)
		return true
	})
	return heard.version(), err
}
