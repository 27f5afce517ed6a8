package standin

import (
	"net/http"
	"slices"
	"strconv"
)

type aggregate struct {
	ID    int      `json:"id"`
	UUID  string   `json:"uuid"`
	Name  string   `json:"name"`
	Hosts []string `json:"hosts"`
}

func (a *aggregate) remove(host string) {
	a.Hosts = slices.DeleteFunc(a.Hosts, func(member string) bool { return member == host })
}

func (c *Cloud) routeAggregates() {
	c.route(http.MethodGet, NovaPath, "/os-aggregates", func(*http.Request) reply {
		return ok("aggregates", append([]*aggregate{}, c.aggregates...))
	})
	c.route(http.MethodPost, NovaPath, "/os-aggregates", withBody(func(_ *http.Request, body struct{ Aggregate aggregate }) reply {
		a := &aggregate{ID: len(c.aggregates) + 1, UUID: newID(), Name: body.Aggregate.Name, Hosts: []string{}}
		c.aggregates = append(c.aggregates, a)
		return ok("aggregate", a)
	}))
	c.inCell(http.MethodPost, "/os-aggregates/{id}/action", withBody(func(r *http.Request, body map[string]struct{ Host string }) reply {
		a := find(c.aggregates, func(a *aggregate) bool { return strconv.Itoa(a.ID) == r.PathValue("id") })
		joins, leaves := body["add_host"].Host, body["remove_host"].Host
		switch {
		case a != nil && c.serviceOf(joins) != nil:
			a.Hosts = append(a.Hosts, joins)
		case a != nil && slices.Contains(a.Hosts, leaves):
			a.remove(leaves)
		default:
			return notFound("Host or aggregate", joins+leaves)
		}
		return ok("aggregate", a)
	}))
}
