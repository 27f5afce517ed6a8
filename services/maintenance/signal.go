package maintenance

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/services/maintenance/requests"
)

const (
	// holdersKey lists, on the target, the signals that have had their turn. So each
	// writes once, and the state is undone only when the last has cleared. They go
	// by name, which lets a signal that is created again take over its own entry.
	holdersKey = "sexton.dev/maintenance-signals"
	writer     = "signal"
)

// savedTarget is the target that a signal may have written to.
type savedTarget struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

func (s *Spec) holder(a *action.Attempt) string {
	return path.Join(s.rule.Name, a.Owner.Namespace, a.Owner.Name)
}

func holders(target *hub.Object) []string { return strings.Fields(target.Annotations[holdersKey]) }

func (s *Spec) run(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	if a.Live == nil || !s.rule.InMaintenance(a.Live) || s.Undo && a.Deleting() {
		return s.withdraw(ctx, a)
	}
	name, err := s.targetName(a)
	if err != nil {
		return action.Outcome{}, err
	}
	before, err := action.Load[savedTarget](a)
	if err == nil && before.Name != "" && before.Name != name {
		_, err = s.clearState(ctx, a)
	}
	if err != nil {
		return action.Outcome{}, err
	}
	target, err := s.find(ctx, a, savedTarget{Name: name})
	switch {
	case err != nil:
		return action.Outcome{}, err
	case len(a.Kept()) > 0:
		return patiently("TargetProtected", a.Kept()[0].String()+" is left alone: "+a.Kept()[0].Detail), nil
	case target == nil:
		return action.Skip("NoTarget", fmt.Sprintf("%s has nothing named %q for this signal", s.Resource, name)), nil
	}
	if err := action.Save(ctx, a, savedTarget{Name: name, UID: string(target.UID)}); err != nil {
		return action.Outcome{}, err
	}
	return s.setState(ctx, a, target)
}

// setState puts the target in the rule's state, and adds the signal to its holders.
func (s *Spec) setState(ctx context.Context, a *action.Attempt, target *hub.Object) (action.Outcome, error) {
	state, signals := s.place().Read(target), holders(target)
	write := requests.Write{
		Mark: requests.Mark{Writer: writer, State: s.State}, Place: s.place(),
		Reason: text.Clip(fmt.Sprintf("%s is %s (rule %s)", a.Owner.Ref, s.rule.State(a.Live), s.rule.Name), 1024),
	}
	if !slices.Contains(signals, s.holder(a)) {
		ours := state == s.State && requests.ReadMark(target.Annotations) == write.Mark
		if s.Undo && state != "" && !ours {
			message := fmt.Sprintf("%s is in the state %s, which someone else set", target.Ref(), state)
			return patiently("OtherState", message), nil
		}
		if s.Undo && !ours {
			signals = nil // Their state is gone. Those that are still active join again.
		}
		write.Annotations = map[string]string{holdersKey: strings.Join(append(signals, s.holder(a)), " ")}
		if err := write.Apply(ctx, a.Guard, target); err != nil {
			return action.Outcome{}, err
		}
		state = s.State
	}
	message := fmt.Sprintf("%s is in the state %s", target.Ref(), requests.Describe(state))
	if state != s.State {
		message += "; someone changed it after this signal, and that stands"
	}
	if !s.Undo || a.Guard.DryRun {
		return action.Done("StateSet", message), nil
	}
	return patiently("Signalling", message), nil
}

func (s *Spec) withdraw(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	outcome, err := s.clearState(ctx, a)
	if !a.Deleting() && s.rule.Triggered(a.Live) {
		// The owner has left the rule. Only this reason lets it come back.
		outcome = action.Skip(policy.NotMatched, outcome.Message)
	}
	return outcome, err
}

// clearState takes the signal off its target's holders, and undoes the state after the last.
func (s *Spec) clearState(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	saved, err := action.Load[savedTarget](a)
	if err == nil && saved.Name == "" && a.Live != nil {
		// The task may have been lost with the bus. The target knows its holders.
		saved.Name, _ = s.targetName(a)
	}
	var target *hub.Object
	if err == nil && saved.Name != "" {
		target, err = s.find(ctx, a, saved)
	}
	if err != nil && !hub.IsAbsent(err) {
		return action.Outcome{}, err
	}
	if target == nil || !slices.Contains(holders(target), s.holder(a)) {
		return action.Done("Cleared", "the signal has cleared, and holds nothing"), nil
	}
	others := slices.DeleteFunc(holders(target), func(name string) bool { return name == s.holder(a) })
	state, mark := s.place().Read(target), requests.ReadMark(target.Annotations)
	annotations := map[string]string{holdersKey: strings.Join(others, " ")}
	write := requests.Write{Mark: mark, Place: s.place(), Annotations: annotations}
	message := fmt.Sprintf("the signal has cleared; %s stays in the state %s", target.Ref(), requests.Describe(state))
	outcome := action.Done("Cleared", message)
	switch {
	case mark.State != state:
		write.Mark = requests.Mark{State: state}
	case s.Undo && len(others) == 0 && mark == requests.Mark{Writer: writer, State: s.State}:
		write.Mark = requests.Mark{}
		outcome = action.Done("Undone", fmt.Sprintf("%s has left the state %s", target.Ref(), state))
	}
	return outcome, write.Apply(ctx, a.Guard, target)
}

func (s *Spec) targetName(a *action.Attempt) (string, error) {
	if s.NameField == "" {
		name, err := s.Name.Render(a.Vars())
		if err != nil {
			return "", action.Permanent(err)
		}
		return name, nil
	}
	name := (&rule.Maintenance{Field: s.NameField}).Read(a.Live)
	if name == "" {
		return "", action.Permanent(fmt.Errorf("%s has nothing in %s", a.Owner.Ref, s.NameField))
	}
	return name, nil
}

// find returns the target, or nil. One that belongs to an earlier object of the
// owner's name is another machine.
func (s *Spec) find(ctx context.Context, a *action.Attempt, wanted savedTarget) (*hub.Object, error) {
	query := action.Query{
		Resource: s.Resource, Selection: hub.Selection{Name: wanted.Name}, Content: true, HandlesPause: true,
		Reads: append(s.place().Reads(), hub.Annotation(holdersKey)),
	}
	kind, err := a.Resolve(ctx, query)
	if err != nil {
		return nil, err
	}
	if kind.Namespaced {
		query.Namespace = a.Owner.Namespace
		if query.Namespace == "" {
			return nil, action.Permanent(fmt.Errorf("%s is namespaced, and the owner is not", s.Resource))
		}
	}
	earlierOwner := func(ref metav1.OwnerReference) bool {
		return ref.Kind == a.Owner.Kind && ref.Name == a.Owner.Name && string(ref.UID) != a.Owner.UID
	}
	query.Where = func(target *hub.Object) (bool, error) {
		sameUID := wanted.UID == "" || wanted.UID == string(target.UID)
		return sameUID && !slices.ContainsFunc(target.OwnerReferences, earlierOwner), nil
	}
	found, err := a.Dependents(ctx, query)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], err
}

// patiently waits for as long as the signal lasts, which keeps the task from expiring.
func patiently(reason, message string) action.Outcome {
	outcome := action.Wait(reason, message)
	outcome.Patient = true
	return outcome
}
