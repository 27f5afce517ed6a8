package brake

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/safety/guard"
)

// ConfigMap is the name of the hub's copy of its brakes. It is what keeps them on
// when the bus is lost.
const ConfigMap = "sexton-brakes"

const dataKey = "brakes.json"

// Access returns the permission to use these verbs on the hub's copy.
func Access(verbs ...string) hub.Access {
	access := hub.ConfigMaps.Can(verbs...)
	access.ResourceNames = []string{ConfigMap}
	return access
}

func readCopy(ctx context.Context, h *hub.Hub) (state State, _ error) {
	encoded, found, err := h.OwnValue(ctx, ConfigMap, dataKey)
	if !found {
		return state, err
	}
	if err := json.Unmarshal([]byte(encoded), &state); err != nil {
		return state, fmt.Errorf("the ConfigMap %s/%s is unreadable; delete it if no brake should be on: %w",
			h.Namespace, ConfigMap, err)
	}
	return state, nil
}

// Refresh makes the guards and Charge current. The first call also takes in the brakes
// of the hub's copy, if that is newer than what the bus has: the bus is then new,
// or restored from a backup. And it takes in the pauses that this hub has missed.
func (b *Brakes) Refresh(ctx context.Context, h *hub.Hub) error {
	b.mu.Lock()
	restored := b.restored[h.Name]
	b.mu.Unlock()
	if restored {
		_, err := b.Read(ctx, h.Name)
		return err
	}
	// This also records the hub's cluster, before Inherit looks for other names of it.
	if err := b.inventory.Verify(ctx, h); err != nil {
		return err
	}
	copied, err := readCopy(ctx, h)
	if err != nil {
		return fmt.Errorf("reading the hub's brakes: %w", err)
	}
	_, err = b.change(ctx, h.Name, func(r *record) (bool, error) {
		if r.Restored && !copied.ChangedAt.After(r.ChangedAt) {
			return false, nil
		}
		maps.Copy(r.Pauses, copied.Pauses)
		maps.Copy(r.Breakers, copied.Breakers)
		r.Restored = true
		if copied.ChangedAt.After(r.ChangedAt) {
			r.ChangedAt = copied.ChangedAt
		}
		return true, nil
	})
	if err == nil {
		err = b.Inherit(ctx, h.Name)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.restored[h.Name] = b.restored[h.Name] || err == nil
	return err
}

// Job returns the job that keeps the guards current for a hub. Whatever may change something
// there asks for it.
func (b *Brakes) Job(hubName string) manager.Job {
	return manager.Job{Hub: hubName, Name: "brakes", Start: func(ctx context.Context, job *manager.Scope) {
		report := job.Part("brakes")
		job.Go(func() { b.follow(ctx, job.Hub, report) })
	}}
}

// OtherHubJob returns the job that lets a pause of another hub stop the changes which a hub's
// rules make there, in the middle of a batch too. Each batch reads that pause anyway.
func (b *Brakes) OtherHubJob(hubName, other string) manager.Job {
	follow := func(ctx context.Context) {
		_ = b.states.Follow(ctx, key(other), func(row bus.Row[record]) { b.learn(other, row) }, func() {})
	}
	start := func(ctx context.Context, job *manager.Scope) {
		job.Go(func() { wait.UntilWithContext(ctx, follow, time.Second) })
	}
	return manager.Job{Hub: hubName, Name: "brakes of hub " + other, BusOnly: true, Start: start}
}

func (b *Brakes) follow(ctx context.Context, h *hub.Hub, health func(error)) {
	defer func() { // If the hub comes back, it may have missed a pause.
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.restored, h.Name)
	}()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := b.Refresh(ctx, h)
		if err == nil {
			learn := func(row bus.Row[record]) { b.learn(h.Name, row) }
			err = b.states.Follow(ctx, key(h.Name), learn, func() { health(nil) })
		}
		if ctx.Err() == nil {
			health(err)
		}
	}, time.Second)
}

// Mirror keeps the hub's copy up to date until ctx ends. While a brake is on it
// also checks periodically, since restoring the hub's etcd turns the copy back.
// verify keeps it from writing to a cluster that is not the hub's own.
func (b *Brakes) Mirror(
	ctx context.Context, h *hub.Hub, verify func(context.Context, *hub.Hub) error, health func(error),
) {
	changed := make(chan struct{}, 1)
	b.OnChange(ctx, func(name string) {
		if name == h.Name {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	})
	for ctx.Err() == nil {
		state, err := State{}, verify(ctx, h)
		if err == nil {
			state, err = b.mirror(ctx, h)
		}
		var again <-chan time.Time
		if ctx.Err() == nil {
			health(err)
		}
		if err != nil {
			again = time.After(time.Second)
		} else if state.On() {
			again = time.After(30 * time.Second)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-again:
		}
	}
}

func (b *Brakes) mirror(ctx context.Context, h *hub.Hub) (State, error) {
	if err := b.Refresh(ctx, h); err != nil {
		return State{}, err
	}
	copied, err := readCopy(ctx, h)
	if err != nil {
		return State{}, err
	}
	// The bus is read last, so that a slow watcher writes nothing that is long stale.
	state, err := b.Read(ctx, h.Name)
	if err != nil || !state.ChangedAt.After(copied.ChangedAt) {
		return state, err
	}
	encoded, err := json.Marshal(state)
	if err != nil {
		return state, fmt.Errorf("encoding the brakes: %w", err)
	}
	return state, new(guard.Guard).ApplyConfigMap(ctx, h, ConfigMap, dataKey, string(encoded))
}
