package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/text"
)

// wanted is an object as a user names it. Without a namespace, it may be in any.
type wanted struct{ word, namespace, name string }

func parseWanted(args []string, namespace string) (wanted, error) {
	word, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if word == "" || name == "" {
		return wanted{}, errors.New("name an object as RESOURCE/NAME, such as managedcluster/prod-1")
	}
	return wanted{word: word, namespace: namespace, name: name}, nil
}

// matches is what one hub has under a name.
type matches struct {
	// types are those that the word may stand for, and objects what they have.
	types   []*hub.Type
	objects []*hub.Object
	// namespace is set if only that one was searched.
	namespace string
	// unread is why something could not be searched.
	unread error
}

// on looks in every type of a hub that the word names. Where the user may not look in all
// namespaces, it looks in the context's.
func (w wanted) on(ctx context.Context, h *hub.Hub, watched []hub.Resource) matches {
	resources, err := h.LookupServed(ctx, w.word, watched)
	found := matches{namespace: w.namespace, unread: err}
	for _, resource := range resources {
		kind, err := h.Resolve(ctx, resource)
		if err != nil {
			found.unread = errors.Join(found.unread, err)
			continue
		}
		objects, err := kind.Lookup(ctx, w.namespace, w.name)
		if apierrors.IsForbidden(err) && kind.Namespaced && w.namespace == "" {
			found.namespace = h.ContextNamespace()
			objects, err = kind.Lookup(ctx, found.namespace, w.name)
		}
		found.types = append(found.types, kind)
		found.objects = append(found.objects, objects...)
		found.unread = errors.Join(found.unread, err)
		if resource.Group == "" && err == nil && len(objects) > 0 {
			break // The core group comes first and wins, as it does in kubectl.
		}
	}
	return found
}

// prefer drops the objects that do not pass, unless none does.
func (m *matches) prefer(passes func(*hub.Object) bool) {
	if slices.ContainsFunc(m.objects, passes) {
		m.objects = slices.DeleteFunc(m.objects, func(object *hub.Object) bool { return !passes(object) })
	}
}

// absent describes the object that was looked for.
func (m matches) absent(name string) events.Ref {
	ref := events.Ref{Resource: m.types[0].Resource.String(), Kind: m.types[0].Kind, Name: name}
	if m.types[0].Namespaced {
		ref.Namespace = m.namespace
	}
	return ref
}

// withGroup names an object so that it cannot be taken for one of another type.
func withGroup(object events.Ref) string {
	return object.String() + mark(strings.Contains(object.Resource, "."), object.Resource)
}

// find returns the one object that RESOURCE/NAME or RESOURCE NAME stands for. Its
// Live is nil if no hub has it.
func (d direct) find(ctx context.Context, args []string, namespace string) (inspect.Case, error) {
	w, err := parseWanted(args, namespace)
	if err != nil {
		return inspect.Case{}, err
	}
	var present, absent []inspect.Case
	var unknown, unread error
	for _, planner := range d.planners {
		found := d.findOn(ctx, planner, w)
		for _, object := range found.objects {
			present = append(present, inspect.Case{Planner: planner, Ref: object.Ref(), Live: object})
		}
		switch {
		case len(found.types) == 0 && (errors.Is(found.unread, hub.ErrBadName) || hub.IsAbsent(found.unread)):
			unknown = found.unread
		case found.unread != nil:
			unread = errors.Join(unread, found.unread)
		default:
			absent = append(absent, inspect.Case{Planner: planner, Ref: found.absent(w.name)})
		}
	}
	switch {
	case len(present) > 1:
		return inspect.Case{}, ambiguous(present)
	case len(present) == 1:
		if unread != nil {
			say(d.notes, "Not searched: %s", text.Redact(unread.Error()))
		}
		return present[0], nil
	case unread != nil || len(absent) == 0:
		return inspect.Case{}, cmp.Or(unread, unknown)
	}
	return absent[0], nil
}

// findOn prefers what is in the context's namespace, and then a type that a rule watches.
func (d direct) findOn(ctx context.Context, planner inspect.Planner, w wanted) matches {
	rules := planner.Rules.On(planner.Hub.Name)
	found := w.on(ctx, planner.Hub, rules.Resources())
	all := slices.Clone(found.objects)
	if w.namespace == "" && !d.allNamespaces {
		home := planner.Hub.ContextNamespace()
		found.prefer(func(o *hub.Object) bool { return o.Namespace == "" || o.Namespace == home })
	}
	found.prefer(func(o *hub.Object) bool { return len(rules.Watching(o.Type.Resource.String())) > 0 })
	if found.namespace != w.namespace && len(all) == 0 {
		say(d.notes, "You may not look in all namespaces, so only %s was searched; -n names another.", found.namespace)
	}
	if len(found.objects) != 1 {
		return found
	}
	chosen := found.objects[0]
	var others []string
	for _, other := range all {
		if other != chosen {
			others = append(others, withGroup(other.Ref()))
		}
	}
	if len(others) > 0 {
		say(d.notes, "This is %s. The name also fits %s.", withGroup(chosen.Ref()), text.List(others, 3))
	} else if len(found.types) > 1 {
		say(d.notes, "%q names several types. This is %s.", w.word, withGroup(chosen.Ref()))
	}
	return found
}

func ambiguous(cases []inspect.Case) error {
	places := make([]string, len(cases))
	for i, c := range cases {
		places[i] = withGroup(c.Ref) + " on hub " + c.Hub.Name
	}
	return fmt.Errorf("the name is ambiguous; add the type's group, or pass --hub or -n, for one of %s",
		text.List(places, 5))
}
