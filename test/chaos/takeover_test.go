//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/task"
)

// takeovers measures how long tasks stand still after the worker that had them was killed or
// frozen: from that fault to the first write which shows that the task's lease has moved on.
type takeovers struct {
	mu sync.Mutex
	// struck holds the times of the faults by role. A role with no replica left has nobody to take
	// over, so nothing is measured from before it is whole again.
	struck  map[string][]time.Time
	samples []time.Duration
}

func (t *takeovers) strike(role string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.struck == nil {
		t.struck = map[string][]time.Time{}
	}
	t.struck[role] = append(t.struck[role], time.Now())
}

func (t *takeovers) forget(role string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.struck, role)
}

// note takes a lease that ran out, and when the task went on. The fault is the first since the lease's last renewal.
func (t *takeovers) note(worker string, lease task.Lease, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	role, _, _ := strings.Cut(worker, "-") // The maintenance worker has a second queue, for requests.
	during := func(fault time.Time) bool {
		return fault.After(lease.Until.Add(-bus.AckWait)) && fault.Before(lease.Until)
	}
	if i := slices.IndexFunc(t.struck[role], during); i >= 0 {
		t.samples = append(t.samples, at.Sub(t.struck[role][i]))
	}
}

// followLeases reads each write to a task until ctx ends, and starts again after each loss of the whole bus.
func (w *world) followLeases(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		lost, leases := w.lostSince(), map[string]task.Lease{}
		fromNow := jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverNewPolicy}
		consumer, err := w.js.OrderedConsumer(ctx, "KV_"+string(bus.Tasks), fromNow)
		if err != nil {
			continue
		}
		reading, err := consumer.Consume(func(msg jetstream.Msg) {
			var stored struct {
				Record struct {
					Worker string
					Lease  task.Lease
				}
			}
			written, err := msg.Metadata()
			if err != nil || json.Unmarshal(msg.Data(), &stored) != nil {
				return
			}
			before, leased := leases[msg.Subject()]
			now := stored.Record.Lease
			if leased && now.Holder != before.Holder && written.Timestamp.After(before.Until) {
				w.takeovers.note(stored.Record.Worker, before, written.Timestamp)
			}
			if leases[msg.Subject()] = now; now.Holder == "" {
				delete(leases, msg.Subject())
			}
		}, jetstream.PullHeartbeat(time.Second))
		if err != nil {
			continue
		}
		for ctx.Err() == nil && !lost() {
			sleep(ctx, 200*time.Millisecond)
		}
		reading.Stop()
	}
}
