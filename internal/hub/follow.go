package hub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// Status is given nil when the watch is open, and the cause when it is not.
	Status func(error)
}

// Follow runs the follower until ctx ends. It waits for a type that is not served.
// If the watch was open at the end, it returns the resourceVersion to go on from.
func (h *Hub) Follow(ctx context.Context, f Follower) (version string) {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	for {
		started := time.Now()
		version, err := h.follow(ctx, f)
		if ctx.Err() != nil {
			return version
		}
		f.Status(err)
		if time.Since(started) > time.Minute {
			delays.Reset()
		}
		select {
		case <-ctx.Done():
			return ""
		case <-time.After(delays.NextBackOff()):
		}
	}
}

// follow returns how far it came, and why it could not go on.
func (h *Hub) follow(ctx context.Context, f Follower) (version string, _ error) {
	verify := f.Verify
	if verify == nil {
		verify = func(context.Context) error { return nil }
	}
	if err := verify(ctx); err != nil {
		return "", err
	}
	kind, err := h.Resolve(ctx, f.Resource)
	if err != nil {
		return "", err
	}
	version, err = f.Sync(ctx, kind)
	if err != nil {
		return "", err
	}
	for {
		opened, from := time.Now(), version
		if err := kind.watch(ctx, f, &version); err != nil {
			return version, err
		}
		if version == from && time.Since(opened) < time.Second {
			return "", fmt.Errorf("the watch of %s on hub %s was closed at once", f.Resource, h.Name)
		}
		if err := verify(ctx); err != nil {
			return version, err
		}
	}
}

// watch reads one connection to its end, and keeps version at where to go on from.
func (t *Type) watch(ctx context.Context, f Follower, version *string) error {
	// The deadline ends a connection that a proxy keeps open after the server has gone.
	ctx, cancel := context.WithTimeout(ctx, watchLifetime+time.Minute)
	defer cancel()
	options := metav1.ListOptions{
		ResourceVersion: *version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchLifetime.Seconds())),
	}
	open := t.Hub.metadata.Resource(t.at(t.stored)).Watch
	if f.Content {
		open = t.Hub.dynamic.Resource(t.at(t.Version)).Watch
	}
	stream, err := open(ctx, options)
	if err != nil {
		return t.explain(ctx, "watching", err)
	}
	defer stream.Stop()
	f.Status(nil)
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
		*version = object.ResourceVersion
		if event.Type != watch.Bookmark {
			f.Changed(object, event.Type == watch.Deleted)
		}
	}
	return ctx.Err()
}
