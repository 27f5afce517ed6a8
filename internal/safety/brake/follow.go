package brake

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
)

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
	// This also records the hub's cluster, before missedBy looks for other names of it.
	if err := b.inventory.Verify(ctx, h); err != nil {
		return err
	}
	copied, err := readCopy(ctx, h)
	if err != nil {
		return fmt.Errorf("reading the hub's brakes: %w", err)
	}
	b.noteOthers(h.Name, copied)
	missed, err := b.missedBy(ctx, h.Name)
	if err != nil {
		return err
	}
	_, err = b.change(ctx, h.Name, func(r *record) (bool, error) { return r.catchUp(copied, missed, b.self), nil })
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
