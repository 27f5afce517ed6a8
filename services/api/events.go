package api

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/text"
)

func (a *api) eventRoutes() []route {
	return []route{
		stream(route{path: "/v1/events", summary: "Read the log as CloudEvents, oldest first", query: map[string]string{
			"hub":       "Only this hub's",
			"type":      "A type such as task.done, or its first word",
			"resource":  "The owner's type: a kind, a plural or a short name",
			"namespace": "The owner's namespace",
			"name":      "The owner's name",
			"since":     "An RFC 3339 time, or a duration before now",
			"until":     "An RFC 3339 time, or a duration before now",
			"follow":    "With true, go on as events arrive",
		}}, a.readEvents),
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
	hubs, err := a.hubsFor(r, r.param("hub"))
	if err != nil {
		return nil, err
	}
	reading := bus.Reading{
		Filter: events.Filter{Hub: a.hubFilter(r.param("hub")), Namespace: r.param("namespace"), Name: r.param("name")},
		Follow: r.param("follow") == "true",
	}
	if word := r.param("resource"); word != "" {
		reading.Resource, err = a.resourceFor(r, hubs, word)
		if err != nil {
			return nil, err
		}
	}
	kind := events.Type(events.TypePrefix + events.Type(r.param("type")).Short())
	if noun, verb, _ := strings.Cut(kind.Short(), "."); noun != "" {
		nouns := []string{"object", "maintenance", "task", "operator"}
		if !slices.Contains(nouns, noun) || len(verb) > 64 {
			return nil, apiv1.Errorf(http.StatusBadRequest, "unknown type %q; %s", noun, text.Suggest(noun, nouns))
		}
		reading.Topic = kind.Topic()
		if verb != "" {
			reading.Type = kind
		}
	}
	reading.Since, reading.Until, err = r.period(reading.Filter)
	if err != nil {
		return nil, err
	}
	return func(send func(events.Event) error) error {
		return a.Bus.Read(r.Context(), reading, func(event events.Event) error {
			event, visible := a.shownEvent(r.caller, r.param("hub"), event)
			// A filter by name would give away the owner that the event no longer shows.
			guessing := !r.caller.sees(event.Data.Hub) && reading.Name+reading.Namespace != ""
			if !visible || guessing || !strings.HasPrefix(string(event.Type), string(kind)) {
				return nil
			}
			return send(event)
		})
	}, a.Bus.Connected()
}
