package guard

import (
	"context"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
)

// Going is an object that a change deletes or lets go, with the finalizer that it takes off, if any.
type Going struct {
	*hub.Object
	Finalizer string
	// Exact says that the change is made only to the version that was read, so no copy of a later one is needed.
	Exact bool
}

// Snapshot is given each batch that the brakes have let through. It returns once a copy of each
// going object is stored, or refuses the batch. outdated holds the UIDs of those that have
// no copy, because they have gone or changed since they were read.
type Snapshot func(ctx context.Context, intended []events.Receipt, going []Going) (outdated []string, _ error)

// snapshot returns a place for each change's result, with ErrStale where it must not be made.
func (g *Guard) snapshot(ctx context.Context, batch []Change, intended []events.Receipt) ([]error, error) {
	results := make([]error, len(batch))
	if g.Snapshot == nil {
		return results, nil
	}
	var going []Going
	for _, change := range batch {
		if change.going.Object != nil {
			going = append(going, change.going)
		}
	}
	outdated, err := g.Snapshot(ctx, intended, going)
	for i, change := range batch {
		if change.going.Object != nil && slices.Contains(outdated, change.Target.UID) {
			results[i] = ErrStale
		}
	}
	return results, err
}
