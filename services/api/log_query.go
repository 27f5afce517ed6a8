package api

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/text"
)

const logPageSize = 50

// logQuery is the part of the log that a request asks for.
type logQuery struct {
	bus.Reading
	search search
	// shown returns what the caller may see of an event, and whether that was asked for.
	shown func(events.Event) (events.Event, bool)
}

// logQuery reads the parameters that all readers of the log share.
func (a *api) logQuery(r *request) (q logQuery, _ error) {
	hubName := r.param("hub")
	hubs, err := a.hubsFor(r, hubName)
	if err != nil {
		return q, err
	}
	q.Filter = events.Filter{Hub: a.hubFilter(hubName), Namespace: r.param("namespace"), Name: r.param("name")}
	if word := r.param("resource"); word != "" {
		if q.Resource, err = a.resourceFor(r, hubs, word); err != nil {
			return q, err
		}
	}
	kind := events.Type(events.TypePrefix + events.Type(r.param("type")).Short())
	if noun, verb, _ := strings.Cut(kind.Short(), "."); noun != "" {
		nouns := []string{"object", "maintenance", "task", "operator"}
		if !slices.Contains(nouns, noun) || len(verb) > 64 {
			return q, apiv1.Errorf(http.StatusBadRequest, "unknown type %q; %s",
				text.Clip(noun, 64), text.Suggest(noun, nouns))
		}
		q.Topic = kind.Topic()
		if verb != "" {
			q.Type = kind
		}
	}
	if q.Since, q.Until, err = r.period(q.Filter); err != nil {
		return q, err
	}
	q.search, err = a.searchFor(r, hubs)
	q.shown = func(event events.Event) (events.Event, bool) {
		event, visible := a.shownEvent(r.caller, hubName, event)
		// A filter by name would give away the owner that the event no longer shows.
		guessing := !r.caller.sees(event.Data.Hub) && q.Name+q.Namespace != ""
		return event, visible && !guessing && strings.HasPrefix(string(event.Type), string(kind)) &&
			q.search.matchesEvent(event.Data)
	}
	return q, err
}

// paging asks the bus for one page of the answer.
func (a *api) paging(r *request, q logQuery) bus.Paging {
	paging := bus.Paging{Filter: q.Filter, Since: q.Since, Until: q.Until, Skim: q.search.skim, Limit: logPageSize}
	paging.Hub = a.onlyHub(r.caller, r.param("hub"))
	paging.Keep = func(event events.Event) bool {
		_, wanted := q.shown(event)
		return wanted
	}
	return paging
}

// position reads a parameter that holds a position in the log. Nothing is zero.
func (r *request) position(name string) (uint64, error) {
	position, err := strconv.ParseUint(cmp.Or(r.param(name), "0"), 10, 64)
	if err != nil {
		given := text.Clip(r.param(name), 40)
		return 0, apiv1.Errorf(http.StatusBadRequest, "%s: %q did not come from an earlier page", name, given)
	}
	return position, nil
}
