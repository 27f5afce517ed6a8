package bus

import "context"

// A server drops a client for which 64 MiB are waiting, and all of a process shares one
// connection. So readers take turns, and each kind has only so much on its way at once.
const (
	scanningBytes = 8 << 20
	viewingBytes  = 4 << 20
)

// turns lets a few readers go at a time, in the order in which they came.
type turns chan struct{}

// newTurns returns as many turns as the largest messages that fit into so many bytes.
func (b *Bus) newTurns(bytes int) turns { return make(turns, max(2, bytes/int(b.conn.MaxPayload()))) }

func (t turns) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turns) tryTake() bool {
	select {
	case t <- struct{}{}:
		return true
	default:
		return false
	}
}

func (t turns) give() { <-t }

type viewerKey struct{}

// ForViewer marks the reads under a context as someone's who only looks. However many
// such readers there are, they wait for each other, and the work waits for none of them.
func ForViewer(ctx context.Context) context.Context { return context.WithValue(ctx, viewerKey{}, true) }

func isViewer(ctx context.Context) bool { return ctx.Value(viewerKey{}) != nil }
