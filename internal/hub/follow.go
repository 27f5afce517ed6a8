package hub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

const watchLifetime = 30 * time.Minute

// Follower watches every object of a type, unfiltered and without a cache.
// Unlike an informer it says when it has missed something, and never passes off
// a guess as a deletion. Its functions are called one at a time.
type Follower struct {
	Resource Resource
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
	read := func(object *Object, event watch.EventType) bool {
		version = object.ResourceVersion
		if event != watch.Bookmark {
			f.Changed(object, event == watch.Deleted)
		}
		if f.Reached != nil {
			f.Reached(version)
		}
		return true
	}
	for {
		started, from := time.Now(), version
		c := connection{content: f.Content, from: from, lifetime: watchLifetime, opened: func() { f.Status(nil) }}
		if err := kind.watch(ctx, c, read); err != nil {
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

// History passes on the changes after one resourceVersion, up to and including another. A watch
// does not say when it has caught up, so this asks for watches of a second until one is quiet.
func (t *Type) History(
	ctx context.Context, content bool, from, until string, changed func(object *Object, deleted bool),
) error {
	for quiet := false; !quiet && isBefore(from, until); {
		quiet = true
		c := connection{content: content, from: from, lifetime: time.Second, opened: func() {}}
		err := t.watch(ctx, c, func(object *Object, event watch.EventType) bool {
			from = object.ResourceVersion
			if event != watch.Bookmark && !isBefore(until, from) {
				quiet = false
				changed(object, event == watch.Deleted)
			}
			return isBefore(from, until)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// IsHistoryGone reports whether the server no longer has the changes that were asked for.
func IsHistoryGone(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// isBefore is false for versions that have no order, as those of some aggregated servers.
func isBefore(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// connection is one request for a watch.
type connection struct {
	content  bool
	from     string
	lifetime time.Duration
	opened   func()
}

// watch reads one connection to its end, or until read returns false.
func (t *Type) watch(ctx context.Context, c connection, read func(*Object, watch.EventType) bool) error {
	// The deadline ends a connection that a proxy keeps open after the server has gone.
	ctx, cancel := context.WithTimeout(ctx, c.lifetime+time.Minute)
	defer cancel()
	options := metav1.ListOptions{
		ResourceVersion: c.from, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(c.lifetime.Seconds())),
	}
	open := t.Hub.metadata.Resource(t.at(t.stored)).Watch
	if c.content {
		open = t.Hub.dynamic.Resource(t.at(t.Version)).Watch
	}
	stream, err := open(ctx, options)
	if err != nil {
		return t.explain(ctx, "watching", err)
	}
	defer stream.Stop()
	c.opened()
	for event := range stream.ResultChan() {
		if event.Type == watch.Error {
			return t.explain(ctx, "watching", apierrors.FromObject(event.Object))
		}
		object, err := t.Wrap(event.Object)
		if err != nil {
			return err
		}
		if object.ResourceVersion == "" {
			return errors.New("a watch event has no resourceVersion")
		}
		if !read(object, event.Type) {
			return nil
		}
	}
	return ctx.Err()
}
