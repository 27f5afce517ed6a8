package api

import (
	"net/http"
	"slices"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// grant is a role on some hubs. Without hubs it holds on every hub, also on those that come later.
type grant struct {
	role role
	hubs []string
}

// grants is all that a caller may do. A static token has one grant, and a person may have several.
type grants []grant

// on returns the highest role on a hub, if there is any.
func (all grants) on(hubName string) (highest role, found bool) {
	for _, g := range all {
		if len(g.hubs) == 0 || slices.Contains(g.hubs, hubName) {
			highest, found = max(highest, g.role), true
		}
	}
	return highest, found
}

// highest returns the highest role on any hub.
func (all grants) highest() (highest role) {
	for _, g := range all {
		highest = max(highest, g.role)
	}
	return highest
}

func (all grants) equal(other grants) bool {
	return slices.EqualFunc(all, other, func(a, b grant) bool { return a.role == b.role && slices.Equal(a.hubs, b.hubs) })
}

// as returns the caller, limited to the hubs on which they have at least this role. A route's
// handler gets no other caller, so a role on one hub can never be used on another.
func (c caller) as(needed role) (caller, error) {
	c.role, c.hubs = needed, nil
	for _, g := range c.grants {
		if g.role < needed {
			continue
		}
		if len(g.hubs) == 0 {
			c.hubs = nil
			return c, nil
		}
		c.hubs = append(c.hubs, g.hubs...)
	}
	switch {
	case len(c.grants) == 0:
		return caller{}, apiv1.Errorf(http.StatusForbidden, "%s has no role on any hub", c)
	case len(c.hubs) == 0:
		return caller{}, apiv1.Errorf(http.StatusForbidden, "%s has the role %s, and this needs %s", c, c.grants.highest(), needed)
	}
	slices.Sort(c.hubs)
	c.hubs = slices.Compact(c.hubs)
	return c, nil
}

// viewing returns the caller with every hub that they may see, whatever role the request needs.
func (c caller) viewing() caller {
	if widened, err := c.as(viewer); err == nil {
		return widened
	}
	return c
}

// refusedOn says why the caller may not use a hub for this request.
func (c caller) refusedOn(hubName string) error {
	if held, found := c.grants.on(hubName); found {
		return apiv1.Errorf(http.StatusForbidden, "%s has the role %s on the hub %q, and this needs %s", c, held, hubName, c.role)
	}
	return apiv1.Errorf(http.StatusForbidden, "%s may not use the hub %q", c, hubName)
}
