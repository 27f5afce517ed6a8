package task

import (
	"errors"
	"fmt"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// crowded returns a task with 31 blockers. The last 10 have the finalizer, and the others another.
func crowded(t *testing.T) *Record {
	blockers := make([]events.Blocker, 31)
	for i := range blockers {
		blockers[i] = events.Blocker{Ref: events.Ref{UID: fmt.Sprint(i)}, Since: start, Finalizers: []string{"other"}}
		if i >= 21 {
			blockers[i].Finalizers = []string{finalizer}
		}
	}
	r, err := attempt(in(t, "pending"), start, action.Wait("Why", "why", blockers...), nil)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAReleaseCountsAllBlockersAndCoversWhatWasShown(t *testing.T) {
	r := crowded(t)
	for name, want := range map[string]struct {
		count, shown int
		more         bool
	}{finalizer: {10, 10, false}, "other": {21, MaxBlockers, true}} {
		holder, err := r.View().HeldBy(name)
		if err != nil || holder.Count != want.count {
			t.Fatalf("%s: %+v, %v", name, holder, err)
		}
		release := Release{Actor: "ann", Reason: "dead", Finalizer: name}
		for _, object := range holder.Objects {
			release.Shown = append(release.Shown, object.UID)
		}
		force := mustApply(t, r, release).Force
		if len(force.Shown) != want.shown || force.More != want.more || force.By != "ann" || force.Reason != "dead" {
			t.Errorf("%s: %+v", name, force)
		}
	}
}

func TestASkipKeepsWhatIsKnownToStayUntilItIsTakenBack(t *testing.T) {
	skipped := mustApply(t, crowded(t), Skip{Actor: "ann", RuleRemoved: true})
	if left := skipped.Left; left.Count != 31 || len(left.Items) != MaxBlockers || left.Incomplete == "" {
		t.Errorf("%+v", left)
	}
	if left := mustApply(t, skipped, Retry{Actor: "bob"}).Left; left != nil {
		t.Errorf("after a retry: %+v", left)
	}
}

func TestATaskKeepsItsLatestCommands(t *testing.T) {
	r := in(t, "waiting")
	for i := range maxCommands + 2 {
		r = mustApply(t, r, Retry{Actor: "ann", Reason: fmt.Sprint(i)})
	}
	if len(r.Commands) != maxCommands || r.Commands[0] != (apiv1.Command{Verb: apiv1.VerbRetry, By: "ann", Reason: "2", At: start}) {
		t.Errorf("%+v", r.Commands)
	}
}

func TestACommandIsRefusedOnceItsEffectHasChanged(t *testing.T) {
	r := in(t, "waiting")
	shown, _ := r.View().Action(apiv1.VerbRetry, "", apiv1.Situation{})
	retry := Expected{Command: Retry{Actor: "ann"}, Verb: apiv1.VerbRetry, Expect: shown.Expect}
	mustApply(t, r, retry)
	skipped := mustApply(t, r, Skip{Actor: "bob"})
	if _, err := Apply(skipped, retry, start); !errors.Is(err, apiv1.ErrWrongState) {
		t.Errorf("a retry that would undo an unseen skip: %v", err)
	}
	retry.Expect = ""
	mustApply(t, skipped, retry)
}

func TestAFailureDropsThePlanOfAHold(t *testing.T) {
	held := *in(t, "held")
	held.Plan, held.PlanCount = []events.Receipt{{Action: "delete"}}, 1
	if dead, err := steps["An attempt fails for good"](&held); err != nil || dead.PlanCount != 0 || dead.Plan != nil {
		t.Errorf("%+v, %v", dead, err)
	}
}
