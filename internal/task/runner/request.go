package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/maintenance"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// The reasons of a request that ends without its state.
const (
	replaced  = "Replaced"
	overtaken = "Overtaken"
)

// served is what a request saves once the owner has its state. From then on it
// writes nothing, whoever retries it.
type served struct {
	Written bool `json:"written"`
	// Work holds the rules that the state triggers.
	Work []events.Rule `json:"work,omitempty"`
}

// serveRequest writes a request's state once, and then follows the work.
func (r *run) serveRequest(ctx context.Context) (action.Outcome, error) {
	a, request := r.attempt, r.task.Request
	saved, err := action.Load[served](a)
	if err != nil {
		return action.Outcome{}, err
	}
	if !saved.Written {
		if outcome, err := r.writeRequest(ctx); err != nil || outcome.Verdict != "" {
			return outcome, err
		}
		if saved.Work, err = r.triggered(); err != nil {
			return action.Outcome{}, err
		}
		saved.Written = true
		if err := action.Save(ctx, a, saved); err != nil {
			return action.Outcome{}, err
		}
	}
	if a.Live != nil && owner.State(r.rule, a.Live) != request.State {
		return action.Skip(overtaken, fmt.Sprintf("the state was set to %s, and has since been changed to %s",
			maintenance.Describe(request.State), maintenance.Describe(owner.State(r.rule, a.Live)))), nil
	}
	return r.followRequest(ctx, saved.Work)
}

// writeRequest returns no verdict once the state has been written.
func (r *run) writeRequest(ctx context.Context) (action.Outcome, error) {
	a, t := r.attempt, &r.task
	if a.Live == nil {
		return action.Skip("OwnerGone", "the object went before the state was set"), nil
	}
	ours, mark := maintenance.ByRequest(t.ID, t.Request.State), maintenance.ReadMark(a.Live.Annotations)
	if mark == ours {
		return action.Outcome{}, nil
	}
	newest, err := r.env.Tasks.NewestRequest(ctx, &t.Task)
	if err != nil {
		return action.Outcome{}, err
	}
	matches, err := owner.Matches(r.rule.Serves, a.Live)
	if err != nil {
		return action.Outcome{}, err
	}
	state := owner.State(r.rule, a.Live)
	expected := state == t.Request.Previous || state == t.Request.State
	if !expected {
		// An older request may have been writing as this one arrived.
		if expected, err = r.setByOlderRequest(ctx, state); err != nil {
			return action.Outcome{}, err
		}
	}
	switch {
	case newest != t.ID:
		return action.Skip(replaced, "the newer request "+newest+" replaces this one"), nil
	case !matches || r.rule.Watch.Maintenance.Source() != t.Request.Source:
		return action.Skip(action.NotMatched, "the object no longer matches the rule"), nil
	case !expected:
		return action.Skip(overtaken, "nothing was written: someone else changed the state to "+maintenance.Describe(state)), nil
	case a.Live.Protected():
		return action.Hold(action.Protected, "the owner has the label "+hub.ProtectLabel), nil
	}
	// Pausing a rule also stops the states that would start it.
	own := a.Guard.Paused
	a.Guard.Paused = func() error { return cmp.Or(own(), r.env.Brakes.Check(t.Hub, r.rule.Serves.Name)) }
	write := maintenance.Write{Mark: ours, Place: r.rule.Watch.Maintenance, Reason: t.Request.Reason}
	if err := write.Apply(ctx, a.Guard, a.Live, false); err != nil || !t.DryRun {
		return action.Outcome{}, err
	}
	return action.Done("Planned", ""), nil
}

// setByOlderRequest reports whether the state is that of a request which had yet
// to finish when this one arrived.
func (r *run) setByOlderRequest(ctx context.Context, state string) (bool, error) {
	older, err := r.requestBehind(ctx, events.Data{Object: &r.task.Owner, Maintenance: &events.Maintenance{Source: r.task.Request.Source, State: state}})
	if older == nil {
		return false, err
	}
	arrival := r.task.CreatedAt
	return older.CreatedAt.Before(arrival) && (!older.State.Ended() || older.UpdatedAt.After(arrival.Add(-time.Second))), nil
}

// triggered returns the rules that act on the owner for the requested state.
func (r *run) triggered() (rules []events.Rule, _ error) {
	for _, rule := range action.TaskRules(r.env.Config, r.hub.Name) {
		_, watched := rule.Watched(r.task.Owner.Resource)
		if !watched || rule.DryRun || !rule.Trigger.OnState(r.task.Request.State) || rule.Watch.Maintenance.Source() != r.task.Request.Source {
			continue
		}
		if matches, err := owner.Matches(rule, r.attempt.Live); err != nil {
			return nil, err
		} else if matches {
			rules = append(rules, rule.Ref())
		}
	}
	return rules, nil
}

// followRequest ends a request when all of its work has ended, and until then
// says how that stands.
func (r *run) followRequest(ctx context.Context, work []events.Rule) (action.Outcome, error) {
	var blockers []events.Blocker
	news, reason := []string{"the state is " + maintenance.Describe(r.task.Request.State)}, "Working"
	skipped := false
	for _, rule := range work {
		other, err := r.workOf(ctx, rule)
		if err != nil {
			return action.Outcome{}, err
		}
		line := strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", rule.Name, other.State, other.Message), ": ")
		switch {
		case other.Due() && other.State.Ended():
			line = rule.Name + " is pending"
		case other.State == task.Dead:
			reason = "WorkDead"
		case other.State == task.Held && reason == "Working":
			reason = "WorkHeld"
		}
		if news, skipped = append(news, line), skipped || other.State == task.Skipped; other.Due() || !other.State.Ended() {
			blockers = append(blockers, events.Blocker{Ref: events.Ref{Kind: "Task", Name: other.ID}, Detail: "rule " + rule.Name})
		}
	}
	message := strings.Join(news, "; ")
	switch {
	case len(blockers) > 0:
		waiting := action.Wait(reason, message, blockers...).Within(time.Minute)
		waiting.Patient = true // The work says for itself when it is stuck.
		return waiting, nil
	case skipped:
		return action.Skip("WorkSkipped", message), nil
	}
	return action.Done("Completed", message), nil
}

// workOf returns a rule's task for the owner. It opens the task itself if the
// watcher has not, so it never takes an earlier maintenance's end for this one's.
func (r *run) workOf(ctx context.Context, rule events.Rule) (*task.Record, error) {
	t, id := &r.task.Task, task.ID(r.hub.Name, rule, r.task.Owner.UID)
	other, err := r.env.Tasks.Get(ctx, t.Hub, id)
	missing := errors.Is(err, task.ErrNotFound)
	if !missing && (err != nil || other.StartedBy(t) || r.attempt.Live == nil || r.takenOver(other)) {
		return other, err
	}
	if err := r.env.Tasks.Open(ctx, task.Cause{Hub: t.Hub, Rule: rule, Owner: t.Owner, Starts: true, Request: t}); err != nil {
		return nil, err
	}
	// A read could still show the task as it was. Its next attempt wakes this one.
	return &task.Record{Task: task.Task{ID: id, Status: task.Status{State: task.Pending}}}, nil
}

// takenOver reports whether the work is not this request's doing: the owner had
// the state before it, or a later request has marked the owner.
func (r *run) takenOver(other *task.Record) bool {
	request := r.task.Request
	if maintenance.ReadMark(r.attempt.Live.Annotations) != maintenance.ByRequest(r.task.ID, request.State) {
		return true
	}
	return request.Previous == request.State && other.Reason != action.NotTriggered
}
