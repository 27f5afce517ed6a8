package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// Check returns the conflicts between the rules, along with the problems of each, which it then
// forgets. Nothing conflicts on a hub that is stopped.
func (s Set) Check(stopped ...string) error {
	written := s.Written()
	for i, r := range s {
		if r.Parent == nil {
			s.checkAfter(r)
		}
		for _, earlier := range s[:i] {
			checkPair(earlier, r, stopped)
		}
		if r.checkAmong != nil {
			r.checkAmong(written)
		}
	}
	var problems []error
	for _, r := range written {
		problems = append(problems, r.Place.Err())
		r.Place.Forget()
	}
	return yamlfile.Join(problems)
}

func (r *Rule) check() {
	at := r.Place
	at.Key("name").Name(r.Name)
	r.KnownHubs.Limit(at.Key("hubs"), r.Hubs)
	r.checkWatch(at.Key("watch"))
	if r.Finalizer != "" {
		at.Key("finalizer").QualifiedName(r.Finalizer)
		if !strings.Contains(r.Finalizer, "/") {
			at.Key("finalizer").Errorf("%q needs a domain; did you mean %q?", r.Finalizer, "sexton.dev/"+r.Finalizer)
		}
	}
	if !r.Budget.None && (r.Budget.Tasks < 1 || r.Budget.Tasks > 10_000 || r.Budget.Per.Duration <= 0) {
		at.Key("budget").Errorf("needs tasks from 1 to 10000 and a period in per; \"budget: none\" turns it off")
	}
	if objects := at.Key("budget").Key("objects"); objects.IsSet() && r.Budget.Objects < 1 {
		objects.Errorf("must be at least 1; leave the key out for no limit")
	}
	if missed := at.Key("onMissedDelete"); missed.IsSet() {
		missed.OneOf(r.OnMissedDelete, policy.RunMissed, policy.HoldMissed)
	}
	at.Key("stuckAfter").Positive(r.StuckAfter)
	at.Key("retry").Key("initial").Positive(r.Retry.Initial)
	at.Key("retry").Key("max").Positive(r.Retry.Max)
	at.Key("retry").Key("giveUpAfter").Positive(r.Retry.GiveUpAfter)
}

// checkStart checks what starts a task, once the action is known.
func (r *Rule) checkStart() {
	at := r.Place
	switch trigger := r.Trigger; {
	case r.Expires(): // The action has checked that nothing else does.
	case !trigger.Delete && len(trigger.Maintenance) == 0:
		at.Key("trigger").Errorf("nothing would start a task; set delete, or list maintenance states")
	case len(trigger.Maintenance) > 0 && r.Watch.Maintenance == nil:
		at.Key("trigger").Key("maintenance").Errorf("needs watch.maintenance, which says where the state is kept")
	case !trigger.Delete && r.Finalizer != "":
		at.Key("finalizer").Errorf("needs trigger.delete, or nothing would ever remove it")
	case r.Delay.Duration > 0 && r.Action.Run == nil:
		at.Key("delay").Errorf("this rule has no tasks that could wait")
	}
}

func (r *Rule) checkWatch(at yamlfile.Place) {
	if len(r.Watch.Resources) == 0 {
		at.Key("resources").Errorf("is missing; list the owners' types, such as [tenants.example.com]")
	}
	r.checkFields(at)
	if m := r.Watch.Maintenance; m != nil {
		m.Check(at.Key("maintenance"))
	}
	for _, resource := range r.Watch.Resources {
		r.MayRead(at.Key("where"), resource, r.Watch.Where.ObjectReads()...)
		for _, part := range r.Watch.Maintenance.Reads() {
			r.MayRead(at.Key("maintenance"), resource, expr.Read{Path: part.Path})
		}
	}
}

func (s Set) checkAfter(r *Rule) {
	for i, name := range r.After {
		at := r.Place.Key("after").Index(i)
		switch first := s.Get(name); {
		case first == nil:
			at.Errorf("there is no rule %q; %s", name, text.Suggest(name, s.Written().Names()))
		case s.leadsTo(first, r, map[*Rule]bool{}):
			at.Errorf("%q and %q would wait for each other in a cycle", r.Name, name)
		case first.Expires():
			at.Errorf("%q deletes its owners, and that deletion starts this rule by itself; leave it out here", name)
		case first.DryRun && !r.DryRun:
			at.Errorf("%q is a dry run and does no work, so %q must be one too", name, r.Name)
		}
	}
}

func (s Set) leadsTo(from, to *Rule, seen map[*Rule]bool) bool {
	if from == nil || seen[from] {
		return false
	}
	seen[from] = true
	leadsThere := func(name string) bool { return s.leadsTo(s.Get(name), to, seen) }
	return from == to || slices.ContainsFunc(from.After, leadsThere)
}

func checkPair(earlier, r *Rule, stopped []string) {
	if earlier.Name == r.Name && r.Parent != nil {
		if earlier.Parent == nil {
			earlier.Place.Key("name").Errorf("%q is the name of the maintenance requests of rule %q",
				r.Name, r.Parent.Name)
		}
		return
	}
	if earlier.Name == r.Name {
		r.Place.Key("name").Errorf("two rules are named %q; give one a name of its own", r.Name)
		return
	}
	if earlier.Deleted() || r.Deleted() {
		return
	}
	for _, hubName := range r.sharesFinalizer(earlier) {
		if !slices.Contains(stopped, hubName) {
			r.Place.Key("finalizer").Errorf("rule %q also holds %s on %s of hub %q, and would release it early",
				earlier.Name, r.Finalizer, r.typeShared(earlier), hubName)
			return
		}
	}
}

// typeShared returns a type that both rules watch, or "".
func (r *Rule) typeShared(other *Rule) string {
	for _, resource := range r.Watch.Resources {
		if other.Watches(resource.String()) {
			return resource.String()
		}
	}
	return ""
}

// sharesFinalizer returns the hubs on which two rules hold one finalizer on one type, or nil.
func (r *Rule) sharesFinalizer(other *Rule) (hubs []string) {
	if r.Finalizer == "" || r.Finalizer != other.Finalizer || r.typeShared(other) == "" {
		return nil
	}
	for _, hubName := range r.Hubs {
		if other.AppliesTo(hubName) {
			hubs = append(hubs, hubName)
		}
	}
	return hubs
}

// Overlaps returns, by hub, why rules that select it cannot run there together.
func (s Set) Overlaps() map[string]string {
	overlaps, living := map[string]string{}, s.Where(func(r *Rule) bool { return !r.Deleted() })
	for i, r := range living {
		for _, earlier := range living[:i] {
			for _, hubName := range r.sharesFinalizer(earlier) {
				overlaps[hubName] = fmt.Sprintf("the rules %s and %s both select it, and both hold %s on %s; "+
					"change its labels or their hubSelector", earlier.Name, r.Name, r.Finalizer, r.typeShared(earlier))
			}
		}
	}
	return overlaps
}
