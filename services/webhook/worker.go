// Package webhook is the worker that calls outside systems: the webhook action,
// which a cleanup can wait for, and notifications.
package webhook

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/service"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Worker is the webhook worker.
var Worker = service.Service{
	Name:    "webhook",
	Actions: []config.Action{{Key: "webhook", Defaults: "budget: none", New: func() config.Spec { return &Spec{} }}},
	Start:   startNotifications,
}

// Spec is the webhook section of a rule.
type Spec struct {
	config.Endpoint `yaml:",inline"`
}

// Check implements config.Spec.
func (s *Spec) Check(_ *config.Rule, at yamlfile.Place) { s.Endpoint.Check(at, true) }

// Access implements config.Spec.
func (s *Spec) Access(*config.Rule) []hub.Access { return nil }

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

// Run implements action.Action.
func (s *Spec) Run(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	current, err := currentCall(ctx, a)
	if err != nil {
		return action.Outcome{}, err
	}
	to, err := locate(s.Endpoint)
	if err != nil {
		return action.Outcome{}, err
	}
	if !current.Confirmed && !time.Now().Before(current.AskAt) {
		if err := ask(ctx, a, to, &current); err != nil {
			return action.Outcome{}, err
		}
	}
	if current.Confirmed || a.Guard.DryRun {
		return action.Done("Confirmed", to.host()+" has confirmed"), nil
	}
	blocker := events.Blocker{Ref: to.ref(), Detail: "it answered 202"}
	return action.Wait("Accepted", to.host()+" is working on it", blocker).Within(time.Until(current.AskAt)), nil
}

// Withdraw implements action.Withdrawer. The next maintenance is a new call.
func (s *Spec) Withdraw(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	return action.Skip(action.NotTriggered, "the owner's present state does not call for this work"), action.Save(ctx, a, call{})
}

// currentCall saves a new call before it is made, so that every try has one ID.
// A deletion's ID follows from the task, and is the same even after a loss of the bus.
func currentCall(ctx context.Context, a *action.Attempt) (call, error) {
	next, fact := call{Type: events.ObjectDeleting, Time: time.Now().UTC()}, ""
	if a.Live == nil {
		next.Type = events.ObjectDeleted
	} else if !a.Deleting() || !a.Rule.Trigger.Delete {
		next.Type, next.State, fact = events.MaintenanceChanged, owner.State(a.Rule, a.Live), next.Time.String()
	}
	saved, err := action.Load[call](a)
	if err != nil || saved.ID != "" && saved.State == next.State {
		return saved, err
	}
	next.ID = events.New("webhook", events.Data{Hub: a.Hub.Name}, a.Rule.Name, a.Owner.UID, fact).ID
	return next, action.Save(ctx, a, next)
}

func (c call) event(a *action.Attempt) events.Event {
	data := events.Data{Hub: a.Hub.Name, Object: &a.Owner, Fence: a.Fence, Inferred: a.Inferred, Task: &events.Task{ID: a.TaskID, Rule: a.Rule.Name}}
	if a.Origin.Stamp(&data); c.State != "" {
		data.Maintenance = &events.Maintenance{Source: a.Rule.Watch.Maintenance.Source(), State: c.State}
	}
	return events.Event{ID: c.ID, Type: c.Type, Time: c.Time, Data: data}
}

// ask calls once. The call counts as destructive, since the receiver may delete.
func ask(ctx context.Context, a *action.Attempt, to endpoint, current *call) error {
	body, err := current.event(a).MarshalJSON()
	if err != nil {
		return action.Permanent(err)
	}
	_, err = a.Guard.Apply(ctx, guard.Change{
		Receipt: events.Receipt{Action: "call", Target: to.ref(), Where: to.host(), Detail: current.Type.Short()}, Destructive: true,
		Do: func(ctx context.Context) error {
			reply, err := to.post(ctx, current.ID, events.ContentType, body)
			if refused, ok := errors.AsType[refusal](err); ok && refused.permanent() {
				return action.Permanent(err)
			} else if err != nil {
				return err
			}
			again := !current.AskAt.IsZero()
			current.Confirmed, current.AskAt = reply.status != http.StatusAccepted, time.Now().Add(reply.retryAfter).UTC()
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
