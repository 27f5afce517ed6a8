package task

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/remote"
	"github.com/sexton-hq/sexton/internal/task/action"
)

func TestAFailedTaskWaitsForAsLongAsTheServerAsked(t *testing.T) {
	refused := fmt.Errorf("calling: %w", remote.WithPause(errAway, time.Minute))
	r, err := attempt(in(t, "pending"), start, action.Outcome{}, refused)
	if err != nil || !r.NextAttempt.Equal(start.Add(time.Minute)) {
		t.Fatalf("the next attempt is in %s: %v", r.NextAttempt.Sub(start), err)
	}
	// A wake, as at a restart, does not cut that short.
	if _, err := Apply(r, Claim{}, start.Add(59*time.Second)); !errors.Is(err, ErrTooEarly) {
		t.Errorf("an early claim gives %v", err)
	}
}

func TestATaskIsStuckIfItMayNotBeTriedBeforeItWouldBe(t *testing.T) {
	for pause, stuck := range map[time.Duration]bool{time.Second: false, time.Hour: true} {
		r, err := attempt(in(t, "pending"), start, action.Outcome{}, remote.WithPause(errAway, pause))
		if err != nil || r.Stuck != stuck {
			t.Errorf("asked to wait %s, the task is stuck: %t (%v)", pause, r.Stuck, err)
		}
	}
}
