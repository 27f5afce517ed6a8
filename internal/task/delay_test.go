package task

import (
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

func TestADelayCountsFromTheLatestTrigger(t *testing.T) {
	deleted := subject
	deleted.Owner.DeletingAt = start.Add(-time.Hour)
	delayed := action.Wait(policy.Delayed, "").Within(48 * time.Hour)
	delayed.Until, delayed.Patient = start.Add(48*time.Hour), true

	r, now := mustApply(t, nil, Cause{Subject: subject, Starts: true, Change: "first"}), start
	for _, c := range []struct {
		name  string
		input Input
		// from is the minute that the delay then counts from, or -1 if it is over.
		from int
	}{
		{"the same event again", Cause{Subject: subject, Starts: true, Change: "first"}, 0},
		{"a list", Cause{Subject: subject, Starts: true, Listed: true}, 0},
		{"a retry", Retry{Actor: "a"}, 0},
		{"run-now", RunNow{Actor: "a"}, -1},
		{"another state", Cause{Subject: subject, Starts: true, Change: "second"}, 5},
		{"the deletion", Cause{Subject: deleted, Starts: true}, 6},
		{"its end", Cause{Subject: deleted, Starts: true, Gone: &inventory.Gone{Fence: start}}, 6},
	} {
		r, _ = attempt(r, now, delayed, nil)
		if r.Stuck || r.NextAttempt.Sub(now) != 48*time.Hour {
			t.Fatalf("before %s, the task is stuck: %t, and comes back at %s", c.name, r.Stuck, r.NextAttempt)
		}
		now = now.Add(time.Minute)
		var err error
		r, err = Apply(r, c.input, now)
		want := start.Add(time.Hour + time.Duration(c.from)*time.Minute)
		if c.from < 0 {
			want = time.Time{}
		}
		if got := r.DelayEnd(time.Hour); err != nil || !got.Equal(want) {
			t.Errorf("after %s the delay ends at %s, want %s (%v)", c.name, got, want, err)
		}
	}
	if _, err := Apply(in(t, "waiting"), RunNow{Actor: "a"}, start); err == nil {
		t.Error("run-now took a task that waits for something else")
	}
}
