package hub

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

// watchPatience is how long a watch may keep back what is known to be due: a change, or its end.
const watchPatience = 10 * time.Second

// ErrStalled says that a watch is open, but does not deliver.
var ErrStalled = errors.New("the watch has stalled: it is open but delivers nothing, " +
	"as behind a proxy that is frozen or holds answers back")

var errCutShort = errors.New("the watch was closed early")

// History passes on the changes after one resourceVersion, up to and including another. A watch
// does not say when it has caught up, so this asks for watches of a second until one is quiet.
func (t *Type) History(
	ctx context.Context, content bool, from, until string, changed func(object *Object, deleted bool),
) error {
	for quiet := false; !quiet && isBefore(from, until); {
		quiet = true
		err := t.glance(ctx, connection{content: content, from: from, lifetime: time.Second}, func(object *Object, event watch.EventType) bool {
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

// glance is a short watch. If it ends without an event and without an error, the server had none.
func (t *Type) glance(ctx context.Context, c connection, read func(*Object, watch.EventType) bool) error {
	started, quiet := time.Now(), true
	err := t.watch(ctx, c, func(object *Object, event watch.EventType) bool {
		more := read(object, event)
		quiet = quiet && more && event == watch.Bookmark
		return more
	})
	// A connection that is cut looks like one that has ended, except by its time.
	if err == nil && quiet && time.Since(started) < c.lifetime*9/10 {
		return t.explain(ctx, "watching", errCutShort)
	}
	return err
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
	// opened, if set, is called once the server has accepted it.
	opened func()
}

// watch reads one connection to its end, or until read returns false.
func (t *Type) watch(ctx context.Context, c connection, read func(*Object, watch.EventType) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	options, err := t.watched.options()
	if err != nil {
		return err
	}
	options.Limit, options.ResourceVersion = 0, c.from
	options.AllowWatchBookmarks, options.TimeoutSeconds = true, new(int64(c.lifetime.Seconds()))
	open := t.Hub.metadata.Resource(t.at(t.stored)).Namespace(t.watched.Namespace).Watch
	if c.content {
		open = t.Hub.dynamic.Resource(t.at(t.Version)).Namespace(t.watched.Namespace).Watch
	}
	// This ends a request that a proxy does not answer, or keeps open after the server has closed it.
	overdue := time.AfterFunc(2*watchPatience, func() { cancel(t.explain(ctx, "watching", ErrStalled)) })
	defer overdue.Stop()
	stream, err := open(ctx, options)
	if err != nil {
		return cmp.Or(context.Cause(ctx), t.explain(ctx, "watching", err))
	}
	defer stream.Stop()
	ends := time.Now().Add(c.lifetime)
	if overdue.Reset(c.lifetime+watchPatience) && c.opened != nil {
		c.opened()
	}
	for event := range stream.ResultChan() {
		if ctx.Err() != nil {
			break
		}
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
		overdue.Reset(max(time.Until(ends), 0) + watchPatience)
	}
	return context.Cause(ctx)
}
