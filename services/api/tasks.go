package api

import (
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

// minPrefix is the shortest start of an ID that may stand for it.
const minPrefix = 4

// taskFilters describes the parameters that taskFilter reads.
var taskFilters = map[string]string{
	"hub":       "Only this hub's",
	"rule":      "Only this rule's",
	"state":     "States with commas between them; stuck counts as one",
	"resource":  "The owner's type: a kind, a plural or a short name",
	"namespace": "The owner's namespace",
	"name":      "The owner's name",
	"batch":     "Only this batch of maintenance requests, and the work that they started",
	"search":    "A part of the owner's name",
	"find":      findHelp,
	"also":      "IDs, with commas between them, of tasks that count as found by find",
	"uid":       "The owner's UID",
	"stuck":     "With false, leave out the tasks that are stuck",
	"cause":     "A reason, as the console's overview groups by. For a stuck task, a space and the finalizer follow",
}

func (a *api) taskRoutes() []route {
	query := map[string]string{
		"limit":    "The size of a page; without it there is one page",
		"continue": "The previous page's continue, or the next page's previous",
	}
	maps.Copy(query, taskFilters)
	return []route{
		get(route{path: "/v1/tasks", summary: "List tasks, newest first", query: query}, a.listTasks),
		get(route{path: "/v1/tasks/{id}", summary: "Get a task by its ID, or the start of it"}, a.getTask),
	}
}

// indexReady refuses while a list from the index could leave tasks out. It waits a moment first, so
// that a hub which has just been added does not fail the lists of all.
func (a *api) indexReady(hubs []string) error {
	loaded := func(context.Context) (bool, error) { return a.index.Loaded(hubs), nil }
	if wait.PollUntilContextTimeout(context.Background(), 20*time.Millisecond, 3*time.Second, true, loaded) != nil {
		return apiv1.Errorf(http.StatusServiceUnavailable, "the tasks are still being loaded")
	}
	return a.Bus.Connected()
}

func (a *api) selectTasks(hubs []string, pass func(*apiv1.Task) bool) ([]*apiv1.Task, error) {
	if err := a.indexReady(hubs); err != nil {
		return nil, err
	}
	return a.index.Select(func(t *apiv1.Task) bool { return slices.Contains(hubs, t.Hub) && pass(t) }), nil
}

func (a *api) listTasks(r *request) (list apiv1.TaskList, _ error) {
	hubs, err := a.hubsFor(r, r.param("hub"))
	if err != nil {
		return list, err
	}
	pass, err := a.taskFilter(r, hubs)
	if err != nil {
		return list, err
	}
	if err := a.indexReady(hubs); err != nil {
		return list, err
	}
	visible := func(t *apiv1.Task) bool { return slices.Contains(hubs, t.Hub) && pass(t) }
	list, err = a.page(visible, r.param("continue"), r.param("limit"))
	for i, t := range list.Items {
		list.Items[i] = a.shownTask(r.caller, t)
	}
	return list, err
}

func (a *api) taskFilter(r *request, hubs []string) (_ func(*apiv1.Task) bool, err error) {
	known := []string{"stuck"}
	for _, state := range apiv1.States {
		known = append(known, string(state))
	}
	states := strings.FieldsFunc(r.param("state"), func(c rune) bool { return c == ',' })
	for _, state := range states {
		if !slices.Contains(known, state) {
			return nil, apiv1.Errorf(http.StatusBadRequest, "unknown state %q; %s", state, text.Suggest(state, known))
		}
	}
	resource := r.param("resource")
	if resource != "" {
		resource, err = a.resourceFor(r, hubs, resource)
		if err != nil {
			return nil, err
		}
	}
	find, err := a.searchFor(r, hubs)
	if err != nil {
		return nil, err
	}
	also := sets.New(strings.Split(r.param("also"), ",")...)
	rule, namespace, name, part := r.param("rule"), r.param("namespace"), r.param("name"), r.param("search")
	batch, uid := r.param("batch"), r.param("uid")
	why, stuck := r.param("cause"), r.param("stuck")
	if stuck != "" && stuck != "false" {
		return nil, apiv1.Errorf(http.StatusBadRequest, "stuck can only be false; state=stuck lists the stuck tasks")
	}
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return func(t *apiv1.Task) bool {
		return is(rule, t.Rule) && is(resource, t.Owner.Resource) && is(namespace, t.Owner.Namespace) &&
			is(name, t.Owner.Name) && strings.Contains(t.Owner.Name, part) && is(uid, t.Owner.UID) &&
			(batch == "" || t.Origin != nil && t.Origin.Batch == batch) &&
			(len(states) == 0 || slices.Contains(states, string(t.State)) ||
				t.Stuck && slices.Contains(states, "stuck")) &&
			(stuck == "" || !t.Stuck) && (why == "" || why == causeOf(a.shownTask(r.caller, t)).String()) &&
			(find.matchesTask(t) || also.Has(t.ID))
	}, nil
}

// page cuts by position in the order, so tasks that come or go shift nothing.
func (a *api) page(pass func(*apiv1.Task) bool, after, limit string) (list apiv1.TaskList, err error) {
	var previous *apiv1.Task
	if after != "" {
		created, id, _ := strings.Cut(after, "-")
		nanoseconds, err := strconv.ParseInt(created, 10, 64)
		if err != nil {
			return list, apiv1.Errorf(http.StatusBadRequest, "continue: %q did not come from an earlier page", after)
		}
		previous = &apiv1.Task{ID: id, CreatedAt: time.Unix(0, nanoseconds)}
	}
	size := math.MaxInt
	if limit != "" {
		size, err = strconv.Atoi(limit)
		if err != nil || size < 1 {
			return list, apiv1.Errorf(http.StatusBadRequest, "limit: %q is not a number above zero", limit)
		}
	}
	cursor := func(t *apiv1.Task) string { return strconv.FormatInt(t.CreatedAt.UnixNano(), 10) + "-" + t.ID }
	page := a.index.Page(pass, previous, size)
	list = apiv1.TaskList{Items: page.Tasks, Total: page.Total, Offset: page.Offset}
	if page.Offset+len(page.Tasks) < page.Total {
		list.Continue = cursor(page.Tasks[size-1])
	}
	if page.Previous != nil {
		list.Previous = cursor(page.Previous)
	}
	return list, nil
}

// findTask reads a task from the store, by its ID or an unambiguous start of it.
func (a *api) findTask(r *request, id string) (*task.Record, error) {
	hubs, err := a.hubsFor(r, "")
	if err != nil {
		return nil, err
	}
	hasPrefix := func(t *apiv1.Task) bool { return len(id) >= minPrefix && strings.HasPrefix(t.ID, id) }
	found, err := a.selectTasks(hubs, hasPrefix)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 1:
		return a.Tasks.Get(r.Context(), found[0].Hub, found[0].ID)
	case len(found) > 1:
		return nil, apiv1.Errorf(http.StatusBadRequest, "%d tasks start with %q; give more of the ID", len(found), id)
	}
	// The index trails the store, and a client may have the ID from an event.
	for _, hub := range hubs {
		if record, err := a.Tasks.Get(r.Context(), hub, text.Clip(id, 64)); !errors.Is(err, task.ErrNotFound) {
			return record, err
		}
	}
	return nil, apiv1.Errorf(http.StatusNotFound, "there is no task %q", text.Clip(id, 64))
}
