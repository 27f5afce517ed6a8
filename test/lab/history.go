package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/task"
)

// PastTask returns the ocm preset's task for a cluster, as it stood at a time.
func PastTask(hub, cluster string, state apiv1.State, at time.Time) apiv1.Task {
	rule := events.Rule{Name: "ocm", Worker: "gc"}
	owner := events.Ref{Resource: ManagedCluster.String(), Kind: ManagedCluster.Kind, Name: cluster, UID: "uid-" + cluster}
	return apiv1.Task{
		ID: task.ID(hub, rule, owner.UID), Hub: hub, Rule: rule.Name, Worker: rule.Worker, Owner: events.Object{Ref: owner}, CreatedAt: at,
		TaskStatus: apiv1.TaskStatus{State: state, Reason: "NoResource", Message: "nothing is left to clean up", Attempts: 1, Blockers: []events.Blocker{}, UpdatedAt: at},
	}
}

// StoreTasks writes task records, queuing none. Sexton must have made its streams.
func (n *NATS) StoreTasks(count int, describe func(i int) apiv1.Task) {
	n.t.Helper()
	n.publishMany(count, func(i int) (string, []byte, error) {
		record := describe(i) // What users see of a task is stored under the same names.
		encoded, err := json.Marshal(record)
		return fmt.Sprint("$KV.", bus.Tasks, ".", task.Key(record.Hub, record.ID)), fmt.Appendf(nil, `{"format":1,"record":%s}`, encoded), err
	})
}

// PublishMany is Publish for a great many events, in order.
func (n *NATS) PublishMany(count int, describe func(i int) events.Event) {
	n.t.Helper()
	n.publishMany(count, func(i int) (string, []byte, error) {
		event := describe(i)
		encoded, err := event.MarshalJSON()
		return event.Subject(), encoded, err
	})
}

// publishMany waits for an acknowledgement only now and then, which paces it.
func (n *NATS) publishMany(count int, describe func(i int) (subject string, data []byte, _ error)) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 10*Patience)
	defer cancel()
	for i := range count {
		subject, data, err := describe(i)
		Check(n.t, err)
		if i%1000 == 999 || i == count-1 {
			_, err = n.JS.Publish(ctx, subject, data)
		} else {
			err = n.JS.Conn().Publish(subject, data)
		}
		Check(n.t, err)
	}
}

// TaskEvent returns an event about a task, as a worker would publish it.
func TaskEvent(t apiv1.Task, kind events.Type, fact ...string) events.Event {
	record := task.Record{ID: t.ID, Hub: t.Hub, Rule: t.Rule, CreatedAt: t.CreatedAt, TaskStatus: t.TaskStatus}
	record.Owner = t.Owner
	return record.Event(kind, fact...)
}
