package task

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const finalizer = "example.com/agent"

var (
	start   = time.Unix(1000, 0).UTC()
	subject = Subject{Hub: "eu", Rule: events.Rule{Name: "a", Worker: "gc"}, Owner: events.Object{Ref: events.Ref{UID: "o"}}}
	blocker = events.Blocker{Ref: events.Ref{UID: "b"}, Finalizers: []string{finalizer}, Since: start}
	errAway = errors.New("away")
)

// result returns the end of the attempt that claimed a record.
func result(claimed *Record, outcome action.Outcome, failure error) Result {
	return Result{
		Progress: Progress{Lease: *claimed.Lease, Outbox: claimed.Outbox, Changes: claimed.Changes},
		Claimed:  claimed, Seen: claimed.OwnerState, Outcome: outcome, Failure: failure,
		StuckAfter: time.Hour, GiveUpAfter: 24 * time.Hour, RetryDelay: time.Second, Fallback: 20 * time.Minute,
	}
}

// attempt wakes a task, claims it and ends the attempt.
func attempt(r *Record, now time.Time, outcome action.Outcome, failure error) (*Record, error) {
	if r == nil {
		return Apply(r, Claim{}, now)
	}
	woken := *r
	woken.Reopened++
	claimed, err := Apply(&woken, Claim{Lease: Lease{Holder: "w", Until: now.Add(time.Second)}}, now)
	if err != nil {
		return nil, err
	}
	return Apply(claimed, result(claimed, outcome, failure), now)
}

type step func(*Record) (*Record, error)

func by(input Input) step { return func(r *Record) (*Record, error) { return Apply(r, input, start) } }

func ending(outcome action.Outcome, failure error) step {
	return func(r *Record) (*Record, error) { return attempt(r, start, outcome, failure) }
}

// steps has an entry for each input in the documented table.
var steps = map[string]step{
	"An event":                   by(Cause{Subject: subject, Starts: true, Change: "new"}),
	"A maintenance request":      by(Submit{Subject: subject, Origin: apiv1.Origin{Request: events.Request{ID: "r"}}}),
	"`retry`":                    by(Retry{Actor: "a"}),
	"`skip`":                     by(Skip{Actor: "a"}),
	"`skip`, for a removed rule": by(Skip{Actor: "a", RuleRemoved: true}),
	"`undo`":                     by(Undo{Actor: "a"}),
	"`approve`":                  by(Approve{Actor: "a", Shown: apiv1.Approval{Reason: "Why", Message: "why"}}),
	"`release`":                  by(Release{Actor: "a", Finalizer: finalizer, Shown: []string{"b"}}),
	"`run-now`, during a delay": func(r *Record) (*Record, error) {
		if r != nil {
			r.Reason = policy.Delayed
		}
		return Apply(r, RunNow{Actor: "a"}, start)
	},
	"`scan` or `replay`":           by(Revive{Subject: subject, Actor: "a"}),
	"An attempt finishes":          ending(action.Done("Why", "why"), nil),
	"An attempt does not apply":    ending(action.Skip("Why", "why"), nil),
	"An attempt finds a successor": ending(action.Skip(policy.Superseded, "why"), nil),
	"An attempt is blocked":        ending(action.Wait("Why", "why", blocker), nil),
	"An attempt needs a person":    ending(action.Hold("Why", "why"), nil),
	"An attempt fails":             ending(action.Outcome{}, errAway),
	"An attempt fails for good":    ending(action.Outcome{}, action.Permanent(errAway)),
}

// in returns a task that has come to a state in the usual way, or nil for "none".
func in(t *testing.T, state string) *Record {
	t.Helper()
	if state == "none" {
		return nil
	}
	r := mustApply(t, nil, Cause{Subject: subject, Starts: true, Change: "first"})
	if last := map[string]string{
		"waiting": "is blocked", "retrying": "fails", "held": "needs a person",
		"done": "finishes", "skipped": "does not apply", "dead": "fails for good",
	}[state]; last != "" {
		r, _ = steps["An attempt "+last](r)
	}
	if string(r.State) != state {
		t.Fatalf("the task is %s, not %s", r.State, state)
	}
	return r
}

// documented returns, by input and state, what the table in the docs says comes next.
func documented(t *testing.T, states []string) map[[2]string][2]string {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Input | From | To | Runs again |\n|---|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	next := map[[2]string][2]string{}
	for row := range strings.Lines(table) {
		cells := strings.Split(strings.Trim(row, "| \n"), " | ")
		if steps[cells[0]] == nil {
			t.Fatalf("the test has no input %q", cells[0])
		}
		from := strings.Split(strings.ReplaceAll(cells[1], "`", ""), ", ")
		if cells[1] == "any" {
			from = states[1:]
		}
		for _, state := range from {
			to := strings.Replace(strings.Trim(cells[2], "`"), "the same", state, 1)
			next[[2]string{cells[0], state}] = [2]string{to, cells[3]}
		}
	}
	return next
}

func TestTheDocumentedTableIsTheStateMachine(t *testing.T) {
	states := []string{"none"}
	for _, state := range apiv1.States {
		states = append(states, string(state))
	}
	next := documented(t, states)
	for input, apply := range steps {
		for _, state := range states {
			before := in(t, state)
			after, err := apply(before)
			want, listed := next[[2]string{input, state}]
			if !listed {
				if err == nil && after != before {
					t.Errorf("%s in the state %s: it became %s, which the table leaves out", input, state, after.State)
				}
				continue
			}
			if err != nil {
				t.Errorf("%s in the state %s: %v", input, state, err)
				continue
			}
			runs := map[bool]string{true: "yes", false: "no"}[after.Due()]
			if got := [2]string{string(after.State), runs}; got != want {
				t.Errorf("%s in the state %s: got %v, want %v", input, state, got, want)
			}
		}
	}
}

func TestTimers(t *testing.T) {
	blocked, patient := action.Wait("Why", "why"), action.Wait("Why", "why")
	patient.Patient = true
	for name, c := range map[string]struct {
		outcome action.Outcome
		failure error
		// The second attempt comes this long after the first, and the third is due after next.
		after, next time.Duration
		state       apiv1.State
		stuck       bool
	}{
		"a wait falls back on a timer": {blocked, nil, time.Minute, 20 * time.Minute, apiv1.Waiting, false},
		"an action asks for less":      {blocked.Within(time.Second), nil, time.Minute, time.Second, apiv1.Waiting, false},
		"it is about to be stuck":      {blocked, nil, 59 * time.Minute, time.Minute, apiv1.Waiting, false},
		"it is stuck":                  {blocked, nil, time.Hour, 20 * time.Minute, apiv1.Waiting, true},
		"a patient wait never is":      {patient, nil, time.Hour, 20 * time.Minute, apiv1.Waiting, false},
		"a failure is tried again":     {blocked, errAway, time.Minute, time.Second, apiv1.Retrying, false},
		"also just as it gets stuck":   {blocked, errAway, time.Hour - 5, 5, apiv1.Retrying, false},
		"and once it is":               {blocked, errAway, 23 * time.Hour, time.Second, apiv1.Retrying, true},
		"until giveUpAfter":            {blocked, errAway, 24 * time.Hour, 0, apiv1.Dead, false},
	} {
		r, _ := attempt(in(t, "pending"), start, c.outcome, c.failure)
		now := start.Add(c.after)
		r, _ = attempt(r, now, c.outcome, c.failure)
		if next := max(r.NextAttempt.Sub(now), 0); r.State != c.state || r.Stuck != c.stuck || next != c.next {
			t.Errorf("%s: %s, stuck %t, next attempt in %s", name, r.State, r.Stuck, next)
		}
	}
}

func TestWhatStopsTheClockOfAStuckTask(t *testing.T) {
	type end struct {
		outcome action.Outcome
		failure error
	}
	waits, fails := end{outcome: action.Wait("Why", "why")}, end{failure: errAway}
	paused, held := end{outcome: action.Hold(policy.Paused, "why")}, end{outcome: action.Hold("Why", "why")}
	dies := end{failure: action.Permanent(errAway)}
	for name, c := range map[string]struct {
		// The attempts are 40 minutes apart, and stuckAfter is an hour.
		ends  []end
		stuck bool
	}{
		"failing, then waiting":   {[]end{fails, waits, waits}, true},
		"waiting, then failing":   {[]end{waits, waits, fails}, true},
		"each in turn":            {[]end{fails, waits, fails}, true},
		"during a pause":          {[]end{waits, waits, waits, paused}, true},
		"waiting after a pause":   {[]end{waits, paused, waits}, true},
		"failing after a pause":   {[]end{fails, paused, fails}, true},
		"a pause starts no clock": {[]end{paused, paused, paused, waits}, false},
		"after another hold":      {[]end{waits, held, waits}, false},
		"dead":                    {[]end{fails, fails, fails, dies}, false},
	} {
		r := in(t, "pending")
		for i, e := range c.ends {
			r, _ = attempt(r, start.Add(time.Duration(i)*40*time.Minute), e.outcome, e.failure)
		}
		if r.Stuck != c.stuck || r.WaitingSince.Equal(start) != c.stuck {
			t.Errorf("%s: stuck is %t, since %s", name, r.Stuck, r.WaitingSince)
		}
	}
}

func TestWhoMayClaim(t *testing.T) {
	claim := func(holder string) Claim { return Claim{Lease: Lease{Holder: holder, Until: start.Add(time.Minute)}} }
	running := mustApply(t, in(t, "waiting"), claim("first"))
	for name, c := range map[string]struct {
		r       *Record
		input   Input
		after   time.Duration
		want    error
		crashes int
	}{
		"an ended task":             {r: in(t, "done"), input: claim("other"), want: ErrNotDue},
		"a dead task":               {r: in(t, "dead"), input: claim("other"), want: ErrNotDue},
		"before a retry is due":     {r: in(t, "retrying"), input: claim("other"), want: ErrTooEarly},
		"when it is due":            {r: in(t, "retrying"), input: claim("other"), after: time.Second},
		"under another's lease":     {r: running, input: claim("other"), want: ErrLeased},
		"resting another's task":    {r: running, input: Rest{Holder: "other"}, want: ErrLeased},
		"after the lease ran out":   {r: running, input: claim("other"), after: time.Minute, crashes: 1},
		"after one's own restart":   {r: running, input: claim("first"), crashes: 1},
		"reporting without a lease": {r: running, input: Progress{Lease: Lease{Holder: "other"}}, want: ErrLeaseLost},
	} {
		after, err := Apply(c.r, c.input, start.Add(c.after))
		if !errors.Is(err, c.want) || after.Crashes != c.crashes {
			t.Errorf("%s: %v, with %d crashes", name, err, after.Crashes)
		}
	}
}

func TestWorkThatWasDoneStaysDoneWhenItsNameHasPassedOn(t *testing.T) {
	retried := mustApply(t, in(t, "done"), Retry{Actor: "a"})
	failed, _ := steps["An attempt fails"](in(t, "done"))
	for name, r := range map[string]*Record{"retried by a person": retried, "a late check failed": failed} {
		if after, _ := steps["An attempt finds a successor"](r); after.State != apiv1.Done || after.Reason != "Why" {
			t.Errorf("%s: it is %s %s", name, after.State, after.Reason)
		}
	}
}
