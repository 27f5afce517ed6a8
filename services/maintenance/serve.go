package maintenance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/services/maintenance/requests"
)

// serving is one attempt at one request.
type serving struct {
	*action.Attempt
	*requests.Store
	// rule is the written rule that says where the state is kept, and rules are all.
	rule  *rule.Rule
	rules rule.Set
}

// served is what a request saves once the owner has its state. From then on it
// writes nothing, whoever retries it.
type served struct {
	Written bool `json:"written"`
	// Work holds the rules that the state triggers.
	Work []events.Rule `json:"work,omitempty"`
}

// serve writes a request's state once, and then follows the work that it starts.
func (s serving) serve(ctx context.Context) (action.Outcome, error) {
	asked := s.Task.Request
	if asked == nil {
		return action.Outcome{}, action.Permanent(errors.New("the task does not say what was requested"))
	}
	saved, err := action.Load[served](s.Attempt)
	if err != nil {
		return action.Outcome{}, err
	}
	if !saved.Written {
		if outcome, err := s.write(ctx); err != nil || outcome.State != "" {
			return outcome, err
		}
		work, err := s.triggered()
		if err != nil {
			return action.Outcome{}, err
		}
		saved = served{Written: true, Work: work}
		if err := action.Save(ctx, s.Attempt, saved); err != nil {
			return action.Outcome{}, err
		}
	}
	if s.Live != nil && s.rule.State(s.Live) != asked.State {
		return action.Skip(policy.Overtaken, fmt.Sprintf("the state was set to %s, and has since been changed to %s",
			requests.Describe(asked.State), requests.Describe(s.rule.State(s.Live)))), nil
	}
	return s.follow(ctx, saved.Work)
}

func (s serving) mark() requests.Mark { return requests.ByRequest(s.Task.ID, s.Task.Request.State) }

// write returns an outcome without a state once the owner has the requested one.
func (s serving) write(ctx context.Context) (action.Outcome, error) {
	if s.Live == nil {
		return action.Skip("OwnerGone", "the object went before the state was set"), nil
	}
	if requests.ReadMark(s.Live.Annotations) == s.mark() {
		return action.Outcome{}, nil
	}
	facts, err := s.facts(ctx)
	if err != nil {
		return action.Outcome{}, err
	}
	if decision := policy.Request(facts); !decision.Allows() {
		outcome, err := action.Decided(decision)
		return outcome.Within(time.Minute), err // No watch tells of a Namespace's labels.
	}
	write := requests.Write{Mark: s.mark(), Place: s.rule.Watch.Maintenance, Reason: s.Task.Request.Reason}
	if err := write.Apply(ctx, s.Guard, s.Live); err != nil || !s.Guard.DryRun {
		return action.Outcome{}, err
	}
	return action.Done("Planned", ""), nil
}

func (s serving) facts(ctx context.Context) (policy.RequestFacts, error) {
	asked := s.Task.Request
	facts := policy.RequestFacts{Owner: &s.Live.ObjectMeta}
	newest, err := s.Newest(ctx, s.Task)
	if err == nil {
		facts.Namespace, err = s.NamespaceOf(ctx, s.Live)
	}
	if err != nil {
		return facts, err
	}
	if newest != s.Task.ID {
		facts.ReplacedBy = newest
	}
	matches, err := s.rule.Matches(s.Live)
	if err != nil {
		return facts, err
	}
	facts.Matches = matches && s.rule.Watch.Maintenance.Source() == asked.Source

	state := s.rule.State(s.Live)
	if state == asked.Previous || state == asked.State {
		return facts, nil
	}
	// An older request may have been writing as this one arrived.
	change := &events.Maintenance{Source: asked.Source, State: state}
	older, err := requests.Behind(ctx, s.Tasks, events.Data{Hub: s.Hub.Name, Object: &s.Owner, Maintenance: change})
	arrival := s.Task.CreatedAt
	overlapped := older != nil && older.CreatedAt.Before(arrival) &&
		(!older.State.Ended() || older.UpdatedAt.After(arrival.Add(-time.Second)))
	if !overlapped {
		facts.ChangedTo = requests.Describe(state)
	}
	return facts, err
}

// triggered returns the rules that act on the owner for the requested state.
func (s serving) triggered() (rules []events.Rule, _ error) {
	states := map[string]string{s.Task.Request.Source: s.Task.Request.State}
	for _, r := range s.rules.On(s.Hub.Name).WithTasks().Watching(s.Owner.Resource) {
		if r.DryRun || !r.TriggeredBy(false, states) {
			continue
		}
		matches, err := r.Matches(s.Live)
		if err != nil {
			return nil, err
		}
		if matches {
			rules = append(rules, r.Ref())
		}
	}
	return rules, nil
}

// follow ends a request when all of its work has ended, and until then says how that stands.
func (s serving) follow(ctx context.Context, work []events.Rule) (action.Outcome, error) {
	var blockers []events.Blocker
	news := []string{"the state is " + requests.Describe(s.Task.Request.State)}
	reason, skipped := "Working", false
	for _, r := range work {
		other, err := s.workOf(ctx, r)
		if err != nil {
			return action.Outcome{}, err
		}
		line := strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", r.Name, other.State, other.Message), ": ")
		switch {
		case other.Due() && other.State.Ended():
			line = r.Name + " is pending"
		case other.State == apiv1.Dead:
			reason = "WorkDead"
		case other.State == apiv1.Held && reason == "Working":
			reason = "WorkHeld"
		}
		news = append(news, line)
		skipped = skipped || other.State == apiv1.Skipped
		if other.Due() || !other.State.Ended() {
			ref := events.Ref{Kind: "Task", Name: other.ID}
			blockers = append(blockers, events.Blocker{Ref: ref, Detail: "rule " + r.Name})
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
func (s serving) workOf(ctx context.Context, r events.Rule) (*task.Record, error) {
	subject := task.Subject{Hub: s.Hub.Name, Rule: r, Owner: s.Owner}
	row, err := s.Tasks.Read(ctx, subject.Hub, subject.TaskID())
	if other := row.Value; err != nil || other != nil && !s.mustStart(other) {
		return other, err
	}
	cause := task.Cause{Subject: subject, Starts: true, Origin: s.Task.Origin, OriginEnded: s.Task.State.Ended()}
	if err := s.Tasks.Open(ctx, cause); err != nil {
		return nil, err
	}
	// A read could still show the task as it was. Its next attempt wakes this one.
	return &task.Record{ID: subject.TaskID(), TaskStatus: apiv1.TaskStatus{State: apiv1.Pending}}, nil
}

// mustStart reports whether a task has yet to hear of this request. It need not if the
// owner had the state before, or a later request has marked the owner.
func (s serving) mustStart(other *task.Record) bool {
	if other.Origin != nil && other.Origin.ID == s.Task.ID || s.Live == nil {
		return false
	}
	hadState := s.Task.Request.Previous == s.Task.Request.State && other.Reason != policy.NotTriggered
	return !hadState && requests.ReadMark(s.Live.Annotations) == s.mark()
}
