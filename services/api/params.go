package api

import (
	"net/http"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/text"
)

const maxSubject = 1024

// hubsFor returns the hubs that a request covers: the named one, or all that the
// caller may see.
func (a *api) hubsFor(r *request, named string) ([]string, error) {
	visible := onlySeen(r.caller, a.state().Served)
	switch {
	case !slices.ContainsFunc(a.state().HubNames(), r.caller.sees):
		return nil, apiv1.Errorf(http.StatusForbidden, "%s is only for hubs that are not configured: %s",
			r.caller, text.List(r.caller.hubs, 10))
	case named == "":
		return visible, nil
	case !r.caller.sees(named):
		return nil, r.caller.refusedOn(named)
	case !slices.Contains(visible, named):
		return nil, apiv1.Errorf(http.StatusNotFound, "there is no hub %q; %s", named, text.Suggest(named, visible))
	}
	return []string{named}, nil
}

// resourceFor returns the "plural.group" that a word names on these hubs.
func (a *api) resourceFor(r *request, hubs []string, word string) (resource string, err error) {
	for _, name := range hubs {
		client, failure := a.Manager.Clients.Get(name)
		if failure != nil {
			err = failure
			continue
		}
		found, failure := client.Lookup(r.Context(), word, a.state().Rules.On(name).Resources())
		if failure == nil {
			return found.String(), nil
		}
		err = failure
	}
	return "", err
}

// period reads the parameters since and until, for a read of the log through a filter.
func (r *request) period(filter events.Filter) (since, until time.Time, err error) {
	filter.Name = "" // Some types allow names of any length.
	if len(filter.Subject()) > maxSubject {
		return since, until, apiv1.Errorf(http.StatusBadRequest, "the namespace or the type is too long")
	}
	since, err = parseTime("since", r.param("since"))
	if err == nil {
		until, err = parseTime("until", r.param("until"))
	}
	return since, until, err
}

// parseTime reads a time, a date or a duration before now. Nothing is the zero time.
func parseTime(name, value string) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	var ago yamlfile.Duration
	if ago.UnmarshalText([]byte(value)) == nil {
		return time.Now().Add(-ago.Duration), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, value); err == nil {
			return at, nil
		}
	}
	return time.Time{}, apiv1.Errorf(http.StatusBadRequest,
		"%s: %q is not a duration like 2h or a time like 2026-01-31T12:00:00Z", name, value)
}
