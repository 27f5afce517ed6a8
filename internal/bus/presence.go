package bus

import (
	"cmp"
	"context"

	"github.com/sexton-hq/sexton/events"
)

// Installation returns what tells this bus from any other, and from what it was before a loss.
func (b *Bus) Installation() string {
	info := b.streams[State.stream()].CachedInfo()
	return cmp.Or(info.Config.Metadata[epochKey], info.Created.UTC().String()) // One that an operator made has no epoch.
}

// Pulled reports whether some process is asking for a worker's messages of a hub right now.
func (b *Bus) Pulled(ctx context.Context, hub, worker string) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, stream := range []string{events.Stream, queueStream} {
		consumer, err := b.js.Consumer(ctx, stream, durableName(hub, worker))
		if err == nil && consumer.CachedInfo().NumWaiting > 0 {
			return true
		}
	}
	return false
}

// scanDescription marks the consumers of scans. Those of release 2c2487b have none.
const scanDescription = "a read by Sexton"

// FollowedByRelease reports whether a process of release 2c2487b is following a key right now.
func (t Table[T]) FollowedByRelease(ctx context.Context, key string) (followed bool) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for consumer := range t.bus.streams[t.bucket.stream()].ListConsumers(ctx).Info() {
		followed = followed || consumer.Config.FilterSubject == t.bucket.subject(key) &&
			consumer.Config.Description != scanDescription && consumer.NumWaiting > 0
	}
	return followed
}
