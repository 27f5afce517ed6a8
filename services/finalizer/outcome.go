package finalizer

import (
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
)

// failingRecheck is how soon a failure is tried again while deadlines are ahead, and how soon an
// object that is in use is checked again.
const failingRecheck = 15 * time.Second

// outcome says where the pass leaves the task.
func (p *pass) outcome() (action.Outcome, error) {
	blockers := slices.Concat(p.paused, p.releasing, p.inUse, p.foreign, p.live)
	var outcome action.Outcome
	switch {
	case len(p.failures) > 0 && p.next.IsZero():
		return outcome, p.failure()
	case len(p.failures) > 0:
		// An error's growing delay would carry the other objects past their deadlines.
		p.wakeAt(time.Now().Add(failingRecheck))
		outcome = action.Wait("PartlyFailing", p.failure().Error(), blockers...)
	case len(p.paused) > 0:
		outcome = action.Wait(policy.ClusterPaused, p.Owner.String()+" is "+p.paused[0].Detail, blockers...)
	case p.putOff != nil:
		outcome = *p.putOff
		for _, blocker := range blockers {
			same := func(named events.Blocker) bool { return named.Ref == blocker.Ref }
			if !slices.ContainsFunc(p.putOff.Blockers, same) {
				outcome.Blockers = append(outcome.Blockers, blocker)
			}
		}
	case len(p.releasing) > 0:
		message := "giving the controller time to release " + action.Describe(p.releasing)
		outcome = action.Wait("Releasing", message, blockers...)
	case p.delayed.Verdict != "":
		p.delayed.Blockers = blockers
		outcome, _ = action.Decided(p.delayed) // It is a wait or a hold.
	case len(p.inUse) > 0:
		outcome = action.Wait("InUse", p.inUse[0].String()+": "+p.inUse[0].Detail, blockers...)
	case len(p.foreign) > 0:
		message := "finalizers that this rule does not remove remain on " + action.Describe(p.foreign)
		outcome = action.Wait("OtherFinalizers", message, blockers...)
	case len(p.live) > 0 && len(p.Fenced()) == 0:
		outcome = action.Wait("LiveObjects", "not deleted, and left in place: "+action.Describe(p.live), blockers...)
		// Kubernetes should be deleting whatever is in a terminating Namespace.
		outcome.Patient = !p.inNamespace
		if p.inNamespace {
			outcome.Message = "the Namespace is terminating, but nothing is deleting " + action.Describe(p.live)
		}
	case p.holdsOwner != "":
		return action.Done("Released", "no dependent is left to release, but "+p.holdsOwner+" holds the owner itself; "+
			"release.self: true would remove it"), nil
	case len(p.Kept()) > 0:
		return action.Done("Released", "nothing is left to release; left alone: "+action.Describe(p.Kept())), nil
	default:
		// With fenced objects the runtime makes this a hold, which a wait without end would hide.
		return action.Done("Released", "nothing is left to release"), nil
	}
	if !p.next.IsZero() {
		outcome = outcome.Within(time.Until(p.next))
	}
	return outcome, nil
}

func (p *pass) failure() error {
	if more := len(p.failures) - 1; more > 0 {
		return fmt.Errorf("%w (and %s)", p.failures[0], text.Count(more, "other problem"))
	}
	return p.failures[0]
}
