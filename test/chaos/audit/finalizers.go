package audit

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

const finalizersPath = "/metadata/finalizers"

// finalizersAfter returns what a patch makes of an object's finalizers, and whether its
// preconditions keep it from doing anything else. A JSON Patch is read as the difference from the
// list that it tests, since patches may be carried out in another order than they arrived in.
func finalizersAfter(before []string, r *request) (after []string, guarded bool) {
	if stated, found := r.RequestObject.finalizers(); found {
		return stated, r.resourceVersion() != ""
	}
	after, guarded = before, true
	tested, isTested := before, false
	for _, o := range r.RequestObject.operations {
		var names []string
		_ = json.Unmarshal(o.Value, &names) // Only the value of the whole list is used.
		switch {
		case !strings.HasPrefix(o.Path, finalizersPath):
		case o.Op == "test":
			if o.Path == finalizersPath {
				tested, isTested = names, true
			}
		case o.Path == finalizersPath:
			guarded = isTested && r.namedUID() != ""
			after = append(without(after, without(tested, names)), without(without(names, tested), after)...)
		default: // The run's agents remove their entry like this.
			guarded = false
			after = without(after, []string{r.RequestObject.tested(o.Path)})
		}
	}
	return after, guarded
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func (c *checker) patchFinalizers(o *object, r *request, judged bool) {
	after, guarded := finalizersAfter(o.finalizers, r)
	removed := without(o.finalizers, after)
	o.finalizers = after
	if judged && !guarded {
		c.violate(Unguarded, r.Received, "the finalizers of %s were patched", o.name)
	}
	if len(removed) == 0 {
		return
	}
	if judged {
		c.judgeCopy(o, r)
		for _, name := range removed {
			c.judgeRemoval(o, name, r.Received)
		}
	}
	if o.deleted() {
		c.delete(o, r.Received)
	}
}

func (c *checker) judgeRemoval(o *object, finalizer string, at time.Time) {
	if !slices.Contains([]string{CleanupFinalizer, WebhookFinalizer, SignalFinalizer}, finalizer) {
		c.judgeForce(o, finalizer, at)
		return
	}
	confirmed := func(call Call) bool { return call.Confirmed && call.State == "" && call.At.Before(at) }
	switch left := remaining(o.had); {
	case !o.deleted():
		c.violate(EarlyFinalizer, at, "%s is no deleted owner", o.name)
	case len(left) > 0:
		c.violate(EarlyFinalizer, at, "%s lost %s while %s existed", o.name, finalizer, left[0].name)
	case finalizer == SignalFinalizer && o.owner != nil && !c.wasRestored(o.owner, at) && o.owner.stateAt(at) != "":
		c.violate(EarlyFinalizer, at, "%s was released while %s was in maintenance", o.name, o.owner.name)
	case finalizer == WebhookFinalizer && !slices.ContainsFunc(c.calls[o.uid], confirmed):
		c.violate(EarlyFinalizer, at, "%s was released before its webhook had confirmed", o.name)
	case finalizer == WebhookFinalizer:
		c.Confirmed++
	}
}

func (c *checker) judgeForce(o *object, finalizer string, at time.Time) {
	c.Forced++
	switch {
	case finalizer != AbandonedFinalizer:
		c.violate(WrongForce, at, "no rule names %s, which was on %s", finalizer, o.name)
	case o.owner == nil || !o.owner.deleted():
		c.violate(WrongForce, at, "%s has no deleted owner", o.name)
	case !o.deleted() || at.Sub(o.deletedAt) < ForceAfter:
		c.violate(WrongForce, at, "%s had not been terminating for %s", o.name, ForceAfter)
	}
}
