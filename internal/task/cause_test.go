package task

import (
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

func owner(deletingAt time.Time) Subject {
	return Subject{Owner: events.Object{DeletingAt: deletingAt}}
}

func mustApply(t *testing.T, r *Record, input Input) *Record {
	t.Helper()
	after, err := Apply(r, input, time.Unix(1000, 0))
	if err != nil {
		t.Fatalf("%T: %v", input, err)
	}
	return after
}

func TestWhatReopensATask(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	deleting := func(second int64) Cause { return Cause{Starts: true, Subject: owner(at(second))} }
	deleted := func(fence int64, late bool) Cause {
		cause := deleting(10)
		cause.Gone, cause.LateArrivals = &inventory.Gone{Fence: at(fence)}, late
		return cause
	}
	listed := func(finalized bool) Cause {
		cause := deleting(10)
		cause.Listed, cause.Finalized = true, finalized
		return cause
	}
	checked := func(reopened int) Cause {
		cause := deleted(20, true)
		cause.NothingLeftAfter = &reopened
		return cause
	}
	maintenance := Cause{Starts: true, Change: "first"}
	began, ended := []Cause{deleting(10)}, []Cause{deleting(10), deleted(20, true)}

	for name, c := range map[string]struct {
		before []Cause
		state  apiv1.State
		reason string
		cause  Cause
		// afresh is whether the earlier approval is dropped.
		reopens, afresh bool
	}{
		"a repeated event":                      {before: ended, state: apiv1.Done, cause: deleted(20, true)},
		"an event that was overtaken":           {before: ended, state: apiv1.Done, cause: deleting(10)},
		"the end, for late arrivals":            {before: began, state: apiv1.Done, cause: deleted(20, true), reopens: true},
		"the end, with nothing arrived":         {before: began, state: apiv1.Done, cause: checked(1)},
		"the same, of an earlier attempt":       {before: began, state: apiv1.Done, cause: checked(0), reopens: true},
		"the same, before the result is stored": {before: began, state: apiv1.Pending, cause: checked(1), reopens: true},
		"the end, for another action":           {before: began, state: apiv1.Done, cause: deleted(20, false)},
		"the end, for a dead task":              {before: began, state: apiv1.Dead, cause: deleted(20, true)},
		"the end, after a person's skip":        {before: began, state: apiv1.Skipped, reason: "SkippedByOperator", cause: deleted(20, true)},
		"the end, matching again":               {before: began, state: apiv1.Skipped, reason: policy.NotMatched, cause: deleted(20, false), reopens: true},
		"a list":                                {before: began, state: apiv1.Done, cause: listed(false)},
		"a list with the finalizer restored":    {before: ended, state: apiv1.Done, cause: listed(true), reopens: true},
		"a list with the owner restored":        {before: ended, state: apiv1.Done, cause: listed(false), reopens: true},
		"a restored owner's second deletion":    {before: ended, state: apiv1.Done, cause: deleting(30), reopens: true, afresh: true},
		"the same without a finalizer":          {before: ended, state: apiv1.Done, cause: deleted(30, false), reopens: true, afresh: true},
		"a deletion after a maintenance":        {before: []Cause{maintenance}, state: apiv1.Done, cause: deleting(10), reopens: true, afresh: true},
		"a repeated change of the state":        {before: []Cause{maintenance}, state: apiv1.Done, cause: maintenance},
		"a second maintenance":                  {before: []Cause{maintenance}, state: apiv1.Done, cause: Cause{Starts: true, Change: "second"}, reopens: true, afresh: true},
		"a deletion during approved, open work": {before: []Cause{maintenance}, state: apiv1.Waiting, cause: deleting(10), reopens: true},
	} {
		var r *Record
		for _, cause := range c.before {
			r = mustApply(t, r, cause)
		}
		r.State, r.Reason, r.Handled, r.Approval.By = c.state, c.reason, r.Reopened, "someone"
		r = mustApply(t, r, c.cause)
		if reopens, afresh := r.Reopened > r.Handled, r.Approval.By == ""; reopens != c.reopens || afresh != c.afresh {
			t.Errorf("%s: reopens %t, afresh %t", name, reopens, afresh)
		}
	}
}

func TestASkipEndsOnlyWhenTheOwnerWasSeenToComeBack(t *testing.T) {
	for name, c := range map[string]struct {
		cause Cause
		stays bool
	}{
		"deleted again":                   {cause: Cause{Subject: owner(time.Unix(30, 0))}},
		"the first deletion, late":        {cause: Cause{Subject: owner(time.Unix(10, 0))}, stays: true},
		"found gone again, from a backup": {cause: Cause{Gone: &inventory.Gone{Fence: time.Unix(30, 0), Inferred: true}}, stays: true},
	} {
		r := &Record{ID: "a", SkippedBy: "someone", TaskStatus: apiv1.TaskStatus{State: apiv1.Skipped}}
		r.Deleting, r.Gone = true, &inventory.Gone{Fence: time.Unix(20, 0)}
		c.cause.Starts = true
		if r := mustApply(t, r, c.cause); (r.SkippedBy != "") != c.stays {
			t.Errorf("%s: skipped by %q", name, r.SkippedBy)
		}
	}
}

func TestADeletionThatStartsNothingOnlyLetsAnEndedTaskExpire(t *testing.T) {
	deleted := Cause{Gone: &inventory.Gone{Fence: time.Unix(20, 0)}}
	if done := mustApply(t, in(t, "done"), deleted); done.Gone == nil || done.Due() || done.State != apiv1.Done {
		t.Errorf("an ended task: %+v", done)
	}
	// With a fence it would take the owner to have matched its rule to the end.
	if waiting := in(t, "waiting"); mustApply(t, waiting, deleted) != waiting {
		t.Error("an unfinished task was changed")
	}
}
