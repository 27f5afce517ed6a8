package metrics

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// A gateway queues deletions, so it is listed a few times before a group counts as left.
	confirmations = 4
	confirmPause  = 100 * time.Millisecond
	recheck       = 15 * time.Second

	groupKind = "MetricGroup"
)

// tally is what an attempt found, over all gateways.
type tally struct {
	left []events.Blocker
	// ambiguous groups name the owner but no hub, on a gateway that hubs share.
	ambiguous, unreadable int
}

// deleteGroups deletes a gone owner's groups from the Pushgateways.
func (s *Spec) deleteGroups(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	if a.Live != nil && !a.Guard.DryRun {
		outcome := action.Wait("OwnerTerminating", "its metrics stay until it is gone", a.Live.Blocker(""))
		outcome.Patient = true
		return outcome, nil
	}
	namesake, err := s.namesake(ctx, a)
	switch {
	case err != nil:
		return action.Outcome{}, err
	case namesake != nil:
		message := fmt.Sprintf("%s has an object of the same kind and name", namesake.Type.Resource)
		return action.Skip("NameInUse", message), nil
	}

	var found tally
	var failures error
	for _, gateway := range s.Pushgateways {
		// One gateway that is down does not keep the others waiting.
		err := s.clear(ctx, a, gateway.on(a.Hub.Name), &found)
		if err != nil && !action.IsFailure(err) {
			return action.Outcome{}, err
		}
		failures = errors.Join(failures, err)
	}
	if failures != nil {
		return action.Outcome{}, failures
	}
	return s.conclude(found), nil
}

// namesake returns an object of another watched type that a key cannot tell from the owner.
func (s *Spec) namesake(ctx context.Context, a *action.Attempt) (*hub.Object, error) {
	for _, resource := range s.rule.Watch.Resources {
		if resource.String() == a.Owner.Resource {
			continue
		}
		kind, err := a.Hub.Resolve(ctx, resource)
		if hub.IsNotServed(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if kind.Kind == a.Owner.Kind && kind.Namespaced == (a.Owner.Namespace != "") {
			if object, err := kind.GetMetadata(ctx, a.Owner.Namespace, a.Owner.Name); err != nil || object != nil {
				return object, err
			}
		}
	}
	return nil, nil
}

// clear deletes the owner's groups from one gateway, and lists again to confirm.
func (s *Spec) clear(ctx context.Context, a *action.Attempt, gateway Endpoint, found *tally) error {
	shared := s.shared(gateway, a.Hub.Name)
	ambiguous := func(key groupKey) bool { return shared && key[s.Labels.Hub] == "" }
	named, unreadable, err := s.listGroups(ctx, gateway, func(key groupKey) bool { return s.names(key, a) })
	if err != nil {
		return err
	}
	var changes []guard.Change
	for _, key := range named {
		if !ambiguous(key) {
			changes = append(changes, guard.Change{
				Receipt:     events.Receipt{Action: guard.ActionDelete, Target: groupRef(key), Where: gateway.String()},
				Destructive: true,
				Do:          func(ctx context.Context) error { return s.deleteGroup(ctx, gateway, key) },
			})
		}
	}
	found.ambiguous += len(named) - len(changes)
	found.unreadable += unreadable
	// The guard confirms, between the list and the deletions, that the name is still free.
	if _, err := a.Guard.Apply(ctx, changes...); err != nil || len(changes) == 0 || a.Guard.DryRun {
		return err
	}

	var left []groupKey
	for try := range confirmations {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Duration(try) * confirmPause):
		}
		left, _, err = s.listGroups(ctx, gateway, func(key groupKey) bool { return s.names(key, a) && !ambiguous(key) })
		if err != nil || len(left) == 0 {
			return err
		}
	}
	for _, key := range left {
		found.left = append(found.left, events.Blocker{Ref: groupRef(key), Detail: "on " + gateway.String()})
	}
	return nil
}

// names reports whether a key names the owner, and no other hub.
func (s *Spec) names(key groupKey, a *action.Attempt) bool {
	for label, value := range s.MatchLabels {
		if key[label] != value {
			return false
		}
	}
	_, hubMatched := s.MatchLabels[s.Labels.Hub]
	return key[s.Labels.Name] == a.Owner.Name && key[s.Labels.Namespace] == a.Owner.Namespace &&
		(s.Labels.Kind == "" || key[s.Labels.Kind] == a.Owner.Kind) &&
		(hubMatched || key[s.Labels.Hub] == "" || key[s.Labels.Hub] == a.Hub.Name)
}

func groupRef(key groupKey) events.Ref {
	return events.Ref{Kind: groupKind, Name: text.Clip(text.Printable(key.String()), 1024)}
}

func (s *Spec) conclude(found tally) action.Outcome {
	if len(found.left) > 0 {
		message := text.Count(len(found.left), "group") +
			" still there after the deletion; does something go on pushing?"
		return action.Wait("GroupRemaining", message, found.left...).Within(recheck)
	}
	message := "no group is left on " + text.Count(len(s.Pushgateways), "Pushgateway")
	if found.ambiguous > 0 {
		message += fmt.Sprintf("; kept %s without the label %q, which may be another hub's",
			text.Count(found.ambiguous, "group"), s.Labels.Hub)
	}
	if found.unreadable > 0 {
		message += "; passed over " + text.Count(found.unreadable, "group") + " whose key cannot be read"
	}
	return action.Done("NoGroup", message)
}
