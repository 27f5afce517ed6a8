package action

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/text"
)

// The reasons of the waits that other controllers cause.
const (
	// Recreated says that dependents come back as they are deleted, and Settling that one has done so once.
	Recreated = "Recreated"
	Settling  = "Settling"
	// KeepsChanging says that a dependent is never as it was read for long enough to be deleted.
	KeepsChanging = "KeepsChanging"
)

// changingRecheck is how soon a dependent that keeps changing is tried again at the latest.
const changingRecheck = 15 * time.Second

// Delete is Guard.Delete for objects of one hub, but backs off from those that something keeps re-creating.
// wave is any name for this step of the work. If it has left objects for later, putOff is the wait for them.
func (a *Attempt) Delete(
	ctx context.Context, wave string, objects []*hub.Object,
) (progress int, putOff *Outcome, _ error) {
	if len(objects) == 0 {
		return 0, nil, nil
	}
	var due, recreated []*hub.Object
	var next time.Time
	now, begun := time.Now(), objects[0].Type.Hub.Now()
	for _, object := range objects {
		at := a.Lineages.notBefore(object, wave, now)
		if object.Terminating() || !at.After(now) {
			due = append(due, object)
			continue
		}
		recreated = append(recreated, object)
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	progress, err := a.Guard.Delete(ctx, due...)
	a.noteDeleted(due, wave, begun)
	if len(recreated) > 0 {
		return progress, new(waitForRecreated(recreated).Within(time.Until(next))), err
	}
	return progress, a.waitForChanging(due), err
}

// noteDeleted counts a generation once, even if conflicts spread its deletes over several calls.
func (a *Attempt) noteDeleted(tried []*hub.Object, wave string, begun time.Time) {
	deleted := slices.DeleteFunc(slices.Clone(tried), func(object *hub.Object) bool {
		return object.Terminating() || !a.Guard.Deleted(object.UID) || a.counted.Has(object.UID)
	})
	if a.Lineages == nil || len(deleted) == 0 {
		return
	}
	a.Lineages.noteDeleted(deleted, wave, begun, time.Now())
	lineages := sets.New[string]()
	for _, object := range deleted {
		lineages.Insert(kinOf(object, wave).own)
	}
	if a.counted == nil {
		a.counted = sets.New[types.UID]()
	}
	for _, object := range tried {
		if lineages.Has(kinOf(object, wave).own) {
			a.counted.Insert(object.UID)
		}
	}
}

func waitForRecreated(objects []*hub.Object) Outcome {
	blockers := Blockers(objects)
	for i, object := range objects {
		blockers[i].Detail = "re-created by " + makerOf(object)
	}
	message := fmt.Sprintf("%s keeps being %s", blockers[0].Ref, blockers[0].Detail)
	if more := len(blockers) - 1; more > 0 {
		message += ", and " + text.Count(more, "more object") + " came back too"
	}
	return Wait(Recreated, message+"; deleting less often until that stops", blockers...)
}

func (a *Attempt) waitForChanging(objects []*hub.Object) *Outcome {
	var blockers []events.Blocker
	for _, object := range objects {
		changing, gaveUp := a.Guard.GaveUpOn(object)
		switch {
		case !gaveUp || object.Terminating():
		case changing == "":
			blockers = append(blockers, object.Blocker("answers every delete with a conflict"))
		default:
			blockers = append(blockers, object.Blocker("keeps changing in "+changing+", which the rule reads"))
		}
	}
	if len(blockers) == 0 {
		return nil
	}
	return new(Wait(KeepsChanging, blockers[0].String()+" "+blockers[0].Detail, blockers...).Within(changingRecheck))
}

// OnceSettled returns the outcome of an action that deletes. Work is not done while something that has
// come back before may be about to again: the lists may have fallen between its delete and its return.
func (a *Attempt) OnceSettled(outcome Outcome) Outcome {
	lineage, unsettled := a.Lineages.unsettled(time.Now())
	if outcome.State != apiv1.Done || !unsettled || len(a.Fenced()) > 0 {
		return outcome
	}
	reason := Settling
	if lineage.recreated() {
		reason = Recreated
	}
	return Wait(reason, lineage.Latest+"; waiting to see that it stays gone").Within(time.Until(lineage.settledAt()))
}
