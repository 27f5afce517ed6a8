package target

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// Trace does the work of action.Action.Trace.
func (l List) Trace(ctx context.Context, a *action.Attempt, owners *hub.Type) (traces []action.Trace, failures error) {
	for _, t := range l {
		found, err := t.trace(ctx, a, owners)
		if t.Optional && hub.IsAbsent(err) {
			continue
		}
		traces = append(traces, found...)
		failures = errors.Join(failures, err)
	}
	return traces, failures
}

func (t *Target) trace(ctx context.Context, a *action.Attempt, owners *hub.Type) (traces []action.Trace, _ error) {
	query := action.Query{Hub: t.Hub, Resource: t.Resource, Content: t.Where.NeedsContent()}
	kind, err := a.Resolve(ctx, query)
	if err != nil {
		return nil, err
	}
	equations, obstacle := t.traceable(kind, owners)
	if obstacle != "" {
		return nil, fmt.Errorf("%s %w: %s", t.Resource, action.ErrOneWay, obstacle)
	}
	if t.Namespace.IsLiteral() && t.Namespace.String() != everyNamespace {
		query.Namespace = t.Namespace.String()
	}
	doubt := doubtAbout(equations, kind, owners)
	query.Where = func(object *hub.Object) (bool, error) {
		found, err := t.ownersOf(object, equations, a.Hub.Name, owners)
		for _, ref := range found {
			traces = append(traces, action.Trace{Dependent: object, Owner: ref, Doubt: doubt})
		}
		return false, err
	}
	_, err = a.List(ctx, query)
	return traces, err
}

var namespacePath = []string{"metadata", "namespace"}

// ownNamespace is where the dependents of a namespaced owner are, unless a target says otherwise.
var ownNamespace = sync.OnceValue(func() (template expr.Template) {
	_ = template.UnmarshalText([]byte("${owner.namespace}")) // It compiles.
	return template
})

// equations returns what ties a dependent's fields to its owner's, and any template that
// cannot be read backwards.
func (t *Target) equations(kind, owners *hub.Type) (equations []expr.Equation, oneWay string) {
	equations = t.Where.Equations()
	add := func(template expr.Template, path ...string) {
		pattern, ok := template.Pattern()
		if !ok {
			oneWay = template.String()
		} else if template.IsSet() && template.String() != everyNamespace {
			equations = append(equations, expr.Equation{Path: path, Pattern: pattern})
		}
	}
	namespace := t.Namespace
	if kind.Namespaced && owners.Namespaced && !namespace.IsSet() {
		namespace = ownNamespace()
	}
	add(namespace, namespacePath...)
	add(t.Name, "metadata", "name")
	for _, key := range slices.Sorted(maps.Keys(t.MatchLabels)) {
		add(t.MatchLabels[key], "metadata", "labels", key)
	}
	return equations, oneWay
}

// traceable returns the equations that name a dependent's owner, or else why there are not enough.
// An item of a list is not enough, since it may name an owner of any other kind.
func (t *Target) traceable(kind, owners *hub.Type) (equations []expr.Equation, obstacle string) {
	equations, oneWay := t.equations(kind, owners)
	equations = slices.DeleteFunc(equations, func(e expr.Equation) bool { return !e.IsPlain() })
	has := func(field string) bool {
		return slices.ContainsFunc(equations, func(e expr.Equation) bool { return e.Has(field) })
	}
	switch {
	case oneWay != "":
		obstacle = oneWay + " is more than the owner's identity between literals"
	case t.LooseTie:
		obstacle = "its tie is loose"
	case !has("name") && !has("uid"):
		obstacle = "no one field of theirs equals something made of the owner's name or uid"
	case has("name") && owners.Namespaced && !has("namespace"):
		obstacle = "nothing in them gives the owner's namespace"
	case t.Hub != "" && !has("hub") && t.severalHubs:
		obstacle = "the owner may be on another of the rule's hubs"
	}
	return equations, obstacle
}

// doubtAbout weighs a tie. When a bare name or namespace is all of it, any object of
// the type reads as someone's. That is only true of a type that exists to serve
// such owners, which one from the same project is taken to do.
func doubtAbout(equations []expr.Equation, kind, owners *hub.Type) string {
	for _, e := range equations {
		place := len(e.Path) == 2 && e.Path[0] == "metadata"
		if e.Has("uid") || e.Has("name") && (!place || len(e.Pattern) > 1) {
			return ""
		}
	}
	project := domain(kind.Resource.Group)
	if project != "" && project != "k8s.io" && project == domain(owners.Resource.Group) {
		return ""
	}
	return "only a name or a namespace suggests that there was one"
}

// domain returns the last two labels of an API group, or "" if it has fewer.
func domain(group string) string {
	labels := strings.Split(group, ".")
	if len(labels) < 2 {
		return ""
	}
	return strings.Join(labels[len(labels)-2:], ".")
}

var uidShape = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// ownersOf returns each owner for which Find would select the object.
func (t *Target) ownersOf(
	object *hub.Object, equations []expr.Equation, hubName string, owners *hub.Type,
) (found []events.Ref, _ error) {
	fields, err := object.Fields()
	if err != nil {
		return nil, err
	}
	readings := []expr.Reading{{"hub": hubName, "kind": owners.Kind}}
	for _, e := range equations {
		value, _, _ := unstructured.NestedString(fields, e.Path...)
		if slices.Equal(e.Path, namespacePath) && e.Has("name") && policy.IsSystemNamespace(value) {
			return nil, nil
		}
		var next []expr.Reading
		for _, known := range readings {
			next = append(next, e.Read(value, known)...)
		}
		readings = next
	}
	for _, reading := range readings {
		ref := events.Ref{
			Resource: owners.Resource.String(), Kind: owners.Kind,
			Namespace: reading["namespace"], Name: reading["name"], UID: reading["uid"],
		}
		if ref.UID != "" && !uidShape.MatchString(ref.UID) ||
			ref.Name != "" && len(validation.IsDNS1123Subdomain(ref.Name)) > 0 ||
			ref.Namespace != "" && (!owners.Namespaced || len(validation.IsDNS1123Label(ref.Namespace)) > 0) {
			continue
		}
		selected, err := rule.Satisfies(t.Where, expr.Owner{Hub: hubName, Object: events.Object{Ref: ref}}, object)
		if err != nil {
			return nil, err
		}
		if selected {
			found = append(found, ref)
		}
	}
	return found, nil
}
