package runner

import (
	"context"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// Past maxInterests, a task is woken by any object of the further types.
	maxInterests = 32
	// sweepRate paces the waking of all tasks, so that it does not crowd out new ones.
	sweepRate = 50
	// unwatchedRecheck is the timer of a wait while its watch is broken.
	unwatchedRecheck = 15 * time.Second
	never            = time.Duration(math.MaxInt64)
)

// waker wakes waiting tasks when the objects that they have read change.
//
// A task is woken at once when its last blocker is deleted. Any other change wakes
// it after a pause in proportion to what its attempts cost, so a wave of thousands
// is listed a few times and not once for each object.
//
// Every replica knows every waiting task, through the store. The one that ran it
// last also knows its blockers, and what changed while it ran.
type waker struct {
	ctx context.Context //nolint:containedctx // Feeds start on demand, and outlive the attempt that asks.
	env *service.Env
	// problems logs broken feeds. They only slow tasks, so readiness ignores them.
	problems      health.Board
	prompt, sweep workqueue.TypedDelayingInterface[address]

	mu       sync.Mutex
	feeds    map[feedKey]*feed
	sleepers map[string]*sleeper
}

// address is all that it takes to queue a task.
type address struct{ hub, worker, id string }

type sleeper struct {
	address
	interests []action.Interest
	revision  uint64
	pause     time.Duration
	// blockers holds the UIDs that have yet to be deleted.
	blockers sets.Set[string]
	// stirred is set when the task should be woken, and cleared when it is.
	stirred bool
	paused  bool

	// While an attempt runs, changes are only noted.
	running, missed bool
	deleted         sets.Set[string]
}

func newWaker(ctx context.Context, env *service.Env) *waker {
	w := &waker{
		ctx: ctx, env: env, feeds: map[feedKey]*feed{}, sleepers: map[string]*sleeper{},
		prompt: workqueue.NewTypedDelayingQueue[address](), sweep: workqueue.NewTypedDelayingQueue[address](),
	}
	env.Brakes.OnChange(w.brakesChanged)
	env.Loop(func() { w.drain(w.prompt, rate.NewLimiter(rate.Inf, 0)) })
	env.Loop(func() { w.drain(w.sweep, rate.NewLimiter(sweepRate, sweepRate)) })
	return w
}

func (w *waker) drain(queue workqueue.TypedDelayingInterface[address], pace *rate.Limiter) {
	context.AfterFunc(w.ctx, queue.ShutDown)
	for {
		to, stopped := queue.Get()
		if stopped || w.ctx.Err() != nil {
			return
		}
		if w.isStirred(to.id) && pace.Wait(w.ctx) == nil && w.env.Bus.Enqueue(w.ctx, to.hub, to.worker, to.id) != nil {
			queue.AddAfter(to, time.Second)
		}
		queue.Done(to)
	}
}

// isStirred is false for a task that has run since it was put in a queue.
func (w *waker) isStirred(id string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.sleepers[id]
	return s != nil && s.stirred && !s.running
}

// followTasks learns of the tasks that other replicas and earlier processes left
// unfinished. At the start and after a gap it wakes them all, which also replaces
// any queue message that was lost.
func (w *waker) followTasks(ctx context.Context, hub string, workers map[string]bool, health func(error)) {
	w.env.Tasks.Follow(ctx, hub, health, func() (func(string, bus.Row[task.Record]), func()) {
		catchingUp := true
		read := func(id string, row bus.Row[task.Record]) {
			w.mu.Lock()
			defer w.mu.Unlock()
			before := w.sleepers[id]
			if before != nil && (before.running || before.revision >= row.Revision) {
				if catchingUp {
					w.missedSome(before)
				}
				return
			}
			w.forget(id)
			if t := row.Value; t != nil && workers[t.Worker] && t.Due() {
				s := w.remember(t, row.Revision)
				// A change that the other replica's attempt may not have seen still counts.
				if s.stirred = before != nil && before.stirred; catchingUp {
					w.missedSome(s)
				}
			}
		}
		return read, func() { catchingUp = false }
	})
}

// begin starts noting changes for an attempt.
func (w *waker) begin(t *task.Task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forget(t.ID)
	w.sleepers[t.ID] = &sleeper{address: address{t.Hub, t.Worker, t.ID}, running: true, deleted: sets.New[string]()}
}

// watch adds an interest to a running attempt. It is called before the read, so
// no change falls between the two.
func (w *waker) watch(id string, interest action.Interest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.sleepers[id]
	if len(s.interests) >= maxInterests {
		interest = action.Interest{Hub: interest.Hub, Resource: interest.Resource}
	}
	if !slices.ContainsFunc(s.interests, func(known action.Interest) bool { return reflect.DeepEqual(known, interest) }) {
		s.interests = append(s.interests, interest)
		w.feedFor(interest).add(s, interest)
	}
}

func (w *waker) interests(id string) []action.Interest {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.sleepers[id].interests)
}

// end puts the task to sleep, and returns how soon it should run again at the latest.
func (w *waker) end(t *task.Record, revision uint64, blockers []events.Blocker) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	ran := w.sleepers[t.ID]
	w.forget(t.ID)
	if len(t.Interests) == 0 {
		return never
	}
	s := w.remember(t, revision)
	s.blockers = sets.New[string]()
	for _, blocker := range blockers {
		if !ran.deleted.Has(blocker.UID) {
			s.blockers.Insert(blocker.UID)
		}
	}
	switch {
	case ran.missed || len(blockers) > 0 && len(s.blockers) == 0:
		return 0
	case ran.stirred:
		return s.pause
	case slices.ContainsFunc(s.interests, func(interest action.Interest) bool { return w.feedFor(interest).broken }):
		return unwatchedRecheck
	}
	return never
}

func (w *waker) remember(t *task.Record, revision uint64) *sleeper {
	s := &sleeper{
		address: address{t.Hub, t.Worker, t.ID}, interests: t.Interests, revision: revision, paused: t.Reason == brake.Paused,
		pause: min(max(5*t.Took, 500*time.Millisecond), 15*time.Second),
	}
	w.sleepers[t.ID] = s
	for _, interest := range s.interests {
		w.feedFor(interest).add(s, interest)
	}
	return s
}

func (w *waker) forget(id string) {
	if s := w.sleepers[id]; s != nil {
		for _, interest := range s.interests {
			w.feedFor(interest).remove(s, interest)
		}
		delete(w.sleepers, id)
	}
}

// changed tells a task of a change that concerns it.
func (w *waker) changed(s *sleeper, uid string, deleted bool) {
	s.stirred = true
	switch {
	case s.running && deleted:
		s.deleted.Insert(uid)
	case s.running:
	case deleted && s.blockers.Has(uid) && len(s.blockers.Delete(uid)) == 0:
		w.prompt.Add(s.address)
	default:
		w.prompt.AddAfter(s.address, s.pause)
	}
}

// brakesChanged wakes the hub's paused tasks, and any that may be about to be.
func (w *waker) brakesChanged(hub string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sleepers {
		if s.hub == hub && (s.paused || s.running) {
			w.missedSome(s)
		}
	}
}

// missedSome tells a task that changes may have gone unseen.
func (w *waker) missedSome(s *sleeper) {
	if s.stirred, s.missed = true, true; !s.running {
		w.sweep.Add(s.address)
	}
}
