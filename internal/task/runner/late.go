package runner

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/view"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
)

// endingsLast is how long an ending waits for its owner to go.
const endingsLast = 10 * time.Second

// endings remembers what the tasks of a burst have listed. When such a task's owner has gone, the
// watches can tell that nothing has arrived late, which spares the task another attempt.
// The zero value is ready to use.
type endings struct {
	byTask sync.Map // ID to *ending
}

type ending struct {
	looks      []*view.Look
	ruleDigest string
	owner      events.Object
	// handled is the task's Handled after the attempt.
	handled int
}

// noteEnding is called before a result is stored. Outside a burst, nothing would show how far the watches have got.
func (r *run) noteEnding(result task.Result) {
	if result.Failure != nil || result.Outcome.State != apiv1.Done || !r.rule.Action.LateArrivals ||
		r.claimed.DryRun || r.current.Live == nil || r.unfinished.Load() < burst {
		return
	}
	// A follower's check for late arrivals must find this task due already.
	if len(r.state.Rules.On(r.hub.Name).Following(r.rule.Name)) > 0 {
		return
	}
	looks, allEmpty := r.current.EmptyLooks()
	if !allEmpty || len(looks) == 0 {
		return
	}
	e := &ending{looks: looks, ruleDigest: r.rule.Digest, owner: r.current.Owner, handled: r.claimed.Reopened}
	r.endings.byTask.Store(r.claimed.ID, e)
	id := r.claimed.ID // The timer must not keep the whole attempt.
	tasks := &r.endings.byTask
	time.AfterFunc(endingsLast, func() { tasks.CompareAndDelete(id, e) })
}

// take returns a task's ending, or nil. It is handed out once.
func (e *endings) take(id string) *ending {
	found, _ := e.byTask.LoadAndDelete(id)
	taken, _ := found.(*ending)
	return taken
}

// nothingArrived reports whether the task would find nothing if it ran again for its gone owner. goneBy is a
// time at which that had gone.
func (e *ending) nothingArrived(ctx context.Context, current *rule.Rule, owner events.Object, goneBy time.Time) bool {
	sameVars := reflect.DeepEqual(e.owner.Labels, owner.Labels) && reflect.DeepEqual(e.owner.Annotations, owner.Annotations) &&
		reflect.DeepEqual(current.Vars("", e.owner).Values, current.Vars("", owner).Values)
	if current.Digest != e.ruleDigest || !sameVars {
		return false
	}
	ctx, cancel := context.WithDeadline(ctx, goneBy.Add(2*view.MaxLag))
	defer cancel()
	for _, look := range e.looks {
		if !look.EmptyAfter(ctx, goneBy) {
			return false
		}
	}
	return true
}
