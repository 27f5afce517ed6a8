package brake

import (
	"context"
	"time"
)

// Inherit gives a hub the pauses of every hub that it has missed, because it was not
// configured when they were set. A hub whose brakes have changed since has had the
// pause, and may have been resumed by itself.
func (b *Brakes) Inherit(ctx context.Context, hub string) error {
	pauses, err := b.everyHub.Since(time.Now(), func() (map[string]Stop, error) { return b.readEveryHubPauses(ctx) })
	if err != nil || len(pauses) == 0 {
		return err
	}
	_, err = b.change(ctx, hub, func(r *record) (bool, error) {
		for rule, stop := range pauses {
			if stop.Since.After(r.ChangedAt) {
				r.Pauses[rule] = stop
			}
		}
		return false, nil
	})
	return err
}

// readEveryHubPauses returns, by rule, the newest such pause that some hub still has.
// It is kept with each hub and not once for all, because a part's permissions may be
// limited to its hubs' keys, and because that way it has a copy on the hubs.
func (b *Brakes) readEveryHubPauses(ctx context.Context) (map[string]Stop, error) {
	pauses := map[string]Stop{}
	for _, peer := range b.peers() {
		state, err := b.Read(ctx, peer)
		if err != nil {
			return nil, err
		}
		for rule, stop := range state.Pauses {
			if stop.EveryHub && stop.Since.After(pauses[rule].Since) {
				pauses[rule] = stop
			}
		}
	}
	return pauses, nil
}
