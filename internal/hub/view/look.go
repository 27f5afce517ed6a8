package view

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
)

// patience is how long a watch may deliver nothing while one of our deletes is due.
const patience = 250 * time.Millisecond

// Look is a question that has been answered, and can be asked again. Each way to do so may fail to
// tell, and the caller then lists. It is for one goroutine at a time.
type Look struct {
	feed     *Feed
	question Question
	// view is nil if nothing keeps the list current.
	view *view
	// at is when the question was last answered.
	at time.Time
}

func (l *Look) answer() []*hub.Object {
	l.at = time.Now()
	return l.view.answer(l.question)
}

// After returns the objects as they were at some time after the caller's deletes. Those must have been of
// objects in the last answer, at the very version that it had, so that their next change is the delete.
func (l *Look) After(ctx context.Context, deleted []types.UID) (_ []*hub.Object, told bool) {
	f, v := l.feed, l.view
	if v == nil || len(deleted) == 0 {
		return nil, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	shown := func() bool {
		for ; len(deleted) > 0; deleted = deleted[1:] {
			if e, there := v.objects[deleted[0]]; there && !e.object.Terminating() {
				return false
			}
		}
		return true
	}
	for begun := time.Now(); !shown(); {
		if f.doubted || ctx.Err() != nil || time.Since(begun) > MaxLag {
			return nil, false
		}
		before := f.reached
		if !f.await(ctx, &v.changed, patience, shown) && f.reached == before && ctx.Err() == nil {
			f.doubted = true
		}
	}
	if v.dropped {
		return nil, false
	}
	f.advance(l.at)
	return l.answer(), true
}

// Lately returns the objects as they were at most MaxLag ago, and most likely as they are. To say
// that there are none takes a watch that has shown itself to be alive; a recent list is not enough.
func (l *Look) Lately() (objects []*hub.Object, told bool) {
	f, v := l.feed, l.view
	if v == nil {
		return nil, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if v.dropped || f.doubted {
		return nil, false
	}
	objects = l.answer()
	return objects, time.Since(f.currentAt) <= MaxLag || len(objects) > 0 && time.Since(v.asked) <= MaxLag
}

// EmptyAfter reports whether there were no objects at some time after at. It gives others' work until
// MaxLag after that to show that the watch has got so far, and then asks the hub, unless the list is a shared one.
func (l *Look) EmptyAfter(ctx context.Context, at time.Time) bool {
	f, v := l.feed, l.view
	if v == nil {
		return false
	}
	f.mu.Lock()
	occupied := func() bool { return v.dropped || len(l.answer()) > 0 }
	told := f.await(ctx, &f.advanced, time.Until(at.Add(MaxLag)), func() bool { return f.currentAt.After(at) || occupied() })
	empty := !occupied()
	f.mu.Unlock()
	if told || !empty || v.Index != nil {
		return told && empty
	}
	_, err := f.List(ctx, l.question, at, func(*hub.Object) error {
		empty = false
		return nil
	})
	return err == nil && empty
}
