package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/text"
)

// hubPatience is how long a request waits for a hub. An explanation then goes by the tasks alone.
const hubPatience = 15 * time.Second

func (a *api) whyRoutes() []route {
	return []route{
		get(route{path: "/v1/why", summary: "Explain why an object is still there", query: map[string]string{
			"task":      "A task's ID, for its owner; instead of the other parameters",
			"hub":       "The object's hub, if more than one has the name",
			"resource":  "The object's type: a kind, a plural or a short name",
			"namespace": "The object's namespace, if more than one has the name",
			"name":      "The object's name",
		}}, a.why),
		get(route{path: "/v1/work", summary: "Get the rules and tasks that concern an object", query: map[string]string{
			"resource":  "The object's type, as plural.group",
			"namespace": "The object's namespace",
			"name":      "The object's name",
			"uid":       "The object's UID, which also tells its hub",
			"cluster":   "The UID of its cluster's kube-system namespace, for an object that no task names",
		}}, a.work),
	}
}

func (a *api) planner(hubName string) (inspect.Planner, error) {
	client, err := a.Manager.Clients.Get(hubName)
	return inspect.Planner{Spec: a.state().Spec, Clients: a.Manager.Clients, Hub: client}, err
}

func (a *api) why(r *request) (why apiv1.Why, err error) {
	named := events.Ref{Resource: r.param("resource"), Namespace: r.param("namespace"), Name: r.param("name")}
	hubName := r.param("hub")
	if id := r.param("task"); id != "" {
		t, err := a.findTask(r, id)
		if err != nil {
			return why, err
		}
		named, hubName = t.Owner.Ref, t.Hub
	}
	if named.Resource == "" || named.Name == "" {
		return why, apiv1.Errorf(http.StatusBadRequest, "give a task, or a resource and a name")
	}
	if err := checkName(named); err != nil {
		return why, err
	}
	hubs, err := a.hubsFor(r, hubName)
	if err != nil {
		return why, err
	}
	found, err := a.findCase(r.Context(), hubs, named)
	if err != nil {
		return why, err
	}
	return a.explain(r, found)
}

func (a *api) explain(r *request, found inspect.Case) (apiv1.Why, error) {
	if err := a.completeCase(r, &found); err != nil {
		return apiv1.Why{}, err
	}
	found.Ask = func(_ context.Context, object *hub.Object) (apiv1.Work, bool) {
		work, err := a.workOn(r, found.Planner, object.Ref(), object)
		return work, err == nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), hubPatience)
	defer cancel()
	return found.Why(ctx), nil
}

func checkName(named events.Ref) error {
	problems := len(content.IsPathSegmentName(named.Name)) + len(content.IsPathSegmentName(named.Namespace))
	if len(named.Name+named.Namespace) > 512 || problems > 0 {
		return apiv1.Errorf(http.StatusBadRequest, "%q cannot be an object's name, or its namespace cannot",
			text.Clip(named.Name, 100))
	}
	return nil
}

// completeCase adds the hub's status, and the tasks of which the object is a dependent. Every
// task that an answer shows passes through here.
func (a *api) completeCase(r *request, c *inspect.Case) (err error) {
	c.Server.Hub, _, err = a.hubStatus(r.Context(), c.Hub.Name)
	if err != nil {
		return err
	}
	hubs, err := a.hubsFor(r, "")
	if err != nil {
		return err
	}
	object := c.Ref
	if c.Live != nil && object.UID == "" {
		object = c.Live.Ref()
	}
	// A task may work on another hub than its own. There, only the UID can tell.
	c.Server.Others = a.index.Select(func(t *apiv1.Task) bool {
		return slices.Contains(hubs, t.Hub) && inspect.Relation(t, object) != "" &&
			(t.Hub == c.Hub.Name || mentions(t, object.UID))
	})
	for _, tasks := range [][]*apiv1.Task{c.Server.Tasks, c.Server.Others} {
		for i, t := range tasks {
			tasks[i] = a.shownTask(r.caller, t)
		}
	}
	return nil
}

// findCase returns the one place where a name is in use, or else where it was.
func (a *api) findCase(ctx context.Context, hubs []string, named events.Ref) (inspect.Case, error) {
	cases, failures := make([][]inspect.Case, len(hubs)), make([]error, len(hubs))
	var unopened error
	var reading sync.WaitGroup
	for i, name := range hubs {
		planner, err := a.planner(name)
		if err != nil {
			unopened = err
			continue
		}
		reading.Go(func() { cases[i], failures[i] = a.casesOn(ctx, planner, named) })
	}
	reading.Wait()
	all := slices.Concat(cases...)
	for _, err := range failures {
		if err != nil && (len(all) == 0 || !errors.Is(err, hub.ErrBadName)) {
			return inspect.Case{}, err
		}
	}
	var used []inspect.Case
	var places []string
	for _, c := range all {
		if c.Live != nil || c.Server.Entry != nil || len(c.Server.Tasks) > 0 {
			used = append(used, c)
			places = append(places, c.Ref.String()+" on hub "+c.Hub.Name)
		}
	}
	if len(used) > 1 {
		return inspect.Case{}, apiv1.Errorf(http.StatusConflict,
			"the name is ambiguous; give the hub or the namespace of one of %s", text.List(places, 5))
	}
	// A hub that is away may have it, so "does not exist" would say too much.
	if len(used) == 0 && unopened != nil {
		return inspect.Case{}, unopened
	}
	if len(all) == 0 {
		return inspect.Case{}, apiv1.Errorf(http.StatusNotFound, "this server has no hub that you may use")
	}
	unread := slices.DeleteFunc(slices.Clone(all), func(c inspect.Case) bool { return c.Unread == nil })
	return slices.Concat(used, unread, all)[0], nil
}

// casesOn returns a case for each namespace in which a hub knows the name, and at
// least one.
func (a *api) casesOn(
	ctx context.Context, planner inspect.Planner, named events.Ref,
) (cases []inspect.Case, _ error) {
	hubName := planner.Hub.Name
	reading, cancel := context.WithTimeout(ctx, hubPatience)
	defer cancel()
	resource, err := hub.ParseResource(named.Resource)
	if named.UID == "" { // A task's owner may be of a type that no rule watches any more.
		resource, err = planner.Hub.Lookup(reading, named.Resource, a.state().Rules.On(hubName).Resources())
	}
	if err != nil {
		return nil, err
	}
	named.Resource = resource.String()
	live, unread := a.readNamed(reading, planner.Hub, resource, &named)
	tasks, err := a.selectTasks([]string{hubName}, func(t *apiv1.Task) bool {
		return t.Owner.Resource == named.Resource && t.Owner.Name == named.Name &&
			cmp.Or(named.Namespace, t.Owner.Namespace) == t.Owner.Namespace
	})
	if err != nil {
		return nil, err
	}
	in := func(namespace string) *inspect.Case {
		i := slices.IndexFunc(cases, func(c inspect.Case) bool { return c.Ref.Namespace == namespace })
		if i < 0 {
			i = len(cases)
			cases = append(cases, inspect.Case{Planner: planner, Ref: named, Unread: unread, Server: &inspect.Server{}})
			cases[i].Ref.Namespace = namespace
		}
		return &cases[i]
	}
	for _, object := range live {
		in(object.Namespace).Live = object
	}
	for _, t := range tasks {
		server := in(t.Owner.Namespace).Server
		server.Tasks = append(server.Tasks, t)
	}
	if len(cases) == 0 {
		in(named.Namespace)
	}
	for _, c := range cases {
		row, err := a.Inventory.Entries.Get(ctx, inventory.Key(hubName, c.Ref))
		if err != nil {
			return nil, err
		}
		c.Server.Entry = row.Value
	}
	return cases, nil
}

// readNamed returns the objects that have a name, and completes it from their type.
func (a *api) readNamed(
	ctx context.Context, h *hub.Hub, resource hub.Resource, named *events.Ref,
) ([]*hub.Object, error) {
	if err := a.Inventory.Verify(ctx, h); err != nil {
		return nil, err
	}
	kind, err := h.Resolve(ctx, resource)
	if hub.IsAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	named.Kind = kind.Kind
	if !kind.Namespaced {
		named.Namespace = ""
	}
	return kind.Named(ctx, named.Namespace, named.Name)
}
