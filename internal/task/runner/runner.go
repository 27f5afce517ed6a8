// Package runner runs tasks. It turns events into tasks, gives each attempt a fresh
// view of its owner, records the outcome, and sees that the task comes back. One
// attempt is the function in attempt.go.
package runner

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/task"
)

// How many messages one worker handles at once for one hub.
const (
	eventSlots = 8
	taskSlots  = 32
)

// FindOrigin returns the task of the request that made a change of state, or nil.
type FindOrigin func(ctx context.Context, tasks *task.Store, changed events.Data) (*task.Record, error)

// Options are what the runners of a process need.
type Options struct {
	Manager   *manager.Manager
	Bus       *bus.Bus
	Brakes    *brake.Brakes
	Health    *health.Board
	Snapshots *snapshot.Store
	Metrics   prometheus.Registerer
	// Runs reports whether this process runs a rule's worker.
	Runs   func(*rule.Rule) bool
	Origin FindOrigin
}

// shared is what the runners of a process have in common.
type shared struct {
	Options
	tasks     *task.Store
	inventory *inventory.Inventory
	waker     *waker
	metrics   *metrics
	// ownerTurns is for all workers, since each may have a finalizer on one owner.
	ownerTurns ownerTurns
}

// runner is one worker's work on one hub. It outlasts changes of the rules: each
// attempt takes the rule that is in force when it begins.
type runner struct {
	*shared
	hub     *hub.Hub
	worker  string
	turns   turns
	stalls  stalls
	endings endings
	// formerNames are the cluster's other names that the bus knew of, once readNames has run.
	readNames   sync.Once
	formerNames []string
	// unfinished counts the running attempts of tasks that have not ended.
	unfinished atomic.Int32
}

// Start returns the plan of the jobs that run this process's tasks.
func Start(ctx context.Context, options Options) manager.Plan {
	s := &shared{
		Options: options, tasks: task.NewStore(options.Bus), inventory: inventory.New(options.Bus),
		waker: newWaker(ctx, options.Manager, options.Bus), metrics: newMetrics(options.Metrics),
	}
	options.Brakes.OnChange(ctx, s.waker.brakesChanged)
	return s.jobs
}

func (s *shared) jobs(state *manager.State, hubName string) (jobs []manager.Job) {
	ours := state.Rules.On(hubName).Where(func(r *rule.Rule) bool { return r.Action.Run != nil && s.Runs(r) })
	if len(ours) == 0 {
		return nil
	}
	for _, r := range ours {
		start := func(ctx context.Context, job *manager.Scope) {
			// No event opens the task of an implied rule.
			(&runner{shared: s, hub: job.Hub, worker: r.Worker}).start(ctx, job, r.Parent == nil)
		}
		jobs = append(jobs, manager.Job{Hub: hubName, Name: r.Worker + " worker", Start: start})
	}
	// Starting this again wakes the hub's tasks, so they see a changed rule at once.
	start := func(ctx context.Context, job *manager.Scope) {
		report := job.Part("waiting tasks")
		runnable := func(t *task.Record) bool { return canRun(ours.Get(t.Rule), t) }
		job.Go(func() { s.waker.followTasks(ctx, s.tasks, hubName, runnable, report) })
	}
	return append(jobs, manager.Job{Hub: hubName, Name: "waiting tasks", Digest: ours.Digest(), Start: start})
}

// canRun reports whether a task can be run under a rule, which may be nil. A real task
// waits for a rule that is no dry run.
func canRun(r *rule.Rule, t *task.Record) bool {
	return r.Covers(t.Hub, t.Worker, t.Owner.Resource) && (t.DryRun || !r.DryRun)
}

func (r *runner) start(ctx context.Context, job *manager.Scope, readsEvents bool) {
	consumer := func(what string, slots int) bus.Consumer {
		report := job.Part(r.worker + " worker's " + what)
		return bus.Consumer{Hub: r.hub.Name, Worker: r.worker, Slots: slots, Health: report}
	}
	queue := consumer("queue", taskSlots)
	job.Go(func() { r.Bus.ConsumeQueue(ctx, queue, r.turns.inTurn(r.attemptFairly)) })
	if readsEvents {
		log := consumer("events", eventSlots)
		job.Go(func() { r.Bus.ConsumeEvents(ctx, log, events.TopicOwner, r.openTasks) })
	}
}

// attemptFairly makes an attempt that keeps no other waiting if something that it calls hangs.
func (r *runner) attemptFairly(ctx context.Context, id string, freeSlot func()) bus.Reply {
	stall, leave := r.stalls.enter(id, freeSlot)
	defer leave()
	return r.attempt(hub.WithFlow(remote.OnStall(ctx, stall)), id)
}
