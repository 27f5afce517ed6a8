package api

import (
	"maps"
	"strconv"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
)

func (a *api) eventRoutes() []route {
	filtersAnd := func(more map[string]string) map[string]string {
		maps.Copy(more, map[string]string{
			"hub":       "Only this hub's",
			"type":      "A type such as task.done, or its first word",
			"resource":  "The owner's type: a kind, a plural or a short name",
			"namespace": "The owner's namespace",
			"name":      "The owner's name",
			"since":     "An RFC 3339 time, or a duration before now",
			"until":     "An RFC 3339 time, or a duration before now",
		})
		return more
	}
	return []route{
		stream(route{
			path: "/v1/events", summary: "Read the log as CloudEvents, oldest first",
			query: filtersAnd(map[string]string{"follow": "With true, go on as events arrive"}),
		}, a.readEvents),
		get(route{
			path: "/v1/events/search", summary: "Search the log for an owner, a dependent or a task, newest first",
			query: filtersAnd(map[string]string{"find": findHelp, "continue": "The previous page's continue"}),
		}, a.searchEvents),
		get(route{path: "/v1/deadletters", summary: "List the messages that could not be read"},
			func(r *request) (apiv1.DeadLetterList, error) {
				letters, err := a.Bus.DeadLetters(r.Context())
				list := apiv1.DeadLetterList{Items: []apiv1.DeadLetter{}}
				for _, letter := range letters {
					if r.caller.sees(letter.Hub) {
						list.Items = append(list.Items, apiv1.DeadLetter(letter))
					}
				}
				return list, err
			}),
	}
}

func (a *api) readEvents(r *request) (func(func(events.Event) error) error, error) {
	q, err := a.logQuery(r)
	if err != nil {
		return nil, err
	}
	q.Follow = r.param("follow") == "true"
	return func(send func(events.Event) error) error {
		return a.Bus.Read(r.Context(), q.Reading, func(event events.Event) error {
			if event, wanted := q.shown(event); wanted {
				return send(event)
			}
			return nil
		})
	}, a.Bus.Connected()
}

func (a *api) searchEvents(r *request) (page apiv1.EventPage, _ error) {
	q, err := a.logQuery(r)
	if err != nil {
		return page, err
	}
	paging := a.paging(r, q)
	if paging.Before, err = r.position("continue"); err != nil {
		return page, err
	}
	found, err := a.Bus.Newest(r.Context(), paging)
	if err != nil {
		return page, err
	}
	page = apiv1.EventPage{Items: []events.Event{}, Total: found.Last + 1 - found.First, Reached: found.Reached}
	page.Searched = found.Last + 1 - max(found.Older, found.First)
	if found.Older > 0 {
		page.Continue = strconv.FormatUint(found.Older, 10)
	}
	for _, entry := range found.Entries {
		event, _ := q.shown(entry.Event)
		if !q.search.matchesSubject(event.Data) {
			event.Data.Receipts = q.search.receipts(event.Data)
		}
		page.Items = append(page.Items, event)
	}
	return page, nil
}
