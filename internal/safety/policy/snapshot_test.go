package policy

import (
	"errors"
	"testing"
	"time"
)

func TestSnapshot(t *testing.T) {
	full := errors.New("full")
	approved := func(reason string) Approval { return Approval{}.Grant("ann", reason, time.Time{}) }
	for name, c := range map[string]struct {
		facts SnapshotFacts
		want  Verdict
	}{
		"stored":                 {SnapshotFacts{Held: true}, Allow},
		"a passing fault":        {SnapshotFacts{Failure: full}, Fail},
		"a lasting one":          {SnapshotFacts{Failure: full, Failures: snapshotTries}, Hold},
		"while held":             {SnapshotFacts{Failure: full, Held: true}, Hold},
		"waived":                 {SnapshotFacts{Failure: full, Held: true, Approval: approved(NoSnapshot)}, Allow},
		"approved for a budget":  {SnapshotFacts{Failure: full, Held: true, Approval: approved(BreakerOpen)}, Hold},
		"approved for any other": {SnapshotFacts{Failure: full, Held: true, Approval: approved("Inferred")}, Hold},
	} {
		if got := Snapshot(c.facts); got.Verdict != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
	if approved(NoSnapshot).Hold {
		t.Error("a waiver also approves an action's own hold")
	}
}
