//go:build chaos

package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// world is two hubs, a bus of three nodes, and two replicas of each part.
type world struct {
	t       *testing.T
	fleets  []*fleet
	cleaned atomic.Int64
	bus     *lab.NATSCluster
	js      jetstream.JetStream
	parts   []*part
	// api is a client of the api that was started last.
	api atomic.Pointer[apiv1.Client]

	// intact is held for writing while the whole bus is being lost.
	intact sync.RWMutex
	losses []time.Time
	// copies holds what has been read of the snapshots, and lastRead how far that was at each loss.
	key      lab.Key
	copies   map[audit.Version]bool
	lastRead []time.Time

	mu sync.Mutex
	// facts are the events about owners so far, also those that the bus has lost.
	facts []*nats.Msg
}

type part struct {
	*lab.Sexton
	name string
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, bus: lab.NewNATSCluster(t, lab.CurrentNATS, 3), key: lab.NewKey(t), copies: map[audit.Version]bool{}}
	w.bus.Start()
	config := w.bus.Config(w.bus.Credentials) + w.key.Config() + rules + "hubs:\n"
	for _, c := range clusters {
		f := newFleet(t, c, &w.cleaned)
		f.memory, w.fleets = w, append(w.fleets, f)
		config += fmt.Sprintf("  - {name: %s, kubeconfig: %s}\n", c.name, f.Gateway.Kubeconfig)
	}
	for _, args := range [][]string{{"watcher"}, {"worker", "gc"}, {"api"}} {
		for replica := range 2 {
			w.parts = append(w.parts, &part{lab.NewSexton(t, config, args...), fmt.Sprint(args[0], "-", replica)})
		}
	}
	for _, f := range w.fleets {
		f.Grant(lab.Roles(t, "--config", w.parts[0].ConfigFile, "--hub", f.name)...)
	}
	for _, p := range w.parts {
		p.Launch()
	}
	w.waitReady()

	w.js = w.bus.Connect(w.bus.Credentials)
	_, err := w.js.Conn().Subscribe(events.Filter{Topic: events.TopicOwner}.Subject(), func(msg *nats.Msg) {
		if msg.Header.Get(jetstream.MsgIDHeader) != "" { // Our own repeats have none.
			w.mu.Lock()
			defer w.mu.Unlock()
			w.facts = append(w.facts, msg)
		}
	})
	lab.Check(t, err)
	return w
}

func (w *world) waitReady() {
	for _, p := range w.parts {
		p.WaitReady()
		w.introduce(p)
	}
}

// introduce has the operator use a part that has just started, if it is an api.
func (w *world) introduce(p *part) {
	if p.Args[0] == "api" {
		w.api.Store(p.API())
	}
}

func (w *world) whileKnown(ctx context.Context, hub string, owner object, do func() error) (lost func() bool, _ error) {
	w.intact.RLock()
	defer w.intact.RUnlock()
	key := inventory.Key(hub, events.Ref{Resource: owner.kind.String(), Name: owner.name})
	entry, err := w.js.Conn().Request("$JS.API.DIRECT.GET.KV_sexton-inventory.$KV.sexton-inventory."+key, nil, time.Second)
	if err != nil || !bytes.Contains(entry.Data, []byte(owner.uid)) {
		return nil, errors.Join(fmt.Errorf("%s is not in the inventory", owner), err, ctx.Err())
	}
	before := len(w.losses)
	return func() bool {
		w.intact.RLock()
		defer w.intact.RUnlock()
		return len(w.losses) > before
	}, do()
}

func (w *world) tasks(ctx context.Context, query url.Values) ([]*apiv1.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	list, err := apiv1.Get[apiv1.TaskList](ctx, w.api.Load(), "/v1/tasks", query)
	return list.Items, err
}

// operate plays the person who approves what a fence holds, and nothing else. It
// returns how many tasks that was, when ctx ends.
func (w *world) operate(ctx context.Context) int {
	fenced := map[string]bool{}
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		held, _ := w.tasks(ctx, url.Values{"state": {string(apiv1.Held)}}) // The api may be down.
		for _, t := range held {
			if t.Reason == policy.Fenced {
				fenced[t.ID] = true
				approving, cancel := context.WithTimeout(ctx, 5*time.Second)
				// One that fails is held still, and comes again.
				_, _ = apiv1.Post[*apiv1.Task](approving, w.api.Load(), "/v1/tasks/"+t.ID+"/approve", apiv1.Approval{Reason: t.Reason, Message: t.Message})
				cancel()
			}
		}
	}
	return len(fenced)
}

// unfinished returns an error that describes each task which has not ended.
func (w *world) unfinished(ctx context.Context) (found error) {
	for _, state := range apiv1.States {
		if state.Ended() {
			continue
		}
		tasks, err := w.tasks(ctx, url.Values{"state": {string(state)}})
		found = errors.Join(found, err)
		for _, t := range tasks {
			found = errors.Join(found, fmt.Errorf("task %s on hub %s for %s (%s) is %s since %s: %s: %s",
				t.ID, t.Hub, t.Owner.Ref, t.Owner.UID, t.State, t.UpdatedAt.Format(time.TimeOnly), t.Reason, t.Message))
		}
	}
	return found
}
