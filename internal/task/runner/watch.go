package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/view"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/task/action"
)

type watchKey struct {
	hub      string
	resource hub.Resource
	content  bool
}

// scope is where in a type an interest lies. An empty field is everywhere.
type scope struct{ namespace, name string }

// typeWatch is the one watch of a type on a hub, with the tasks that it may concern.
// The waker's lock guards it.
type typeWatch struct {
	listeners map[scope]map[*waiter][]action.Interest
	feed      *view.Feed
	// synced is set from a list until the watch that follows it is open.
	synced, broken bool
	usedAt         time.Time
	stop           context.CancelFunc
}

func (w *waker) watchFor(interest action.Interest) *typeWatch {
	key := watchKey{interest.Hub, interest.Resource, interest.Content}
	f := w.watches[key]
	if f == nil {
		ctx, stop := context.WithCancel(w.ctx) // forgetHub calls stop.
		f = &typeWatch{listeners: map[scope]map[*waiter][]action.Interest{}, feed: view.NewFeed(&w.room), stop: stop}
		w.watches[key] = f
		go w.follow(ctx, key, f)
		if key.content {
			go wait.UntilWithContext(ctx, func(context.Context) { w.closeIfIdle(key, f) }, contentIdle)
		}
	}
	f.usedAt = time.Now()
	return f
}

// contentIdle is how long a watch of whole objects stays open with no task to tell.
const contentIdle = time.Minute

func (w *waker) closeIfIdle(key watchKey, f *typeWatch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watches[key] == f && len(f.listeners) == 0 && time.Since(f.usedAt) >= contentIdle {
		f.stop()
		delete(w.watches, key)
	}
}

// feed is an attempt's Feed.
func (w *waker) feed(interest action.Interest) *view.Feed {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.watchFor(interest).feed
}

func (f *typeWatch) add(s *waiter, interest action.Interest) {
	at := scope{interest.Namespace, interest.Name}
	if f.listeners[at] == nil {
		f.listeners[at] = map[*waiter][]action.Interest{}
	}
	f.listeners[at][s] = append(f.listeners[at][s], interest)
}

func (f *typeWatch) remove(s *waiter, interest action.Interest) {
	at := scope{interest.Namespace, interest.Name}
	delete(f.listeners[at], s)
	if len(f.listeners[at]) == 0 {
		delete(f.listeners, at)
	}
}

// follow watches a type, on whatever its hub's name stands for, until ctx ends.
func (w *waker) follow(ctx context.Context, key watchKey, f *typeWatch) {
	defer f.feed.Closed()
	var on *hub.Hub
	var reached string
	follower := hub.Follower{
		Resource: key.resource, Content: key.content,
		Sync: func(ctx context.Context, kind *hub.Type) (_ string, err error) {
			w.mu.Lock()
			f.synced = true
			w.mu.Unlock()
			on = kind.Hub
			reached, err = kind.CurrentVersion(ctx)
			return reached, err
		},
		// The feed hears first, so that a task which is woken finds the change.
		Changed: func(object *hub.Object, deleted bool) {
			f.feed.Changed(object, deleted)
			w.deliver(f, object, deleted)
		},
		Reached: func(version string) {
			reached = version
			f.feed.Reached(version)
		},
		Status: func(err error) {
			w.status(key, f, err)
			if err == nil {
				f.feed.Opened(on, reached)
			}
		},
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		client, err := w.manager.Clients.Get(key.hub)
		if err != nil {
			w.status(key, f, err)
			return
		}
		whileCurrent, stop := context.WithCancel(wait.ContextForChannel(client.Retired()))
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		client.Follow(whileCurrent, follower)
	}, time.Second)
}

func (w *waker) deliver(f *typeWatch, object *hub.Object, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	uid := string(object.UID)
	fields := sync.OnceValues(object.Fields)
	hasKey := func(key expr.Key) bool {
		fields, err := fields()
		return err != nil || key.IsOf(fields)
	}
	selects := func(in action.Interest) bool {
		return in.Matches(object) && (in.Keys == nil || slices.ContainsFunc(in.Keys, hasKey))
	}
	scopes := []scope{{}, {object.Namespace, ""}, {"", object.Name}, {object.Namespace, object.Name}}
	for _, at := range slices.Compact(scopes) {
		for s, interests := range f.listeners[at] {
			// A blocker counts even if it has lost the labels or the keys that selected it.
			switch {
			case s.blockers.Has(uid) || s.named.Has(uid) || slices.ContainsFunc(interests, selects):
				w.changed(s, uid, deleted)
			case s.running && len(s.passed) < maxPassed:
				s.passed.Insert(uid)
			case s.running:
				s.wakePending = true
			}
		}
	}
}

// status wakes the type's tasks when its watch opens after a gap. It also does
// when the watch breaks, so that they fall back on a short timer.
func (w *waker) status(key watchKey, f *typeWatch, err error) {
	notServed := hub.IsNotServed(err)
	broken := err != nil && !notServed
	if err != nil {
		f.feed.Closed()
	}
	if !notServed {
		w.problems.Set(fmt.Sprintf("hub %s: watch of %s for waiting tasks", key.hub, key.resource), err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil && f.synced || broken && !f.broken {
		for _, listeners := range f.listeners {
			for s := range listeners {
				w.wakeAfterGap(s)
			}
		}
	}
	f.synced, f.broken = false, broken
}
