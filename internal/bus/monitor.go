package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const monitorEvery = 2 * time.Second

// Monitor blocks until ctx ends or the bus can no longer be used. An error that wraps
// ErrUnavailable says that the connection was closed, or that an outside bus may have lost
// something: whatever was learned from it is void, and it must be opened and filled afresh.
func (b *Bus) Monitor(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, want := range streamConfigs(b.settings) {
		go b.monitorStream(ctx, want)
	}
	failed := make(chan error, 1)
	if b.IsEmbedded() {
		go func() { failed <- b.embedded.monitor(ctx) }()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	case <-b.abandoned:
		return cmp.Or(b.embedded.failure(), b.Connected())
	}
}

// abandon makes every further read and write fail. Revisions from before a loss
// would otherwise be compared with those after it, which start again from less.
func (b *Bus) abandon(cause error) {
	loss := fmt.Errorf("%w: %w; starting afresh from Kubernetes", ErrUnavailable, cause)
	if b.loss.CompareAndSwap(nil, &loss) {
		close(b.abandoned)
	}
}

// interrupted is told why a consumer stopped. A restore deletes each stream with its
// consumers, and new writes can hide it from the next check of the sequences.
func (b *Bus) interrupted(stream string, cause error) {
	if errors.Is(cause, jetstream.ErrConsumerDeleted) && !b.IsEmbedded() {
		b.abandon(fmt.Errorf("the stream %s or our consumer of it was deleted", stream))
	}
}

// reached notes that a stream has had this sequence, and returns the highest so far.
func (b *Bus) reached(stream string, sequence uint64) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.marks[stream] = max(b.marks[stream], sequence)
	return b.marks[stream]
}

func (b *Bus) monitorStream(ctx context.Context, want jetstream.StreamConfig) {
	before := b.streams[want.Name].CachedInfo()
	ticker := time.NewTicker(monitorEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := b.checkVersion(); err != nil {
			b.abandon(err)
		}
		mark := b.reached(want.Name, before.State.LastSeq) // Before the request, so the answer must cover it.
		stream, err := b.js.Stream(ctx, want.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			b.abandon(fmt.Errorf("the stream %s is gone", want.Name))
		}
		if err != nil {
			continue // An outage alone loses nothing.
		}
		now := stream.CachedInfo()
		switch {
		case now.Config.Metadata[epochKey] != before.Config.Metadata[epochKey]:
			b.abandon(fmt.Errorf("the stream %s was created anew", want.Name))
		case now.Cluster != nil && now.Cluster.Leader == "":
			continue // Without a leader, a replica that trails may answer.
		case now.State.LastSeq < mark:
			b.abandon(fmt.Errorf("the stream %s went back from message %d to %d", want.Name, mark, now.State.LastSeq))
		case differs(now.Config, want) && !differs(before.Config, want):
			slog.Warn("a process with other bus settings has started, and its settings stand", "stream", want.Name)
		}
		b.noteUsage(now)
		before = now
	}
}
