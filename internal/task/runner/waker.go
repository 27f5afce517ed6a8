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
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/view"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	// Past maxInterests, a task is woken by any object of the further types.
	maxInterests = 32
	// Past maxPassed changes of others' objects during its attempt, a task is woken to be sure.
	maxPassed = 10_000
	// pacedRate paces the waking of all tasks, so that it does not crowd out new ones.
	pacedRate = 50
	// unwatchedRecheck is the timer of a wait while its watch is broken.
	unwatchedRecheck = 15 * time.Second
	// viewRoom bounds the lists that the watches keep current, in bytes.
	viewRoom = 128 << 20
	never    = time.Duration(math.MaxInt64)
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
	ctx     context.Context //nolint:containedctx // Watches start on demand, and outlive the attempt that asks.
	manager *manager.Manager
	bus     *bus.Bus
	// problems logs broken watches. They only slow tasks, so readiness ignores them.
	problems      health.Board
	prompt, paced workqueue.TypedDelayingInterface[address]
	room          view.Room

	mu      sync.Mutex
	watches map[watchKey]*typeWatch
	waiters map[string]*waiter
}

// address is all that it takes to queue a task.
type address struct{ hub, worker, id string }

type waiter struct {
	address
	interests []action.Interest
	// revision is the task's, which this process first saw at seenAt.
	revision uint64
	seenAt   time.Time
	pause    time.Duration
	// blockers holds the UIDs that have yet to be deleted.
	blockers sets.Set[string]
	// named holds those that the task's record names, which is all that another replica knows.
	named sets.Set[string]
	// wakePending is set when the task should be woken, and cleared when it is.
	wakePending bool
	paused      bool

	// While an attempt runs, changes are only noted.
	running, missed bool
	deleted         sets.Set[string]
	// passed holds the objects whose changes did not seem to concern it. One may have been a blocker until then.
	passed sets.Set[string]
}

func newWaker(ctx context.Context, m *manager.Manager, b *bus.Bus) *waker {
	w := &waker{
		ctx: ctx, manager: m, bus: b, watches: map[watchKey]*typeWatch{}, waiters: map[string]*waiter{},
		room:   view.Room{Limit: viewRoom},
		prompt: workqueue.NewTypedDelayingQueue[address](), paced: workqueue.NewTypedDelayingQueue[address](),
	}
	go w.drain(w.prompt, rate.NewLimiter(rate.Inf, 0))
	go w.drain(w.paced, rate.NewLimiter(pacedRate, pacedRate))
	return w
}

func (w *waker) drain(queue workqueue.TypedDelayingInterface[address], pace *rate.Limiter) {
	context.AfterFunc(w.ctx, queue.ShutDown)
	for {
		to, stopped := queue.Get()
		if stopped || w.ctx.Err() != nil {
			return
		}
		if w.needsWake(to.id) && pace.Wait(w.ctx) == nil && w.bus.Enqueue(w.ctx, to.hub, to.worker, to.id) != nil {
			queue.AddAfter(to, time.Second)
		}
		queue.Done(to)
	}
}

// needsWake is false for a task that has run since it was put in a queue.
func (w *waker) needsWake(id string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.waiters[id]
	return s != nil && s.wakePending && !s.running
}

// followTasks learns of the tasks that other replicas and earlier processes left
// unfinished, as far as this process can run them. At the start and after a gap it wakes
// them all, which also replaces any queue message that was lost.
func (w *waker) followTasks(
	ctx context.Context, tasks *task.Store, hubName string, runnable func(*task.Record) bool, report func(error),
) {
	defer w.forgetHub(hubName)
	tasks.Follow(ctx, hubName, report, func() task.Follower {
		catchingUp := true
		read := func(id string, row task.Row) {
			w.mu.Lock()
			defer w.mu.Unlock()
			before := w.waiters[id]
			if before != nil && (before.running || before.revision >= row.Revision) {
				if catchingUp {
					w.wakeAfterGap(before)
				}
				return
			}
			w.forget(id)
			t := row.Value
			if t == nil || !t.Due() || !runnable(t) {
				return
			}
			s := w.remember(t, row.Revision)
			// A change that the other replica's attempt may not have seen still counts.
			s.wakePending = before != nil && before.wakePending
			if catchingUp {
				w.wakeAfterGap(s)
			} else if !t.RestedAt.IsZero() {
				// A replica without its rule has put it aside, and may get it again.
				s.wakePending = true
				w.paced.AddAfter(s.address, time.Second)
			}
		}
		return task.Follower{Read: read, CaughtUp: func() { catchingUp = false }}
	})
}

// forgetHub forgets a hub's waiting tasks, and closes the watches that nothing needs.
func (w *waker) forgetHub(hubName string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, s := range w.waiters {
		if s.hub == hubName && !s.running {
			w.forget(id)
		}
	}
	for key, f := range w.watches {
		if len(f.listeners) == 0 {
			f.stop()
			delete(w.watches, key)
		}
	}
}

// newsAt returns a time after a task got the news that it is due for. A task without any is due
// for something that has happened on the hub, or for its timer, and that may have been just now.
func (w *waker) newsAt(row task.Row, now time.Time) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := row.Value
	s, hasNews := w.waiters[t.ID], t.State == apiv1.Pending || t.Reopened > t.Handled
	if hasNews && s != nil && s.revision == row.Revision && s.seenAt.Before(now) {
		return s.seenAt
	}
	return now
}

// begin starts noting changes for an attempt.
func (w *waker) begin(t *task.Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forget(t.ID)
	w.waiters[t.ID] = &waiter{
		address: address{t.Hub, t.Worker, t.ID}, running: true, deleted: sets.New[string](), passed: sets.New[string](),
	}
}

// watch adds an interest to a running attempt. It is called before the read, so
// no change falls between the two.
func (w *waker) watch(id string, interest action.Interest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.waiters[id]
	if len(s.interests) >= maxInterests {
		interest = action.Interest{Hub: interest.Hub, Resource: interest.Resource, Content: interest.Content}
	}
	same := func(known action.Interest) bool { return reflect.DeepEqual(known, interest) }
	if !slices.ContainsFunc(s.interests, same) {
		s.interests = append(s.interests, interest)
		w.watchFor(interest).add(s, interest)
	}
}

func (w *waker) interests(id string) []action.Interest {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.waiters[id].interests)
}

// end has the task wait for its interests, and returns how soon it should run again at the latest.
func (w *waker) end(t *task.Record, revision uint64, blockers []events.Blocker) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	ran := w.waiters[t.ID]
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
		ran.wakePending = ran.wakePending || ran.passed.Has(blocker.UID)
	}
	switch {
	case ran.missed || len(blockers) > 0 && len(s.blockers) == 0:
		return 0
	case ran.wakePending:
		return s.pause
	case slices.ContainsFunc(s.interests, func(interest action.Interest) bool { return w.watchFor(interest).broken }):
		return unwatchedRecheck
	}
	return never
}

// abandon is end for an attempt whose result was not stored, so the task waits for nothing.
func (w *waker) abandon(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forget(id)
}

func (w *waker) remember(t *task.Record, revision uint64) *waiter {
	s := &waiter{
		address: address{t.Hub, t.Worker, t.ID}, interests: t.Interests, revision: revision, seenAt: time.Now(),
		paused: t.Reason == policy.Paused,
		pause:  min(max(5*t.Took, 500*time.Millisecond), 15*time.Second),
	}
	w.waiters[t.ID], s.named = s, sets.New[string]()
	for _, blocker := range t.Blockers {
		s.named.Insert(blocker.UID)
	}
	for _, interest := range s.interests {
		w.watchFor(interest).add(s, interest)
	}
	return s
}

func (w *waker) forget(id string) {
	if s := w.waiters[id]; s != nil {
		for _, interest := range s.interests {
			w.watchFor(interest).remove(s, interest)
		}
		delete(w.waiters, id)
	}
}

// changed tells a task of a change that concerns it.
func (w *waker) changed(s *waiter, uid string, deleted bool) {
	s.wakePending = true
	switch {
	case s.running && deleted:
		s.deleted.Insert(uid)
	case s.running:
	case deleted && s.blockers.Has(uid) && len(s.blockers) == 1:
		s.blockers.Delete(uid)
		w.prompt.Add(s.address)
	default:
		if deleted {
			s.blockers.Delete(uid)
		}
		w.prompt.AddAfter(s.address, s.pause)
	}
}

// brakesChanged wakes the paused tasks that have to do with a hub, and any that may be about to be.
func (w *waker) brakesChanged(hub string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.waiters {
		there := func(interest action.Interest) bool { return interest.Hub == hub }
		if (s.paused || s.running) && (s.hub == hub || slices.ContainsFunc(s.interests, there)) {
			w.wakeAfterGap(s)
		}
	}
}

// wakeAfterGap tells a task that changes may have gone unseen.
func (w *waker) wakeAfterGap(s *waiter) {
	s.wakePending, s.missed = true, true
	if !s.running {
		w.paced.Add(s.address)
	}
}
