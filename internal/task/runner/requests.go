package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/maintenance"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task"
)

// StartRequests runs the maintenance requests of each hub that the process serves.
// The API opens them, so their runner reads no events.
func StartRequests(ctx context.Context, env *service.Env) error {
	var common *shared
	for _, name := range env.Hubs {
		rules := map[string]*config.Rule{}
		for _, rule := range env.Config.RequestRules(name) {
			rules[rule.Name] = rule
		}
		if len(rules) == 0 {
			continue
		}
		client, err := env.Clients.Get(name)
		if err != nil {
			return err
		}
		if common == nil {
			own := prometheus.NewRegistry()
			common = &shared{env: env, holder: rand.Text(), waker: newWaker(ctx, env), metrics: newMetrics(own)}
			if env.Metrics.MustRegister(moreSeries{own}); env.Bus.Embedded() {
				common.holder = "embedded"
			}
		}
		r := &runner{shared: common, hub: client, worker: config.RequestWorker, rules: rules}
		part := func(what string) func(error) { return env.Part(fmt.Sprintf("hub %s: %s", name, what)) }
		queue := bus.Consumer{Hub: name, Worker: r.worker, Slots: taskSlots, Health: part("queue of requests")}
		waiting, work := part("waiting requests"), part("the work of requests")
		env.Loop(func() { env.Bus.ConsumeQueue(ctx, queue, r.handle) })
		env.Loop(func() { r.waker.followTasks(ctx, name, map[string]bool{r.worker: true}, waiting) })
		env.Loop(func() { r.followWork(ctx, work) })
	}
	return nil
}

// moreSeries adds series to metrics that another collector describes.
type moreSeries struct{ prometheus.Collector }

func (moreSeries) Describe(chan<- *prometheus.Desc) {}

// followWork wakes an owner's open requests when another of its tasks has run.
// They also look by themselves, so a wake that is lost only delays them.
func (r *runner) followWork(ctx context.Context, health func(error)) {
	r.env.Tasks.Follow(ctx, r.hub.Name, health, func() (func(string, bus.Row[task.Record]), func()) {
		open := map[string]sets.Set[string]{}
		return func(id string, row bus.Row[task.Record]) {
			switch t := row.Value; {
			case t == nil:
			case t.Request != nil && t.Due():
				open[t.Owner.UID] = open[t.Owner.UID].Union(sets.New(id))
			case t.Request != nil:
				if len(open[t.Owner.UID].Delete(id)) == 0 {
					delete(open, t.Owner.UID)
				}
			case t.Lease == nil:
				for request := range open[t.Owner.UID] {
					_ = r.env.Bus.Enqueue(ctx, r.hub.Name, r.worker, request)
				}
			}
		}, func() {}
	})
}

// requestBehind returns the request that made a change of state, or nil. The mark
// only says where to look: anyone who can annotate the owner could have left it.
func (r *runner) requestBehind(ctx context.Context, changed events.Data) (*task.Task, error) {
	id, found := maintenance.ReadMark(changed.Object.Annotations).Request()
	if !found {
		return nil, nil
	}
	record, err := r.env.Tasks.Get(ctx, r.hub.Name, id)
	switch {
	case errors.Is(err, task.ErrNotFound), errors.Is(err, bus.ErrCorrupt):
		return nil, nil
	case err != nil:
		return nil, err
	case record.Request == nil || record.Owner.UID != changed.Object.UID ||
		record.Request.Source != changed.Maintenance.Source || record.Request.State != changed.Maintenance.State:
		return nil, nil
	}
	return &record.Task, nil
}
