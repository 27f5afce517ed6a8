package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/task/action"
)

type feedKey struct {
	hub      string
	resource hub.Resource
}

// scope is where in a type an interest lies. An empty field is everywhere.
type scope struct{ namespace, name string }

// feed is the one watch of a type on a hub, with the tasks that it may concern.
// The waker's lock guards it.
type feed struct {
	listeners map[scope]map[*sleeper][]hub.Selection
	// synced is set from a list until the watch that follows it is open.
	synced, broken bool
}

func (w *waker) feedFor(interest action.Interest) *feed {
	key := feedKey{interest.Hub, interest.Resource}
	f := w.feeds[key]
	if f == nil {
		f = &feed{listeners: map[scope]map[*sleeper][]hub.Selection{}}
		w.feeds[key] = f
		go w.run(key, f)
	}
	return f
}

func (f *feed) add(s *sleeper, interest action.Interest) {
	at := scope{interest.Namespace, interest.Name}
	if f.listeners[at] == nil {
		f.listeners[at] = map[*sleeper][]hub.Selection{}
	}
	f.listeners[at][s] = append(f.listeners[at][s], interest.Selection)
}

func (f *feed) remove(s *sleeper, interest action.Interest) {
	at := scope{interest.Namespace, interest.Name}
	if delete(f.listeners[at], s); len(f.listeners[at]) == 0 {
		delete(f.listeners, at)
	}
}

func (w *waker) run(key feedKey, f *feed) {
	client, err := w.env.Clients.Get(key.hub)
	if err != nil {
		w.status(key, f, err)
		return
	}
	client.Follow(w.ctx, hub.Follower{
		Resource: key.resource,
		Sync: func(ctx context.Context, kind *hub.Type) (string, error) {
			w.mu.Lock()
			f.synced = true
			w.mu.Unlock()
			return kind.CurrentVersion(ctx)
		},
		Changed: func(object *hub.Object, deleted bool) { w.deliver(f, object, deleted) },
		Status:  func(err error) { w.status(key, f, err) },
	})
}

func (w *waker) deliver(f *feed, object *hub.Object, deleted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	uid := string(object.UID)
	for _, at := range slices.Compact([]scope{{}, {object.Namespace, ""}, {"", object.Name}, {object.Namespace, object.Name}}) {
		for s, selections := range f.listeners[at] {
			// A blocker counts even if it has lost the labels that selected it.
			if s.blockers.Has(uid) || slices.ContainsFunc(selections, func(in hub.Selection) bool { return in.Matches(object) }) {
				w.changed(s, uid, deleted)
			}
		}
	}
}

// status wakes the feed's tasks when its watch opens after a gap. It also does
// when the watch breaks, so that they fall back on a short timer.
func (w *waker) status(key feedKey, f *feed, err error) {
	notServed := hub.IsNotServed(err)
	broken := err != nil && !notServed
	if !notServed {
		w.problems.Set(fmt.Sprintf("hub %s: watch of %s for waiting tasks", key.hub, key.resource), err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil && f.synced || broken && !f.broken {
		for _, listeners := range f.listeners {
			for s := range listeners {
				w.missedSome(s)
			}
		}
	}
	f.synced, f.broken = false, broken
}
