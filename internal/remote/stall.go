// Package remote holds what the calls to every other system have in common: telling the
// caller that one hangs, and obeying a server that asks to be left alone for a while.
package remote

import (
	"context"
	"time"
)

// patience is short, because a stall costs nothing but the caller's place among the busy.
const patience = 50 * time.Millisecond

type stallKey struct{}

// OnStall has stalled called, from any goroutine and any number of times, when work under
// ctx is only waiting for another system.
func OnStall(ctx context.Context, stalled func()) context.Context {
	return context.WithValue(ctx, stallKey{}, stalled)
}

// Stalled says that the work under ctx is only waiting for another system.
func Stalled(ctx context.Context) {
	if stalled, ok := ctx.Value(stallKey{}).(func()); ok {
		stalled()
	}
}

// Call marks the start of a call to another system, which is a stall unless end follows soon.
func Call(ctx context.Context) (end func()) {
	timer := time.AfterFunc(patience, func() { Stalled(ctx) })
	return func() { timer.Stop() }
}
