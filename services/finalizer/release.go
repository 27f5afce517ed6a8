package finalizer

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/target"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Release is the release section of a rule.
type Release struct {
	Targets    target.List       `yaml:"targets" doc:"The owner's objects, in any order. Their finalizers are removed once they are terminating."`
	APIGroups  []string          `yaml:"apiGroups" doc:"For a Namespace, if there are no targets: Sexton searches it for every type in these API groups. core is the core group, and * is all groups."`
	Self       bool              `yaml:"self" doc:"With true, the owner itself is a target, and targets may be left out. Default: false."`
	Finalizers []string          `yaml:"finalizers" doc:"The finalizers to remove, each by its full name. Wildcards and the rules' own finalizers are refused."`
	ForceAfter yamlfile.Duration `yaml:"forceAfter" doc:"How long to wait before removing them, from when the task first saw the object terminating. Default: 5m."`

	at yamlfile.Place
}

func (r *Release) build(of *rule.Rule, at yamlfile.Place) action.Action {
	r.at = at
	// An empty list of targets must not fall back on the whole Namespace.
	if !r.searchesNamespace() && !r.Self || at.Key("targets").IsSet() {
		r.Targets.Check(of, at.Key("targets"))
	}
	for i, target := range r.Targets {
		if target.Propagation != "" {
			at.Key("targets").Index(i).Key("propagation").Errorf("is for gc; release deletes nothing")
		}
	}
	r.checkGroups(of, at.Key("apiGroups"))
	if len(r.Finalizers) == 0 {
		at.Key("finalizers").Errorf("is missing or empty; list the finalizers to remove in the configuration file, " +
			"as in release: {finalizers: [example.com/cleanup]}")
	}
	for i, name := range r.Finalizers {
		at := at.Key("finalizers").Index(i)
		switch {
		case strings.ContainsAny(name, "*?"):
			at.Errorf("%q has a wildcard; name each finalizer in full", name)
		case name == "kubernetes":
			at.Errorf("%q is a Namespace's own finalizer, and removing it would orphan the contents; "+
				"list theirs instead", name)
		case slices.Index(r.Finalizers, name) < i:
			at.Errorf("%q is listed twice", name)
		default:
			at.QualifiedName(name)
		}
	}
	uses := r.Targets.Uses("patch")
	for _, resource := range of.Watch.Resources {
		if r.Self {
			uses = append(uses, action.Use{Resource: resource, Verbs: []string{"patch"}})
		}
	}
	return action.Action{
		Run: r.run, Trace: r.trace, CheckScope: r.Targets.CheckScope, Replayable: true, LateArrivals: true,
		Uses: uses, Access: r.access(), Forces: r.Finalizers, HoldsMissed: true, PausesByObject: true,
		// Neither the owner nor a Namespace's contents can be orphaned.
		RunsWhenKept: len(r.Targets) == 0,
	}
}

func (r *Release) checkAmong(all rule.Set) {
	for _, other := range all {
		if i := slices.Index(r.Finalizers, other.Finalizer); i >= 0 {
			r.at.Key("finalizers").Index(i).Errorf("%q belongs to rule %q, which removes it when its work is done",
				other.Finalizer, other.Name)
		}
	}
}

func (r *Release) access() (access []hub.Access) {
	// An Event is recorded on the hub of the object that was forced.
	for _, target := range r.Targets {
		recording := hub.CanRecordEvents()
		recording.Hub = target.Hub
		access = append(access, recording)
	}
	if r.Self {
		access = append(access, hub.CanRecordEvents())
	}
	if r.searchesNamespace() {
		for _, group := range r.groups() {
			contents := hub.Resource{Group: group, Plural: "*"}
			access = append(access, contents.Can("list", "watch", "patch"), hub.CanRecordEvents())
		}
	}
	return access
}

func (r *Release) run(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	if r.searchesNamespace() && a.Live == nil {
		return action.Done("Released", "the Namespace is gone"), nil
	}
	p, err := converge(ctx, a, r.reconcile)
	if err != nil {
		return action.Outcome{}, err
	}
	return p.outcome()
}

func (r *Release) reconcile(ctx context.Context, p *pass) error {
	find := r.findTargets
	if r.searchesNamespace() {
		find = r.findContents
	}
	found, err := find(ctx, p)
	if err != nil {
		return err
	}
	owner, err := r.findOwner(ctx, p)
	if err != nil {
		return err
	}
	found = append(found, owner...)
	// Two targets may select one object, and two types may serve it.
	seen := sets.New[types.UID]()
	live, terminating := byState(filter(found, func(object *hub.Object) bool {
		first := !seen.Has(object.UID)
		seen.Insert(object.UID)
		return first && r.concerns(object)
	}))
	p.leave(live)
	return p.force(ctx, terminating, r.ForceAfter.Duration, r.Finalizers...)
}

// concerns reports whether the object is one to release, or is stuck on something
// else that the task should name.
func (r *Release) concerns(object *hub.Object) bool {
	return slices.ContainsFunc(r.Finalizers, object.HasFinalizer) || object.Terminating() && len(object.Finalizers) > 0
}

func (r *Release) findTargets(ctx context.Context, p *pass) (all []*hub.Object, _ error) {
	for _, target := range r.Targets {
		found, err := target.FindToRelease(ctx, p.Attempt, r.concerns)
		if err := p.tolerateRead(err); err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// findOwner returns the owner as it is now, if the rule releases it and a listed finalizer holds it.
func (r *Release) findOwner(ctx context.Context, p *pass) ([]*hub.Object, error) {
	if p.Live == nil || !p.Live.Terminating() {
		return nil, nil
	}
	if !r.Self {
		if i := slices.IndexFunc(r.Finalizers, p.Live.HasFinalizer); i >= 0 {
			p.holdsOwner = r.Finalizers[i]
		}
		return nil, nil
	}
	return p.Dependents(ctx, action.Query{
		Resource: p.Live.Type.Resource, Selection: hub.Selection{Namespace: p.Owner.Namespace, Name: p.Owner.Name},
		OwnerIsTarget: true, Reads: p.Live.Basis(), Content: true,
		Where: func(object *hub.Object) (bool, error) {
			return object.UID == p.Live.UID && slices.ContainsFunc(r.Finalizers, object.HasFinalizer), nil
		},
	})
}
