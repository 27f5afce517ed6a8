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
	branches, oneWay := t.branches(kind, owners)
	for _, equations := range branches {
		if obstacle := t.obstacle(equations, oneWay, owners); obstacle != "" {
			return nil, fmt.Errorf("%s %w: %s", t.Resource, action.ErrOneWay, obstacle)
		}
	}
	if t.Namespace.IsLiteral() && t.Namespace.String() != everyNamespace {
		query.Namespace = t.Namespace.String()
	}
	query.Where = func(object *hub.Object) (bool, error) {
		for _, equations := range branches {
			found, err := t.ownersOf(object, equations, a.Hub.Name, owners)
			if err != nil {
				return false, err
			}
			traces = append(traces, found...)
		}
		return false, nil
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

// branches returns what ties a dependent's fields to its owner's, for each way through the
// target's where. It also returns any template that cannot be read backwards.
func (t *Target) branches(kind, owners *hub.Type) (branches [][]expr.Equation, oneWay string) {
	var equations []expr.Equation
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
	for _, branch := range t.Where.Branches() {
		branches = append(branches, slices.Concat(branch, equations))
	}
	return branches, oneWay
}

// obstacle says why equations are not enough to name a dependent's owner, or returns "".
func (t *Target) obstacle(equations []expr.Equation, oneWay string, owners *hub.Type) string {
	has := func(field string) bool {
		return slices.ContainsFunc(equations, func(e expr.Equation) bool { return e.Has(field) })
	}
	switch {
	case oneWay != "":
		return oneWay + " is more than the owner's identity between literals"
	case t.LooseTie:
		return "its tie is loose"
	case !slices.ContainsFunc(equations, expr.Equation.Names) && !has("uid"):
		return "no one field of theirs equals something made of the owner's name, uid or fields"
	case has("name") && owners.Namespaced && !has("namespace"):
		return "nothing in them gives the owner's namespace"
	case t.Hub != "" && !has("hub") && t.severalHubs:
		return "the owner may be on another of the rule's hubs"
	}
	return ""
}

// doubtAbout weighs a tie. When a bare name or namespace is all of it, any object of
// the type reads as someone's. That is only true of a type that exists to serve
// such owners, which one from the same project is taken to do. An item of a list may
// name a thing of any other kind, unless the condition says more about that item.
func doubtAbout(equations []expr.Equation, kind, owners *hub.Type) string {
	inList := false
	for _, e := range equations {
		place := len(e.Path) == 2 && e.Path[0] == "metadata"
		narrows := func(other expr.Equation) bool { return e.SharesItem(other) && !other.Names() && !other.Has("uid") }
		switch {
		case !e.Has("uid") && (!e.Names() || place && len(e.Pattern) == 1):
		case e.IsPlain() || len(e.Pattern) > 1 || slices.ContainsFunc(equations, narrows):
			return ""
		default:
			inList = true
		}
	}
	if inList {
		return "only an item of a list suggests that there was one, and it may name something else"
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

// maxTraced bounds the owners that one object is read as having.
const maxTraced = 4096

// ownersOf returns a trace to each owner for which Find would select the object.
func (t *Target) ownersOf(
	object *hub.Object, equations []expr.Equation, hubName string, owners *hub.Type,
) (found []action.Trace, _ error) {
	fields, err := object.Fields()
	if err != nil {
		return nil, err
	}
	readings := []expr.Reading{{"hub": hubName, "kind": owners.Kind}}
	for _, e := range equations {
		if slices.Equal(e.Path, namespacePath) && e.Names() && policy.IsSystemNamespace(object.Namespace) {
			return nil, nil
		}
		var next []expr.Reading
		for _, value := range slices.Compact(slices.Sorted(slices.Values(e.Values(fields)))) {
			for _, known := range readings {
				next = append(next, e.Read(value, known)...)
			}
			if len(next) > maxTraced {
				return nil, fmt.Errorf("%s could have more than %d owners", object.Ref(), maxTraced)
			}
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
		owner := events.Object{Ref: ref, Fields: t.rule.Watch.Fields.With(reading.Fields())}
		selected, err := rule.Satisfies(t.Where, t.rule.Vars(hubName, owner), object)
		if err != nil {
			return nil, err
		}
		if selected {
			doubt := doubtAbout(equations, object.Type, owners)
			found = append(found, action.Trace{Dependent: object, Owner: ref, Fields: reading.Fields(), Doubt: doubt})
		}
	}
	return found, nil
}
