// Package runner runs tasks. It turns events into tasks, gives each attempt a
// fresh view of its owner, records the outcome, and sees that the task comes back.
package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// How many messages one worker handles at once for one hub.
	eventSlots = 8
	taskSlots  = 32
	// How soon a task is offered again when this process cannot run it.
	leasedDelay      = 250 * time.Millisecond
	unknownRuleDelay = 5 * time.Second
)

// runner is one worker's work on one hub.
type runner struct {
	*shared
	hub    *hub.Hub
	worker string
	// rules holds every worker's rules on this hub, by name.
	rules map[string]*config.Rule
	turns turns
	// unfinished counts the running attempts of tasks that have not ended.
	unfinished atomic.Int32
}

// shared is what the runners of a process have in common.
type shared struct {
	env     *service.Env
	holder  string
	waker   *waker
	metrics *metrics
}

// Start runs the tasks of these workers, on each hub that the process serves.
func Start(ctx context.Context, env *service.Env, workers []string) error {
	common := &shared{env: env, holder: rand.Text(), waker: newWaker(ctx, env), metrics: newMetrics(env.Metrics)}
	if env.Bus.Embedded() {
		// The data folder is locked, so a lease from an earlier process is ours to take.
		common.holder = "embedded"
	}
	for _, name := range env.Hubs {
		rules, busy := map[string]*config.Rule{}, map[string]bool{}
		for _, rule := range append(action.TaskRules(env.Config, name), env.Config.RequestRules(name)...) {
			rules[rule.Name] = rule
			if slices.Contains(workers, rule.Action.Worker) {
				busy[rule.Action.Worker] = true
			}
		}
		if len(busy) == 0 {
			continue
		}
		client, err := env.Clients.Get(name)
		if err != nil {
			return err
		}
		for worker := range busy {
			(&runner{shared: common, hub: client, worker: worker, rules: rules}).start(ctx)
		}
		health := env.Part("hub " + name + ": waiting tasks")
		env.Loop(func() { common.waker.followTasks(ctx, name, busy, health) })
	}
	return nil
}

func (r *runner) start(ctx context.Context) {
	consumer := func(what string, slots int) bus.Consumer {
		health := r.env.Part(fmt.Sprintf("hub %s: %s worker's %s", r.hub.Name, r.worker, what))
		return bus.Consumer{Hub: r.hub.Name, Worker: r.worker, Slots: slots, Health: health}
	}
	queue := consumer("queue", taskSlots)
	r.env.Loop(func() { r.env.Bus.ConsumeQueue(ctx, queue, r.handle) })
	if r.worker == config.RequestWorker {
		// The api opens requests, so no event does. They follow the work that they cause.
		health := r.env.Part("hub " + r.hub.Name + ": the work of requests")
		r.env.Loop(func() { r.followWork(ctx, health) })
		return
	}
	log := consumer("events", eventSlots)
	r.env.Loop(func() { r.env.Bus.ConsumeEvents(ctx, log, events.TopicOwner, r.intake) })
}

// handle answers one message of the queue.
func (r *runner) handle(ctx context.Context, id string) bus.Reply {
	finish, ours := r.turns.take(id)
	if !ours {
		return bus.Superseded()
	}
	defer finish()

	run := &run{runner: r}
	var reply bus.Reply
	var claimed bool
	row, err := r.env.Tasks.Update(ctx, r.hub.Name, id, func(record *task.Record) (bool, error) {
		reply, claimed = run.claim(record)
		return claimed, nil
	})
	switch {
	case errors.Is(err, task.ErrNotFound) && r.env.Bus.Embedded():
		return bus.Ack()
	case errors.Is(err, task.ErrNotFound):
		return r.confirmMissing(ctx, id)
	case errors.Is(err, bus.ErrCorrupt):
		return bus.Unreadable(err)
	case errors.Is(err, bus.ErrNewerFormat):
		slog.Warn("leaving a task to a newer worker", "error", err)
		return bus.Delay(unknownRuleDelay)
	case err != nil:
		return bus.Failed(err)
	case !claimed && reply == bus.Ack() && !r.env.Bus.Embedded():
		// Only a write proves that this was no stale read from a trailing replica.
		if err := r.env.Tasks.Put(ctx, &row); err != nil {
			return bus.Delay(leasedDelay)
		}
		return reply
	case !claimed:
		return reply
	}
	run.row = row
	return run.execute(ctx)
}

// confirmMissing drops the message of a task that does not exist, once a write
// has shown that the read was not stale.
func (r *runner) confirmMissing(ctx context.Context, id string) bus.Reply {
	if err := r.env.Tasks.ConfirmMissing(ctx, r.hub.Name, id); err != nil {
		return bus.Delay(leasedDelay)
	}
	return bus.Ack()
}
