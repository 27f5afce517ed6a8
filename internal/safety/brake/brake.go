// Package brake holds what can stop Sexton: a person's pause, and each rule's
// budget with the breaker that opens when it is spent.
package brake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Stop is one open breaker, or stands for all the pauses of one rule.
type Stop struct {
	Since time.Time `json:"since"`
	// By names the token that paused. It is empty for a breaker.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	// EveryHub marks a pause that also covers the hubs that are added while it lasts.
	EveryHub bool `json:"everyHub,omitempty"`
	// Records are its pauses, if there are several. The fields above then sum them up.
	Records []Pause `json:"records,omitempty"`
	// Resources are the types that its rule watched, and Beside the rules that there were then.
	// They tell which rule may be the stopped one under a new name.
	Resources []string `json:"resources,omitempty"`
	Beside    []string `json:"beside,omitempty"`
	// Adopted marks one that came from the hub's copy, where it may have been another installation's.
	Adopted bool `json:"adopted,omitempty"`
}

// State is the brakes of one hub.
type State struct {
	// Pauses and Breakers are by rule.
	Pauses    map[string]Stop `json:"pauses,omitempty"`
	Breakers  map[string]Stop `json:"breakers,omitempty"`
	ChangedAt time.Time       `json:"changedAt,omitzero"`
}

// On reports whether any brake is on.
func (s State) On() bool { return len(s.Pauses)+len(s.Breakers) > 0 }

// View returns what users see of a hub's brakes, with those that rules take over from a removed one.
func (s State) View(hubName string, rules rule.Set) apiv1.Brakes {
	view := func(stops map[string]Stop) map[string]apiv1.Stop {
		stops = orEmpty(maps.Clone(stops))
		for name, stop := range stops {
			if len(stop.Records) > 0 {
				stop.Reason = lead(stop.Records).Reason
				stops[name] = stop
			}
		}
		all := maps.Clone(stops)
		for _, r := range rules.Written() {
			if stop, found := stopOf(stops, r, rules); found && r.Reaches(hubName) {
				all[r.Name] = stop
			}
		}
		shown := map[string]apiv1.Stop{}
		for name, stop := range all {
			shown[name] = apiv1.Stop{Since: stop.Since, By: stop.By, Reason: stop.Reason, EveryHub: stop.EveryHub}
		}
		return shown
	}
	return apiv1.Brakes{
		Pauses: view(s.Pauses), Breakers: view(s.Breakers), Records: s.Records(hubName, rules), ChangedAt: s.ChangedAt,
	}
}

// same goes by the summary, as a stop may have passed through release 2c2487b.
func (s Stop) same(other Stop) bool { return s.summary().equal(other.summary()) }

func (s Stop) samePauses(other Stop) bool {
	return slices.EqualFunc(s.pauses(), other.pauses(), Pause.equal)
}

// record is a State as it is stored.
type record struct {
	State
	// Restored is set once the hub's copy has been taken in.
	Restored bool `json:"restored,omitempty"`
	// Whole is missing if release 2c2487b wrote the record last, and so dropped the stops' Records.
	Whole bool `json:"whole,omitempty"`
}

// Brakes reads and sets the brakes of every hub.
type Brakes struct {
	// self is this installation's name in the hubs' copies.
	self      string
	states    bus.Table[record]
	spares    bus.Table[spare]
	budgets   bus.Table[budget]
	inventory *inventory.Inventory
	manager   *manager.Manager
	// peers shares the reads of the hubs whose pauses a new hub may inherit.
	peers hub.Shared[map[string]peer]

	mu       sync.Mutex
	known    map[string]bus.Row[record]
	restored map[string]bool
	// others holds, by hub, the rules of the other installations there.
	others map[string][]policy.Scope
	// clusters holds the cluster that each hub's name stands for, as of the latest read of the peers.
	clusters  map[string]string
	listeners []*func(hubName string)
	// charging has one process's tasks take turns instead of conflicting.
	charging sync.Map
}

// New returns the brakes on a bus, for the hubs and rules that a manager has in force.
func New(b *bus.Bus, m *manager.Manager) *Brakes {
	return &Brakes{
		self: b.Installation(), states: bus.NewTable[record](b, bus.State), budgets: bus.NewTable[budget](b, bus.State),
		known: map[string]bus.Row[record]{}, restored: map[string]bool{}, inventory: inventory.New(b), manager: m,
		others: map[string][]policy.Scope{}, spares: bus.NewTable[spare](b, bus.State),
	}
}

func key(hubName string) string { return events.JoinTokens(hubName, "brakes") }

// Read returns a hub's brakes as they are stored now.
func (b *Brakes) Read(ctx context.Context, hubName string) (State, error) {
	row, err := b.states.Get(ctx, key(hubName))
	if err != nil || row.Value == nil {
		return State{}, err
	}
	b.learn(hubName, row)
	if !row.Value.Whole && slices.Contains(b.manager.Current().Served, hubName) {
		// This also takes what the release has lifted out of the spare. If it fails, the stops still hold.
		if mended, err := b.change(ctx, hubName, func(r *record) (bool, error) { return !r.Whole, nil }); err == nil {
			return mended, nil
		}
	}
	return row.Value.State, nil
}

// OnChange has listen called, from any goroutine, whenever a hub's brakes have changed,
// until ctx ends.
func (b *Brakes) OnChange(ctx context.Context, listen func(hubName string)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners = append(b.listeners, &listen)
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.listeners = slices.DeleteFunc(slices.Clone(b.listeners), func(other *func(string)) bool {
			return other == &listen
		})
	})
}

func (b *Brakes) learn(hubName string, row bus.Row[record]) {
	b.mu.Lock()
	before, listeners := b.known[hubName], b.listeners
	newer := row.Value != nil && row.Revision > before.Revision
	if newer {
		b.known[hubName] = row
	}
	b.mu.Unlock()
	if newer && before.Value != nil {
		for _, listen := range listeners {
			(*listen)(hubName)
		}
	}
}

// Guard returns the guard of a rule's changes for the owners on a hub. Only Guard.Apply needs
// the caller to add a ledger. A change on another hub is stopped by a pause of either.
func (b *Brakes) Guard(h *hub.Hub, r *rule.Rule) *guard.Guard {
	others := r.OtherHubs(h.Name)
	paused := func(where string) error {
		if err := b.check(h.Name, r); err != nil || !slices.Contains(others, where) {
			return err
		}
		return b.check(where, r)
	}
	return &guard.Guard{DryRun: r.DryRun, Parallel: h.MaxInFlight, Paused: paused}
}

// ErrUnknown refuses a change because it is not yet known whether it is paused.
var ErrUnknown = errors.New("the hub's brakes have not been read yet")

// check returns an error unless the rule may make a change on a hub. It costs no request: it
// goes by what Follow and Read have seen. Pausing a rule also stops the rule that it implies.
func (b *Brakes) check(hubName string, r *rule.Rule) error {
	b.mu.Lock()
	restored, known := b.restored[hubName], b.known[hubName].Value
	b.mu.Unlock()
	if !restored {
		return ErrUnknown
	}
	stop, paused := known.Pauses[apiv1.EveryRule]
	for ; r != nil && !paused; r = r.Parent {
		stop, paused = stopOf(known.Pauses, r, b.manager.Current().Rules)
	}
	if !paused {
		return nil
	}
	message := "paused by " + stop.By
	if stop.Reason != "" {
		message += " (" + stop.Reason + ")"
	}
	return &guard.HeldError{
		Reason: policy.Paused, Message: message + " on hub " + hubName + "; \"sexton resume\" lifts that",
		Blockers: []events.Blocker{{Ref: events.Ref{Kind: "Hub", Name: hubName}, Detail: "paused"}},
	}
}

func (b *Brakes) change(ctx context.Context, hubName string, edit func(*record) (bool, error)) (State, error) {
	row, err := b.states.Update(ctx, key(hubName), func(row *bus.Row[record]) (bool, error) {
		if row.Value == nil {
			row.Value = &record{}
		}
		r := row.Value
		r.Pauses, r.Breakers = orEmpty(r.Pauses), orEmpty(r.Breakers)
		if err := b.mend(ctx, hubName, r); err != nil {
			return false, err
		}
		before := State{Pauses: maps.Clone(r.Pauses), Breakers: maps.Clone(r.Breakers)}
		store, err := edit(r)
		r.Whole = true
		if !maps.EqualFunc(before.Pauses, r.Pauses, Stop.samePauses) ||
			!maps.EqualFunc(before.Breakers, r.Breakers, Stop.same) {
			// It only ever advances, as it tells which of two copies is newer.
			store = true
			r.ChangedAt = r.ChangedAt.Add(time.Millisecond)
			if now := time.Now().UTC(); now.After(r.ChangedAt) {
				r.ChangedAt = now
			}
		}
		rules := b.manager.Current().Rules
		describe(r.Pauses, rules)
		describe(r.Breakers, rules)
		described := !reflect.DeepEqual(before.Pauses, r.Pauses) || !reflect.DeepEqual(before.Breakers, r.Breakers)
		return store || described, err
	})
	if err != nil {
		return State{}, fmt.Errorf("the brakes of hub %s: %w", hubName, err)
	}
	b.learn(hubName, row)
	b.keepSpare(ctx, hubName, row.Value.State)
	return row.Value.State, nil
}

func orEmpty(stops map[string]Stop) map[string]Stop {
	if stops == nil {
		return map[string]Stop{}
	}
	return stops
}

// Pause stops a rule's changes on a hub, or with EveryRule those of all rules. The pauses
// that are there already stay.
func (b *Brakes) Pause(ctx context.Context, hubName, rule string, pause Pause) error {
	enter := func(r *record) (bool, error) {
		r.Pauses[rule] = r.Pauses[rule].with(pause)
		return false, nil
	}
	if _, err := b.change(ctx, hubName, enter); err != nil {
		return err
	}
	// Release 2c2487b may have dropped the record before the spare had it.
	_, err := b.change(ctx, hubName, enter)
	return err
}

// Restored returns ErrUnknown until a hub's copy has been taken in. Before that, a brake that is lifted
// could come back.
func (b *Brakes) Restored(ctx context.Context, hubName string) error {
	row, err := b.states.Get(ctx, key(hubName))
	if err == nil && (row.Value == nil || !row.Value.Restored) {
		return fmt.Errorf("the brakes of hub %s: %w", hubName, ErrUnknown)
	}
	return err
}

// Lift lifts the pauses and closes the breakers that have these IDs, and no others. A breaker that is
// closed starts with its whole budget. If resumed names a rule, it takes over no removed rule's stop from then on.
func (b *Brakes) Lift(ctx context.Context, hubName string, ids []string, resumed string) error {
	_, err := b.change(ctx, hubName, func(r *record) (bool, error) {
		if !r.Restored {
			return false, ErrUnknown
		}
		for name, stop := range r.Breakers {
			if slices.Contains(ids, stop.summary().id(name)) {
				if err := b.budgets.Delete(ctx, b.budgetKey(hubName, name)); err != nil {
					return false, err
				}
			}
		}
		remove(r.Pauses, ids)
		remove(r.Breakers, ids)
		if resumed != "" {
			exempt(r.Pauses, resumed)
			exempt(r.Breakers, resumed)
		}
		return false, nil
	})
	return err
}
