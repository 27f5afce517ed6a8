package metrics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	// namesakeMaxAge is how old the search for a namesake may be when a group is deleted.
	namesakeMaxAge = time.Second

	groupKind = "MetricGroup"
)

// tally is what an attempt found, over all gateways.
type tally struct {
	left []events.Blocker
	// kept holds the groups that stay on purpose. Those that are byName stay for the namesake.
	kept       map[claim][]groupKey
	namesake   events.Ref
	unreadable int
}

// survey is one listing of a gateway.
type survey struct {
	groups     map[claim][]groupKey
	unreadable int
	// namesake shares the groups that are byName.
	namesake *hub.Object
}

// due returns the groups to delete.
func (v survey) due() []groupKey {
	if v.namesake != nil {
		return v.groups[exact]
	}
	return slices.Concat(v.groups[exact], v.groups[byName])
}

// keep adds the groups that are not due.
func (t *tally) keep(v survey) {
	t.unreadable += v.unreadable
	t.kept[noHub] = append(t.kept[noHub], v.groups[noHub]...)
	t.kept[noNamespace] = append(t.kept[noNamespace], v.groups[noNamespace]...)
	if v.namesake != nil {
		t.kept[byName], t.namesake = append(t.kept[byName], v.groups[byName]...), v.namesake.Ref()
	}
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

	found := tally{kept: map[claim][]groupKey{}}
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

// namesakeAnywhere returns an object that a key without a namespace cannot tell from the owner.
// The rule need not select it. One that is terminating counts, as its metrics stay until it is gone.
func (s *Spec) namesakeAnywhere(ctx context.Context, a *action.Attempt) (found *hub.Object, _ error) {
	for _, resource := range s.rule.Watch.Resources {
		kind, err := a.Resolve(ctx, action.Query{Resource: resource})
		if err == nil && kind.Kind == a.Owner.Kind {
			_, err = kind.List(ctx, hub.Selection{Name: a.Owner.Name}, false, func(object *hub.Object) error {
				if found == nil && string(object.UID) != a.Owner.UID {
					found = object
				}
				return nil
			})
		}
		if err != nil && !hub.IsAbsent(err) {
			return nil, err
		}
	}
	return found, nil
}

// survey asks the hub after the gateway, so that whoever has pushed a listed group is there to be found.
func (s *Spec) survey(ctx context.Context, a *action.Attempt, gateway Endpoint) (survey, error) {
	shared := s.shared(gateway, a.Hub.Name)
	claimOf := func(key groupKey) claim { return s.claimOf(key, a.Owner.Ref, a.Hub.Name, shared) }
	keys, unreadable, err := s.listGroups(ctx, gateway, func(key groupKey) bool { return claimOf(key) != unrelated })
	if err != nil {
		return survey{}, err
	}
	v := survey{groups: map[claim][]groupKey{}, unreadable: unreadable}
	for _, key := range keys {
		v.groups[claimOf(key)] = append(v.groups[claimOf(key)], key)
	}
	if len(v.groups[byName]) > 0 {
		v.namesake, err = s.namesakeAnywhere(ctx, a)
	}
	return v, err
}

// clear deletes the owner's groups from one gateway, and lists again to confirm.
func (s *Spec) clear(ctx context.Context, a *action.Attempt, gateway Endpoint, found *tally) error {
	listed, err := s.survey(ctx, a, gateway)
	if err != nil {
		return err
	}
	// The guard confirms, between the list and the deletions, that the name is still free.
	if _, err := a.Guard.Apply(ctx, s.deletions(a, gateway, listed)...); err != nil {
		return err
	}
	if a.Guard.DryRun {
		found.keep(listed)
		return nil
	}
	for try := 0; try < confirmations && len(listed.due()) > 0; try++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Duration(try) * confirmPause):
		}
		listed, err = s.survey(ctx, a, gateway)
		if err != nil {
			return err
		}
	}
	found.keep(listed)
	for _, key := range listed.due() {
		found.left = append(found.left, events.Blocker{Ref: groupRef(key), Detail: "on " + gateway.String()})
	}
	return nil
}

// deletions returns a change for each group that is due.
func (s *Spec) deletions(a *action.Attempt, gateway Endpoint, listed survey) (changes []guard.Change) {
	// The guard knows only of the owner's own namespace, and deleting many groups takes a while.
	var search hub.Shared[*hub.Object]
	stillAlone := func(ctx context.Context) bool {
		namesake, err := search.Since(time.Now().Add(-namesakeMaxAge), func() (*hub.Object, error) {
			return s.namesakeAnywhere(ctx, a)
		})
		return err == nil && namesake == nil
	}
	for _, key := range listed.due() {
		changes = append(changes, guard.Change{
			Receipt:     events.Receipt{Action: guard.ActionDelete, Target: groupRef(key), Where: gateway.String()},
			Destructive: true,
			Do: func(ctx context.Context) error {
				if s.KeysWithoutNamespace && key[s.namespaceInKeys()] == "" && !stillAlone(ctx) {
					return guard.ErrUnchanged // The next survey reports the namesake, or the hub's failure.
				}
				return s.deleteGroup(ctx, gateway, key)
			},
		})
	}
	return changes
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
	reason, parts := "NoGroup", []string{}
	kept := func(groups []groupKey, label, why string) {
		if len(groups) > 0 {
			parts = append(parts, fmt.Sprintf("kept %s without the label %q, such as %s, %s",
				text.Count(len(groups), "group"), label, text.Clip(groupRef(groups[0]).Name, 200), why))
		}
	}
	if len(found.kept[byName]) > 0 {
		reason = "NameShared"
	}
	kept(found.kept[byName], s.namespaceInKeys(), fmt.Sprintf("because %s has the same name", found.namesake))
	kept(found.kept[noNamespace], s.namespaceInKeys(), "because metrics.keysWithoutNamespace is not set")
	kept(found.kept[noHub], s.Labels.Hub, "which may be another hub's")
	none := "no group"
	if len(parts) > 0 {
		none = "no other group"
	}
	parts = append(parts, none+" is left on "+text.Count(len(s.Pushgateways), "Pushgateway"))
	if found.unreadable > 0 {
		parts = append(parts, "passed over "+text.Count(found.unreadable, "group")+" whose key cannot be read")
	}
	return action.Done(reason, strings.Join(parts, "; "))
}
