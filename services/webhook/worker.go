// Package webhook is the worker that calls outside systems: the webhook action,
// which a cleanup can wait for, and notifications.
package webhook

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Worker declares the webhook worker.
func Worker() process.Worker {
	results := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_notifications_total",
		Help: "Tries to send a notification: sent, failed and to be repeated, or dropped.",
	}, []string{"notification", "result"})
	return process.Worker{
		Name: "webhook",
		Actions: []rule.AnyKind{rule.Kind[Spec]{
			Key: "webhook", Doc: "Calls an outside system, and waits until that confirms.",
			Defaults: "budget: none", NeedsCredentials: true, Build: (*Spec).build,
		}},
		Sections: map[string]config.Section{section: {
			Schema: yamlfile.SchemaOf[[]Notification]("Each notification sends news of tasks to one URL."), Check: checkNotifications,
		}},
		Duties:  notificationDuties,
		Metrics: []prometheus.Collector{results},
		Start:   func(b *bus.Bus) manager.Plan { return notificationJobs(b, results) },
	}
}

// Spec is the webhook section of a rule.
type Spec struct {
	Endpoint `yaml:",inline"`

	rule *rule.Rule
}

func (s *Spec) build(r *rule.Rule, at yamlfile.Place) action.Action {
	s.rule = r
	s.Check(at, true)
	return action.Action{Run: s.run, Withdraw: s.withdraw}
}

// call is one occasion to call, and how far it has come.
type call struct {
	// State is the maintenance state that it is for, or empty for the deletion.
	State string      `json:"state,omitempty"`
	ID    string      `json:"id"`
	Type  events.Type `json:"type"`
	Time  time.Time   `json:"time"`
	// AskAt is set once the receiver has answered 202.
	AskAt     time.Time `json:"askAt,omitzero"`
	Confirmed bool      `json:"confirmed,omitempty"`
}

func (s *Spec) run(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	current, err := s.currentCall(ctx, a)
	if err != nil {
		return action.Outcome{}, err
	}
	to, err := locate(s.Endpoint)
	if err != nil {
		return action.Outcome{}, err
	}
	if !current.Confirmed && !time.Now().Before(current.AskAt) {
		if err := s.ask(ctx, a, to, &current); err != nil {
			return action.Outcome{}, err
		}
	}
	if current.Confirmed || a.Guard.DryRun {
		return action.Done("Confirmed", to.host()+" has confirmed"), nil
	}
	blocker := events.Blocker{Ref: to.ref(), Detail: "it answered 202"}
	return action.Wait("Accepted", to.host()+" is working on it", blocker).Within(time.Until(current.AskAt)), nil
}

// withdraw forgets the call, so that the next maintenance is a new one.
func (s *Spec) withdraw(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	outcome := action.Skip(policy.NotTriggered, "the owner's present state does not call for this work")
	return outcome, action.Save(ctx, a, call{})
}

// currentCall saves a new call before it is made, so that every try has one ID.
// A deletion's ID follows from the task, and is the same even after a loss of the bus.
func (s *Spec) currentCall(ctx context.Context, a *action.Attempt) (call, error) {
	next := call{Type: events.ObjectDeleting, Time: time.Now().UTC()}
	fact := ""
	if a.Live == nil {
		next.Type = events.ObjectDeleted
	} else if !a.Deleting() || !s.rule.Trigger.Delete {
		next.Type, next.State = events.MaintenanceChanged, s.rule.State(a.Live)
		fact = next.Time.String()
	}
	saved, err := action.Load[call](a)
	if err != nil || saved.ID != "" && saved.State == next.State {
		return saved, err
	}
	next.ID = events.New("webhook", events.Data{Hub: a.Hub.Name}, s.rule.Name, a.Owner.UID, fact).ID
	return next, action.Save(ctx, a, next)
}

func (s *Spec) event(a *action.Attempt, c call) events.Event {
	owner := a.Owner
	owner.Fields = s.rule.Watch.Fields.Among(owner.Fields)
	data := events.Data{
		Hub: a.Hub.Name, Object: &owner, Fence: a.Fence, Inferred: a.Inferred,
		Task: &events.Task{ID: a.Task.ID, Rule: s.rule.Name},
	}
	a.Task.Origin.Stamp(&data)
	if c.State != "" {
		data.Maintenance = &events.Maintenance{Source: s.rule.Watch.Maintenance.Source(), State: c.State}
	}
	return events.Event{ID: c.ID, Type: c.Type, Time: c.Time, Data: data}
}

// ask calls once. The call counts as destructive, since the receiver may delete.
func (s *Spec) ask(ctx context.Context, a *action.Attempt, to endpoint, current *call) error {
	body, err := s.event(a, *current).MarshalJSON()
	if err != nil {
		return action.Permanent(err)
	}
	_, err = a.Guard.Apply(ctx, guard.Change{
		Receipt:     events.Receipt{Action: "call", Target: to.ref(), Where: to.host(), Detail: current.Type.Short()},
		Destructive: true,
		Do: func(ctx context.Context) error {
			reply, err := to.post(ctx, current.ID, events.ContentType, body)
			if refused, ok := errors.AsType[refusal](err); ok && refused.permanent() {
				return action.Permanent(err)
			} else if err != nil {
				return err
			}
			again := !current.AskAt.IsZero()
			current.Confirmed = reply.status != http.StatusAccepted
			current.AskAt = time.Now().Add(reply.retryAfter).UTC()
			if again && !current.Confirmed {
				return guard.ErrUnchanged // Asking again leaves no receipt.
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	return action.Save(ctx, a, *current)
}
