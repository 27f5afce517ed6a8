// Package target is the part of a rule that says which objects depend on an owner.
package target

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const (
	everyNamespace = "*"
	foreground     = "foreground"
)

// Target selects the dependents of one type.
type Target struct {
	Resource    hub.Resource             `yaml:"resource" doc:"The dependents' type, as plural.group or group/version/plural. If it is not served, the task waits and says so."`
	Hub         string                   `yaml:"hub" doc:"The hub where the dependents live. The task waits while that hub is away or paused. Default: the owner's."`
	Namespace   expr.Template            `yaml:"namespace" doc:"A template such as ${owner.name}, or * for all namespaces. Default: the owner's."`
	Name        expr.Template            `yaml:"name" doc:"A template for the dependent's name."`
	MatchLabels map[string]expr.Template `yaml:"matchLabels" doc:"Labels that the dependents have, with templates as values."`
	Where       expr.Condition           `yaml:"where" doc:"A CEL condition on the candidate, as object."`
	Optional    bool                     `yaml:"optional" doc:"Pass over a type that is not installed, instead of waiting for it."`
	LooseTie    bool                     `yaml:"looseTie" doc:"Accept a target that is not tied to one owner, and delete its objects whoever else has them."`
	Propagation string                   `yaml:"propagation" doc:"For gc. With foreground, an object counts as gone only when what it owns is, such as a Job's Pods. Default: background."`

	at yamlfile.Place
	// rule is the one that has the target, and siblings are all its targets of the same type on the same hub.
	rule     *rule.Rule
	siblings List
	// severalHubs says that the rule has owners on more than one hub.
	severalHubs bool
	// reads is what decides on one of its objects.
	reads hub.Basis
	// index and mayTrail are those of its query.
	index    *expr.Index
	mayTrail bool
}

// List is a rule's targets, in order.
type List []*Target

// Check reports what is wrong with the targets.
func (l List) Check(r *rule.Rule, at yamlfile.Place) {
	if len(l) == 0 {
		at.Errorf("is missing or empty; list the dependents' types")
	}
	for i, t := range l {
		t.at, t.rule, t.severalHubs = at.Index(i), r, r.SeveralHubs()
		t.siblings = slices.DeleteFunc(slices.Clone(l), func(other *Target) bool {
			return other.Resource.String() != t.Resource.String() || other.Hub != t.Hub
		})
		t.check(r)
		t.noteReads(r)
		// What is kept decides whether a Namespace goes, so such a rule goes by no list that may be behind.
		if !slices.ContainsFunc(l, func(other *Target) bool { return other.Resource.HoldsObjects() }) {
			t.index, t.mayTrail = t.Where.Index(), true
		}
	}
}

// AlsoRead says that the action reads this part of each dependent.
func (l List) AlsoRead(part hub.Part) {
	for _, t := range l {
		t.reads = append(t.reads, part)
	}
}

// noteReads takes in the siblings too, since any of them may select an object for another owner.
func (t *Target) noteReads(r *rule.Rule) {
	r.Reads = append(r.Reads, rule.BasisOf(t.Namespace.OwnerReads(), t.Name.OwnerReads(), t.Where.OwnerReads())...)
	for _, value := range t.MatchLabels {
		r.Reads = append(r.Reads, rule.BasisOf(value.OwnerReads())...)
	}
	t.reads = hub.Basis{}
	for _, sibling := range t.siblings {
		t.reads = append(t.reads, rule.BasisOf(sibling.Where.ObjectReads())...)
		for key := range sibling.MatchLabels {
			t.reads = append(t.reads, hub.Label(key))
		}
	}
}

func (t *Target) check(r *rule.Rule) {
	if t.Resource.Plural == "" {
		t.at.Key("resource").Errorf("is missing")
	}
	if t.Propagation != "" {
		t.at.Key("propagation").OneOf(t.Propagation, "background", foreground)
	}
	r.MayRead(t.at.Key("where"), t.Resource, t.Where.ObjectReads()...)
	if t.Hub != "" {
		r.KnownHubs.Check(t.at.Key("hub"), t.Hub)
		if t.severalHubs && !t.LooseTie && !t.tie().Has(expr.TieHub|expr.TieUID|expr.TieField) {
			t.at.Key("hub").Errorf("owners of one name on different hubs would share these dependents; " +
				"give the rule one hub, tie them to ${owner.hub} or ${owner.uid} as well, or say looseTie: true")
		}
	}
	namespace := t.Namespace.String()
	namesOne := t.Namespace.IsSet() && t.Namespace.IsLiteral() && namespace != everyNamespace
	if namesOne && len(validation.IsDNS1123Label(namespace)) > 0 {
		t.at.Key("namespace").Errorf("%q is not a namespace, \"*\" or a template like ${owner.name}", namespace)
	}
	if t.Namespace.ReadsEditable() || t.Resource.HoldsObjects() && t.Name.ReadsEditable() {
		risk := errors.New("the namespace comes from the owner's labels, annotations or fields, " +
			"so whoever may edit an owner can aim this target at any other namespace")
		r.Warnings = append(r.Warnings, t.at.Wrap(risk).Error())
	}
	for _, key := range slices.Sorted(maps.Keys(t.MatchLabels)) {
		at := t.at.Key("matchLabels").Key(key)
		at.QualifiedName(key)
		if value := t.MatchLabels[key]; value.IsLiteral() && len(validation.IsValidLabelValue(value.String())) > 0 {
			at.Errorf("%q is not a label's value", value)
		}
	}
	if !t.LooseTie && !t.tie().Has(expr.TieName|expr.TieUID|expr.TieField) {
		t.at.Errorf("nothing ties this target to one owner, so it could select every owner's objects; " +
			"put ${owner.name}, ${owner.uid} or one of owner.fields in its namespace, name or matchLabels, " +
			"compare with one using == in where, or say looseTie: true")
	}
}

func (t *Target) tie() expr.Tie {
	tie := t.Namespace.Tie() | t.Name.Tie() | t.Where.Tie()
	for _, value := range t.MatchLabels {
		tie |= value.Tie()
	}
	return tie
}

// CheckScope refuses a target that leaves a namespaced owner's namespace by name
// alone, since a namesake in another namespace would share its dependents. A field is no name: it
// means the same everywhere, and owners that have one value are meant to share.
func (l List) CheckScope(namespacedOwner bool) error {
	for _, t := range l {
		if namespacedOwner && t.Namespace.IsSet() {
			if err := t.checkLeaving(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Target) checkLeaving() error {
	if t.LooseTie || t.tie().Has(expr.TieNamespace|expr.TieUID|expr.TieField) {
		return nil
	}
	return t.at.Wrap(fmt.Errorf("the owner is namespaced and these %s are outside its namespace; "+
		"tie them to ${owner.namespace} or ${owner.uid} as well, or say looseTie: true", t.Resource))
}

// Uses returns the targets' types, for an action that needs these verbs on them
// besides list and watch.
func (l List) Uses(verbs ...string) []action.Use {
	uses := make([]action.Use, len(l))
	for i, t := range l {
		uses[i] = action.Use{Hub: t.Hub, Resource: t.Resource, Verbs: verbs}
	}
	return uses
}

// Find returns the owner's dependents of this target; see Attempt.Dependents.
func (t *Target) Find(ctx context.Context, a *action.Attempt) ([]*hub.Object, error) {
	return t.find(ctx, a, action.Query{}, func(*hub.Object) bool { return true })
}

// FindToRelease is Find for an action that changes only terminating objects, and only those that pass.
func (t *Target) FindToRelease(
	ctx context.Context, a *action.Attempt, pass func(*hub.Object) bool,
) ([]*hub.Object, error) {
	return t.find(ctx, a, action.Query{HandlesPause: true}, pass)
}

func (t *Target) find(
	ctx context.Context, a *action.Attempt, query action.Query, pass func(*hub.Object) bool,
) ([]*hub.Object, error) {
	query.Hub, query.Resource, query.Steered, query.Reads = t.Hub, t.Resource, t.steered(), t.reads
	query.Foreground, query.Index, query.MayTrail = t.Propagation == foreground, t.index, t.mayTrail
	query.Content = slices.ContainsFunc(t.siblings, func(other *Target) bool { return other.Where.NeedsContent() })
	kind, err := a.Resolve(ctx, query)
	var found []*hub.Object
	if err == nil {
		query.Selection, err = t.selection(a.Vars(), kind)
		if errors.Is(err, expr.ErrEmptyField) {
			return nil, nil // The owner has no such thing.
		}
		if err != nil {
			return nil, action.Permanent(err)
		}
		query.Where = func(object *hub.Object) (bool, error) {
			holds, err := rule.Satisfies(t.Where, a.Vars(), object)
			return holds && pass(object), err
		}
		if !t.LooseTie {
			others := &claims{target: t, a: a, kind: kind}
			query.Claimant = func(object *hub.Object) (string, error) { return others.claimant(ctx, object) }
		}
		found, err = a.Dependents(ctx, query)
	}
	if t.Optional && hub.IsAbsent(err) {
		return nil, nil
	}
	return found, err
}

// steered reports whether it depends on the owner which namespace is searched.
func (t *Target) steered() bool {
	return !t.Namespace.IsLiteral() || slices.ContainsFunc(slices.Concat(t.Where.Branches()...), func(e expr.Equation) bool {
		return slices.Equal(e.Path, namespacePath) && e.Names()
	})
}

func (t *Target) selection(vars expr.Owner, kind *hub.Type) (selection hub.Selection, err error) {
	selection.Namespace, err = t.namespace(vars, kind)
	if err != nil {
		return selection, err
	}
	selection.Name, err = t.Name.Render(vars)
	if err != nil {
		return selection, err
	}
	for key, template := range t.MatchLabels {
		value, err := template.Render(vars)
		if err != nil {
			return selection, err
		}
		if problems := validation.IsValidLabelValue(value); len(problems) > 0 {
			return selection, fmt.Errorf("%s gives %q, which cannot be a label's value: %s",
				template, value, problems[0])
		}
		if selection.Labels == nil {
			selection.Labels = map[string]string{}
		}
		selection.Labels[key] = value
	}
	return selection, nil
}

// namespace returns the namespace to look in, or "" for the whole cluster.
func (t *Target) namespace(vars expr.Owner, kind *hub.Type) (string, error) {
	switch written := t.Namespace.String(); {
	case !kind.Namespaced && written != "" && written != everyNamespace:
		return "", fmt.Errorf("%s is not namespaced, so namespace: %s would not narrow it", t.Resource, written)
	case !kind.Namespaced && vars.Namespace != "":
		return "", t.checkLeaving()
	case !kind.Namespaced || written == everyNamespace:
		return "", nil
	case written == "" && vars.Namespace == "":
		return "", fmt.Errorf("%s has no namespace, so the target for %s must give one, or \"*\"", vars.Ref, t.Resource)
	case written == "":
		return vars.Namespace, nil
	}
	namespace, err := t.Namespace.Render(vars)
	// An owner's name may have dots. No namespace has, so that one is simply empty.
	if err == nil && len(validation.IsDNS1123Subdomain(namespace)) > 0 {
		err = fmt.Errorf("%s gives %q, which cannot be a namespace", t.Namespace, namespace)
	}
	return namespace, err
}
