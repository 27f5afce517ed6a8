package maintenance

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/services/maintenance/requests"
)

// requestWorker serves the maintenance requests of one process.
type requestWorker struct{ store *requests.Store }

// imply gives each rule whose state can be written a second one, so that requests are
// tasks like any other. No trigger starts it, only the api.
func (q *requestWorker) imply(written rule.Set) (implied rule.Set) {
	for _, r := range written {
		if m := r.Watch.Maintenance; m == nil || m.ReadOnly || m.Condition != "" {
			continue
		}
		does := action.Action{Run: func(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
			return serving{Attempt: a, Store: q.store, rule: r, rules: written}.serve(ctx)
		}}
		for _, resource := range r.Watch.Resources {
			does.Uses = append(does.Uses, patching(resource))
		}
		implied = append(implied, &rule.Rule{
			Name: r.Name + ".request", Parent: r, Digest: r.Digest, WorkDigest: r.WorkDigest, Place: r.Place,
			Object: r.Object, Worker: requests.Queue, Action: does,
			Hubs: r.Hubs, Watch: r.Watch, DryRun: r.DryRun, StuckAfter: r.StuckAfter, Retry: r.Retry,
			Budget: rule.Budget{None: true}, // It spends its parent's.
		})
	}
	return implied
}

func (q *requestWorker) start(b *bus.Bus) manager.Plan {
	q.store = requests.NewStore(b)
	return func(state *manager.State, hubName string) []manager.Job {
		if len(requests.Rules(state.Rules.On(hubName))) == 0 {
			return nil
		}
		start := func(ctx context.Context, job *manager.Scope) {
			report := job.Part("the work of requests")
			job.Go(func() { followWork(ctx, b, hubName, report) })
		}
		return []manager.Job{{Hub: hubName, Name: "the work of requests", BusOnly: true, Start: start}}
	}
}

// followWork wakes an owner's open requests when another of its tasks has run.
// They also have a timer, so a wake that is lost only delays them.
func followWork(ctx context.Context, b *bus.Bus, hubName string, report func(error)) {
	task.NewStore(b).Follow(ctx, hubName, report, func() task.Follower {
		open := map[string]sets.Set[string]{}
		return task.Follower{Read: func(id string, row task.Row) {
			t := row.Value
			switch {
			case t == nil:
			case t.Request != nil && t.Due():
				open[t.Owner.UID] = open[t.Owner.UID].Union(sets.New(id))
			case t.Request != nil:
				open[t.Owner.UID].Delete(id)
				if len(open[t.Owner.UID]) == 0 {
					delete(open, t.Owner.UID)
				}
			case t.Lease == nil:
				for waiting := range open[t.Owner.UID] {
					_ = b.Enqueue(ctx, hubName, requests.Queue, waiting)
				}
			}
		}}
	})
}
