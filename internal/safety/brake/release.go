package brake

import "context"

// FollowedByRelease reports whether a watcher or a worker of release 2c2487b serves a hub. Each of
// them follows the hub's brakes, and some leave no other sign on the bus.
func (b *Brakes) FollowedByRelease(ctx context.Context, hubName string) bool {
	return b.states.FollowedByRelease(ctx, key(hubName))
}
