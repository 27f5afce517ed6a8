package audit

import (
	"slices"
	"time"
)

// judgeCall allows a call for a deletion once the owner's dependents are gone, and one for a
// maintenance state once the host has had it.
func (c *checker) judgeCall(call Call) {
	c.judgePause(call.At, "a call for "+call.Owner)
	o := c.byUID[call.Owner]
	switch {
	case !call.Signed || o == nil:
		c.violate(WrongCall, call.At, "call %s is not signed, or is for no object of this hub", call.ID)
	case call.State != "":
		if !slices.ContainsFunc(o.states, func(s state) bool { return s.name == call.State }) {
			c.violate(WrongCall, call.At, "%s never had the state %q", o.name, call.State)
		}
	case !o.deleted():
		c.violate(WrongCall, call.At, "%s has not been deleted", o.name)
	case len(remaining(o.had)) > 0:
		c.violate(WrongCall, call.At, "%s still had %s", o.name, remaining(o.had)[0].name)
	case call.ID != c.calls[o.uid][0].ID:
		c.violate(WrongCall, call.At, "the calls for %s have two IDs", o.name)
	}
}

// state is a maintenance state that the product wrote on a host.
type state struct {
	name string
	at   time.Time
}

func (o *object) stateAt(at time.Time) (name string) {
	for _, s := range o.states {
		if s.at.Before(at) {
			name = s.name
		}
	}
	return name
}

// patchState allows only the state that was last wished for. A restore turns back the hosts but not
// the wishes, so a host that it has met is not judged any more.
func (c *checker) patchState(host *object, r *request, judged bool) {
	written, writes := r.RequestObject.state()
	if !judged || !writes {
		return
	}
	c.States++
	host.states = append(host.states, state{written, r.Received})
	wished, asked := "", false
	for _, wish := range c.wishes[host.uid] {
		if wish.From.Before(r.Received) {
			wished, asked = wish.State, true
		}
	}
	if (!asked || written != wished) && !c.wasRestored(host, r.Received) {
		c.violate(WrongState, r.Received, "nobody was asking for %s to be in the state %q", host.name, written)
	}
}

// judgeWishes requires that what the product called fulfilled was so.
func (c *checker) judgeWishes() {
	for _, wish := range c.Wishes {
		called := func(call Call) bool { return call.Confirmed && call.State == wish.State && wish.has(call.At) }
		switch host := c.byUID[wish.Host]; {
		case wish.To.IsZero():
		case host == nil || host.stateAt(wish.To) != wish.State:
			c.violate(WrongState, wish.To, "host %s was said to be in the state %q, and was not", wish.Host, wish.State)
		case wish.Calls && !slices.ContainsFunc(c.calls[wish.Host], called):
			c.violate(WrongState, wish.To, "the request for %s was done before its webhook had confirmed", host.name)
		}
	}
}
