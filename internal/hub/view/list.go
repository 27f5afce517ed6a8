package view

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/rule/expr"
)

// Detail is how much of each object is read.
type Detail int

// The details. Copies is metadata along with the stored JSON; see hub.Type.ListForCopies.
const (
	Metadata Detail = iota
	Content
	Copies
)

// Question asks for objects.
type Question struct {
	Kind *hub.Type
	hub.Selection
	Detail Detail
	// With an Index, the question is only about the objects that have one of the Keys. All who
	// ask about one selection then share its list, which would otherwise be read once for each owner.
	Index *expr.Index
	Keys  []expr.Key
}

// listID is the same for the questions that one list answers.
func (q Question) listID() string {
	return fmt.Sprintf("%q %q %q %q %d %q", q.Namespace, q.Name, q.Labels, q.WithLabel, q.Detail, q.Index)
}

func (q Question) lookups() []expr.Key { return append(slices.Clip(q.Keys), expr.Failing) }

func list(ctx context.Context, q Question, visit func(*hub.Object) error) (version string, _ error) {
	if q.Detail == Copies {
		return q.Kind.ListForCopies(ctx, q.Selection, visit)
	}
	return q.Kind.List(ctx, q.Selection, q.Detail == Content, visit)
}

// List visits at least the objects that a question asks for, as they were at some time after since. Only
// a question with an Index can be answered without a list of its own. The feed may be nil.
func (f *Feed) List(ctx context.Context, q Question, since time.Time, visit func(*hub.Object) error) (*Look, error) {
	look := &Look{feed: f, question: q}
	if f == nil {
		_, err := list(ctx, q, visit)
		return look, err
	}
	f.mu.Lock()
	f.await(ctx, &f.advanced, time.Until(f.opensBy), func() bool { return f.opensBy.IsZero() })
	alone := false
	if q.Index != nil {
		look.view, alone = f.awaitShared(ctx, q, since)
	}
	if look.view != nil {
		objects := look.answer()
		f.mu.Unlock()
		return look, Each(objects, visit)
	}
	reached := f.reached
	if !alone && f.on == q.Kind.Hub {
		look.view = f.open(q)
	}
	f.mu.Unlock()

	if look.view == nil {
		_, err := f.list(ctx, q, visit)
		return look, err
	}
	version, err := f.list(ctx, q, func(object *hub.Object) error {
		if wanted, err := f.fill(look.view, object); err != nil || !wanted {
			return err
		}
		return visit(object)
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.drop(look.view)
		return nil, err
	}
	f.complete(look.view, version, reached)
	look.at = time.Now()
	return look, nil
}

// fill adds a listed object to a view, and reports whether the view's own question asks for it.
func (f *Feed) fill(v *view, object *hub.Object) (wanted bool, _ error) {
	e, err := v.entryOf(object)
	if err != nil {
		return false, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !v.dropped && !v.add(e) {
		f.drop(v)
	}
	asked := func(key expr.Key) bool { return slices.Contains(e.keys, key) }
	return v.Index == nil || slices.ContainsFunc(v.lookups(), asked), nil
}

// awaitShared returns a view that is current as of since, or nil if the caller has to list. alone says that
// the last list has come to nothing, so that the callers do not try it one after the other.
func (f *Feed) awaitShared(ctx context.Context, q Question, since time.Time) (_ *view, alone bool) {
	defer time.AfterFunc(MaxLag, func() { remote.Stalled(ctx) }).Stop()
	for waited := false; ctx.Err() == nil; {
		v := f.shared[q.listID()]
		switch {
		case v == nil || f.on != q.Kind.Hub:
			return nil, false
		case v.version == "":
			f.await(ctx, &v.changed, time.Minute, func() bool { return v.version != "" || v.dropped })
			if v.version == "" {
				return nil, true
			}
		case v.asked.After(since) || f.currentAt.After(since):
			return v, false
		case waited || time.Since(f.currentAt) > MaxLag:
			return nil, false
		default:
			// Others are at work, and their deletes may show how far the watch is sooner than a list would end.
			f.await(ctx, &f.advanced, min(v.took, MaxLag), func() bool { return f.currentAt.After(since) })
			waited = true
		}
	}
	return nil, true
}

// await waits for a condition, for some time at most, and reports whether it holds. It gives up the
// feed's lock meanwhile.
func (f *Feed) await(ctx context.Context, signalled *chan struct{}, patience time.Duration, holds func() bool) bool {
	if holds() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		next := *signalled
		f.mu.Unlock()
		select {
		case <-next:
		case <-ctx.Done():
		}
		f.mu.Lock()
		if holds() {
			return true
		}
	}
	return false
}

// Each visits objects up to the first error.
func Each(objects []*hub.Object, visit func(*hub.Object) error) error {
	for _, object := range objects {
		if err := visit(object); err != nil {
			return err
		}
	}
	return nil
}
