package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxNamed bounds the brakes that one event or one error names.
const maxNamed = 20

// resumption is a resume that is planned. It lifts only the brakes that it has read, so a pause
// that arrives meanwhile stays, and the log names all that was lifted.
type resumption struct {
	scope apiv1.Scope
	rules rule.Set
	// hubs are those that the request covers, and names adds the other names of their clusters.
	hubs, names []string
	// brakes holds those that are on: on each of names, and wherever their rules make changes.
	brakes []apiv1.Brake
	// blocked says why a hub cannot be resumed now.
	blocked map[string]error
}

func (a *api) resume(r *request, scope apiv1.Scope) (apiv1.Status, error) {
	if scope.ID != "" && scope.Rule != "" {
		return apiv1.Status{}, apiv1.Errorf(http.StatusBadRequest, "give an id or a rule, and not both")
	}
	plan, err := a.planResume(r, scope)
	if err != nil {
		return apiv1.Status{}, err
	}
	viewing := r.caller.viewing()
	shown := func(b apiv1.Brake) bool {
		who := viewing
		if plan.asks(b) {
			who = r.caller
		}
		return who.sees(b.Hub) && knowsOf(who, plan.rules, b.Rule)
	}
	resumed := withElsewhere(plan.outcome(shown), a.brakesBeyond(r.Context(), plan), viewing)
	switch {
	case scope.Digest != "" && scope.Digest != resumed.Digest:
		return apiv1.Status{}, apiv1.Errorf(http.StatusConflict, "nothing was lifted, as the brakes have changed since "+
			"they were shown; there is now %s", nameBrakes(slices.Concat(resumed.Lifted, resumed.Remaining)))
	case scope.ID != "" && !slices.ContainsFunc(plan.brakes, func(b apiv1.Brake) bool { return plan.asks(b) && shown(b) }):
		return apiv1.Status{}, apiv1.Errorf(http.StatusNotFound,
			`no pause or breaker has the ID %q; "sexton status" lists those that are on`, text.Clip(scope.ID, 64))
	case !scope.DryRun:
		if err := a.carryOut(r, plan, resumed); err != nil {
			return apiv1.Status{}, err
		}
	}
	status, err := a.status(r, plan.hubs)
	status.Resumed = &resumed
	return status, err
}

func (a *api) planResume(r *request, scope apiv1.Scope) (*resumption, error) {
	hubs, err := a.hubsFor(r, scope.Hub)
	if err != nil {
		return nil, err
	}
	twins, err := a.Brakes.Twins(r.Context())
	if err != nil {
		return nil, err
	}
	plan := &resumption{scope: scope, rules: a.state().Rules, blocked: map[string]error{}}
	plan.brakes, err = a.readBrakes(r.Context(), plan.rules, withTwins(hubs, twins))
	if err != nil {
		return nil, err
	}
	if scope.Rule != "" {
		// A brake outlasts its rule, and a hub may have inherited one for a rule that does not run there.
		stopped := func(hubName string) bool {
			return slices.ContainsFunc(plan.brakes, func(b apiv1.Brake) bool { return b.Hub == hubName && b.Rule == scope.Rule })
		}
		configured := plan.rules.Get(scope.Rule)
		if !knowsOf(r.caller, plan.rules, scope.Rule) || configured == nil && !slices.ContainsFunc(hubs, stopped) {
			return nil, a.unknownRule(r.caller, scope.Rule)
		}
		if scope.Hub == "" {
			hubs = slices.DeleteFunc(hubs, func(name string) bool {
				return !stopped(name) && (configured == nil || !configured.Reaches(name))
			})
		}
	}
	if len(hubs) == 0 {
		return nil, coversNoHub(r.caller)
	}
	plan.hubs, plan.names = hubs, withTwins(hubs, twins)
	for _, name := range plan.names {
		plan.blocked[name] = a.Brakes.Restored(r.Context(), name)
	}
	return plan, nil
}

func withTwins(hubs []string, twins map[string][]string) []string {
	names := sets.New(hubs...)
	for _, name := range hubs {
		names.Insert(twins[name]...)
	}
	return sets.List(names)
}

// readBrakes returns the brakes of some hubs, and of the served hubs where their rules make changes.
func (a *api) readBrakes(ctx context.Context, rules rule.Set, hubs []string) (brakes []apiv1.Brake, _ error) {
	reached := sets.New[string]()
	for _, name := range hubs {
		for _, r := range rules.On(name) {
			reached.Insert(r.OtherHubs(name)...)
		}
	}
	for _, name := range sets.List(reached.Intersection(sets.New(a.state().Served...)).Insert(hubs...)) {
		state, err := a.Brakes.Read(ctx, name)
		if err != nil {
			return nil, err
		}
		brakes = append(brakes, state.Records(name, rules)...)
	}
	return brakes, nil
}

// asks reports whether the request is for a brake.
func (p *resumption) asks(b apiv1.Brake) bool {
	switch {
	case !slices.Contains(p.names, b.Hub):
		return false
	case p.scope.ID != "":
		return b.ID == p.scope.ID
	}
	return p.scope.Rule == "" || p.scope.Rule == b.Rule || p.scope.Rule == b.TakenFrom
}

func (p *resumption) lifts(b apiv1.Brake) bool { return p.asks(b) && p.blocked[b.Hub] == nil }

// outcome returns what the resume comes to, as far as the brakes that are shown go.
func (p *resumption) outcome(shown func(apiv1.Brake) bool) apiv1.Resumed {
	resumed := apiv1.Resumed{Lifted: []apiv1.Brake{}, Remaining: []apiv1.Brake{}}
	// wanted holds, by hub, the rules that are meant to go on.
	wanted := map[string]sets.Set[string]{}
	want := func(hubName, ruleName string) {
		wanted[hubName] = sets.New(ruleName).Union(wanted[hubName])
		for _, r := range p.rules.On(hubName) {
			if ruleName == apiv1.EveryRule || ruleName == r.Name {
				for _, other := range r.OtherHubs(hubName) {
					wanted[other] = sets.New(r.Name).Union(wanted[other])
				}
			}
		}
		if r := p.rules.Get(ruleName); r != nil && r.Parent != nil {
			wanted[hubName].Insert(r.Parent.Name)
		}
	}
	if p.scope.Rule != "" {
		for _, name := range p.hubs {
			want(name, p.scope.Rule)
		}
	}
	for _, b := range p.brakes {
		if p.asks(b) && shown(b) {
			want(b.Hub, b.Rule)
		}
	}
	digest := sha256.New()
	for _, b := range p.brakes {
		rules := wanted[b.Hub]
		inTheWay := rules.HasAny(b.Rule, apiv1.EveryRule) || b.Rule == apiv1.EveryRule && len(rules) > 0
		if !shown(b) || !inTheWay {
			continue
		}
		fmt.Fprintln(digest, b.Hub, b.Rule, b.ID, p.lifts(b))
		if p.lifts(b) {
			resumed.Lifted = append(resumed.Lifted, b)
		} else {
			resumed.Remaining = append(resumed.Remaining, b)
		}
	}
	resumed.Digest = hex.EncodeToString(digest.Sum(nil)[:12])
	return resumed
}

// brakesBeyond returns the brakes that a resume does not lift, on every hub that is served.
func (a *api) brakesBeyond(ctx context.Context, plan *resumption) []apiv1.Brake {
	brakes := slices.Clone(plan.brakes)
	for _, name := range a.state().Served {
		if slices.Contains(plan.names, name) {
			continue
		}
		// A hub whose brakes cannot be read must not keep another from being resumed.
		if state, err := a.Brakes.Read(ctx, name); err == nil {
			brakes = append(brakes, state.Records(name, plan.rules)...)
		}
	}
	return slices.DeleteFunc(brakes, plan.lifts)
}

// withElsewhere adds where the lifted pauses go on. A new hub inherits a pause for as long as any hub has it.
func withElsewhere(resumed apiv1.Resumed, staying []apiv1.Brake, who caller) apiv1.Resumed {
	done := sets.New[string]()
	for i, lifted := range resumed.Lifted {
		if lifted.Kind != apiv1.KindPause {
			continue
		}
		hubs, newHubs := sets.New[string](), false
		for _, b := range staying {
			if b.ID != lifted.ID {
				continue
			}
			newHubs = newHubs || b.EveryHub
			if who.sees(b.Hub) {
				hubs.Insert(b.Hub)
			}
		}
		resumed.Lifted[i].EveryHub = lifted.EveryHub && !newHubs
		for _, b := range resumed.Remaining {
			if b.ID == lifted.ID {
				hubs.Delete(b.Hub)
				newHubs = newHubs && !b.EveryHub
			}
		}
		if !done.Has(lifted.ID) && (newHubs || len(hubs) > 0) {
			rest := apiv1.PauseElsewhere{ID: lifted.ID, Rule: lifted.Rule, Hubs: sets.List(hubs), NewHubs: newHubs}
			resumed.Elsewhere = append(resumed.Elsewhere, rest)
		}
		done.Insert(lifted.ID)
	}
	return resumed
}

// carryOut resumes every hub, also past one that fails. With a digest, it lifts only what was shown.
func (a *api) carryOut(r *request, plan *resumption, shown apiv1.Resumed) (failure error) {
	var done []apiv1.Brake
	for _, name := range plan.names {
		asked := slices.DeleteFunc(slices.Clone(plan.brakes), func(b apiv1.Brake) bool {
			wasShown := slices.ContainsFunc(shown.Lifted, func(other apiv1.Brake) bool { return other.ID == b.ID })
			return b.Hub != name || !plan.asks(b) || plan.scope.Digest != "" && (!wasShown || !plan.lifts(b))
		})
		if len(asked) == 0 && plan.scope.ID+plan.scope.Digest != "" {
			continue
		}
		err := plan.blocked[name]
		if err == nil {
			err = a.lift(r, plan, name, asked)
		}
		for _, b := range shown.Lifted {
			if err == nil && b.Hub == name {
				done = append(done, b)
			}
		}
		failure = cmp.Or(failure, err)
	}
	if failure != nil && len(done) > 0 {
		return fmt.Errorf("%w; all the same, this has lifted %s", failure, nameBrakes(done))
	}
	return failure
}

// lift logs first, so that no work goes on without a trace of who let it.
func (a *api) lift(r *request, plan *resumption, hubName string, brakes []apiv1.Brake) error {
	var ids, names []string
	for _, b := range brakes {
		// A rule that is resumed by its name only stops taking over a removed rule's brake.
		if b.TakenFrom == "" {
			ids = append(ids, b.ID)
		}
		// Those who may see only this hub read its log.
		if knowsOf(caller{hubs: []string{hubName}}, plan.rules, b.Rule) {
			names = append(names, text.Clip(b.String(), maxReason))
		} else {
			names = append(names, "a "+b.Kind+" of another hub's rule")
		}
	}
	data := operatorData(r, hubName, plan.scope)
	lifted := "lifted " + cmp.Or(text.List(names, maxNamed), "nothing")
	data.Detail = strings.TrimPrefix(data.Detail+"; "+lifted, "; ")
	if err := a.logOperator(r, events.OperatorResume, data); err != nil {
		return err
	}
	return a.Brakes.Lift(r.Context(), hubName, ids, plan.scope.Rule)
}

func nameBrakes(brakes []apiv1.Brake) string {
	var names []string
	for _, b := range brakes {
		names = append(names, b.String()+" on hub "+b.Hub)
	}
	return cmp.Or(text.List(names, maxNamed), "none to lift")
}
