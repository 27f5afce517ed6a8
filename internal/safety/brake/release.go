package brake

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
)

// FollowedByRelease reports whether a watcher or a worker of release 2c2487b serves a hub. Each of
// them follows the hub's brakes, and some leave no other sign on the bus.
func (b *Brakes) FollowedByRelease(ctx context.Context, hubName string) bool {
	return b.states.FollowedByRelease(ctx, key(hubName))
}

// spare is a hub's pauses under a key that release 2c2487b leaves alone. Whenever that release writes
// the brakes, even to open a breaker, it drops the fields that it does not know. A spare stops nothing:
// it only says what the stops that are still there stand for.
type spare struct {
	Pauses    map[string]Stop `json:"pauses,omitempty"`
	ChangedAt time.Time       `json:"changedAt"`
}

func spareKey(hubName string) string { return events.JoinTokens(hubName, "pauses") }

// recall gives the stops that the release has written their records back. A stop that it has removed
// stays lifted, and one that it has set is one more pause.
func (s *spare) recall(stops map[string]Stop) {
	for name, stop := range stops {
		if kept, found := s.Pauses[name]; found {
			stops[name] = kept.with(stop.pauses()...)
		}
	}
}

// mend completes a record that the release wrote last.
func (b *Brakes) mend(ctx context.Context, hubName string, r *record) error {
	if r.Whole || len(r.Pauses) == 0 {
		return nil
	}
	row, err := b.spares.Get(ctx, spareKey(hubName))
	if row.Value != nil {
		row.Value.recall(r.Pauses)
	}
	if errors.Is(err, bus.ErrCorrupt) {
		return nil // The stops hold without it.
	}
	return err
}

// keepSpare brings the spare up to date. A failure is only logged, since the brakes are already stored.
func (b *Brakes) keepSpare(ctx context.Context, hubName string, state State) {
	_, err := b.spares.Update(ctx, spareKey(hubName), func(row *bus.Row[spare]) (bool, error) {
		var kept spare
		if row.Value != nil {
			kept = *row.Value
		}
		same := maps.EqualFunc(kept.Pauses, state.Pauses, func(x, y Stop) bool { return reflect.DeepEqual(x, y) })
		row.Value = &spare{Pauses: state.Pauses, ChangedAt: state.ChangedAt}
		return !same && !kept.ChangedAt.After(state.ChangedAt), nil
	})
	if err != nil && ctx.Err() == nil {
		slog.Warn("the spare copy of the pauses is out of date", "hub", hubName, "error", err)
	}
}
