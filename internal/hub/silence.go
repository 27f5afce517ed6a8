package hub

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// CheckEvery is how long a watch may be silent before the server is asked whether it has reason to be.
	CheckEvery    = 15 * time.Second
	checkLifetime = 2 * time.Second
	// maxRefusedChecks spares a server that is shedding load the list which follows a closed watch.
	maxRefusedChecks = 3
)

// hearing is how far a watch has got.
type hearing struct {
	reached atomic.Pointer[string]
	moved   chan struct{}
}

func newHearing(version string) *hearing {
	h := &hearing{moved: make(chan struct{}, 1)}
	h.reached.Store(&version)
	return h
}

func (h *hearing) version() string { return *h.reached.Load() }

func (h *hearing) reach(version string) {
	if *h.reached.Swap(&version) != version && len(h.moved) == 0 {
		h.moved <- struct{}{}
	}
}

// silentFor waits for a time, and reports whether the watch has stayed where it was.
func (h *hearing) silentFor(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-h.moved:
	case <-ctx.Done():
	}
	return false
}

// checkSilences runs until ctx ends, or returns why the open watch cannot be trusted. Bookmarks are
// not guaranteed, so it asks a second watch from the same version whether the first has missed anything.
func (t *Type) checkSilences(ctx context.Context, heard *hearing, quiet func(time.Time)) error {
	for refused := 0; ctx.Err() == nil; {
		if !heard.silentFor(ctx, CheckEvery) {
			refused = 0
			continue
		}
		from, asked, missed := heard.version(), t.Hub.Now(), false
		err := t.glance(ctx, connection{from: from, lifetime: checkLifetime}, func(_ *Object, event watch.EventType) bool {
			missed = event != watch.Bookmark
			return !missed
		})
		answered := errors.Is(err, errCutShort) || errors.As(err, new(apierrors.APIStatus)) && !IsHistoryGone(err)
		switch {
		case err == nil && !missed:
			refused = 0
			if quiet != nil {
				quiet(asked)
			}
		case heard.version() != from:
		case missed:
			if heard.silentFor(ctx, watchPatience) {
				return t.explain(ctx, "watching", ErrStalled)
			}
		case answered && refused+1 < maxRefusedChecks:
			refused++
		default:
			return err
		}
	}
	return nil
}
