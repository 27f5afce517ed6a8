package task

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// machine takes one task through random inputs, as two workers, a hub and a person would.
type machine struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	r      *Record
	trace  []string

	// attempts holds, by worker, the record that it claimed.
	attempts map[string]*Record
	// news counts the inputs that must be followed by a whole attempt. seenBy says how
	// many of them each attempt began after, and handled the most that a finished one did.
	news, handled int
	seenBy        map[string]int
}

func (m *machine) failf(format string, args ...any) {
	m.t.Helper()
	m.t.Fatalf("%s\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(m.trace, "\n"))
}

func pick[T any](m *machine, choices ...T) T { return choices[m.random.IntN(len(choices))] }

// apply also checks what holds for every input.
func (m *machine) apply(input Input) bool {
	before := m.r
	encoded, _ := json.Marshal(before)
	after, err := Apply(before, input, m.now)
	m.trace = append(m.trace, fmt.Sprintf("%.150s: %v", fmt.Sprintf("%T%+[1]v", input), err))
	if again, _ := json.Marshal(before); !bytes.Equal(encoded, again) {
		m.failf("Apply changed its argument")
	}
	if err != nil && after != before {
		m.failf("a refused input changed the task")
	}
	if before != nil {
		m.checkHistory(before, after, input)
	}
	// It goes on as it would come back from the store.
	m.r = nil
	stored, _ := json.Marshal(after)
	if err := json.Unmarshal(stored, &m.r); err != nil {
		m.failf("%v", err)
	}
	return err == nil
}

func (m *machine) checkHistory(before, after *Record, input Input) {
	result, isResult := input.(Result)
	_, isCause := input.(Cause)
	_, isCommand := input.(Command)
	_, isApproval := input.(Approve)
	switch {
	case after.ID != before.ID || !after.CreatedAt.Equal(before.CreatedAt):
		m.failf("the task lost its identity")
	case after.Attempts < before.Attempts || after.Changes < before.Changes || after.Reopened < before.Reopened:
		m.failf("a count went back: %+v, from %+v", after, before)
	case after.Handled < before.Handled || after.Handled > after.Reopened:
		m.failf("handled %d of %d, from %d", after.Handled, after.Reopened, before.Handled)
	case !isResult && !isCommand && (after.State != before.State || after.Message != before.Message):
		m.failf("the status changed without an attempt or a command")
	case isResult && before.State == apiv1.Done && result.Outcome.Reason == policy.Superseded && result.Failure == nil &&
		(after.State != apiv1.Done || after.Message != before.Message):
		m.failf("a successor rewrote work that was done")
	case isCause && before.State == apiv1.Dead && !before.Due() && after.Due():
		m.failf("an event brought a dead task back")
	case after.SkippedBy == "" && (after.UndoneBy != "" || after.KeepsOwner):
		m.failf("an undo outlived its skip")
	case after.Approval.By != "" && after.Approval.RuleDigest != after.RanUnder:
		m.failf("an approval outlived its rule")
	case !isApproval && after.Approval != before.Approval && after.Approval != policy.Approval{}:
		m.failf("the approval grew without a person")
	}
}

func (m *machine) event() {
	cause := Cause{Subject: subject, Starts: true, LateArrivals: true}
	// There are few values, so events come twice and out of order.
	at := start.Add(time.Duration(m.random.IntN(4)) * time.Minute)
	var mustRun bool
	switch r := m.r; m.random.IntN(4) {
	case 0:
		cause.Change = pick(m, "a", "b", "c")
		mustRun = r == nil || r.LastChange != cause.Change
	case 1:
		cause.Owner.DeletingAt = at
		mustRun = r == nil || !r.Deleting
	case 2:
		cause.Owner.DeletingAt, cause.Gone = at, &inventory.Gone{Fence: at}
		mustRun = r == nil || r.Gone == nil && r.State != apiv1.Skipped
	default:
		cause.Listed, cause.Finalized = true, m.random.IntN(2) == 0
	}
	if restsDead := m.r != nil && m.r.State == apiv1.Dead && !m.r.Due(); mustRun && !restsDead {
		m.news++
	}
	m.apply(cause)

	// A repeat that arrives once the work has been done is no news.
	again, _ := Apply(m.r, cause, m.now)
	if !cause.Listed && again.Reopened != m.r.Reopened {
		m.failf("the same event reopened the task twice")
	}
}

func (m *machine) command() {
	shown := cmp.Or(m.r, &Record{})
	command := pick[Command](m,
		Retry{Actor: "p"}, Skip{Actor: "p"}, Skip{Actor: "p", RuleRemoved: true}, Revive{Subject: subject, Actor: "p"},
		Approve{Actor: "p", Shown: apiv1.Approval{Reason: shown.Reason, Message: shown.Message}},
		Release{Actor: "p", Finalizer: finalizer, Shown: []string{blocker.UID}}, Undo{Actor: "p"})
	if !m.apply(command) {
		return
	}
	if _, undo := command.(Undo); undo && shown.State.Ended() && !shown.Due() {
		return // There is nothing to stop.
	}
	m.news++
	if skip, ok := command.(Skip); ok && skip.RuleRemoved {
		m.handled = m.news // The person has given up all that was due.
	}
}

func (m *machine) work(worker string) {
	claimed, lease := m.attempts[worker], Lease{Holder: worker, Until: m.now.Add(10 * time.Second)}
	if claimed == nil {
		if m.random.IntN(8) == 0 {
			m.apply(Rest{Holder: worker})
		} else if m.apply(Claim{Lease: lease}) {
			m.attempts[worker], m.seenBy[worker] = m.r, m.news
		}
		return
	}
	progress := Progress{Lease: lease, Changes: m.r.Changes + m.random.IntN(3), Charged: m.random.IntN(2) == 0}
	switch m.random.IntN(6) {
	case 0:
		m.apply(progress)
		return
	case 1:
		m.apply(Abandon{progress})
	case 2: // The worker dies.
	default:
		end := result(claimed, pick(m,
			action.Done("Done", "done"), action.Wait("Wait", "wait", blocker), action.Hold(policy.Fenced, "hold"),
			action.Skip(policy.NotTriggered, "skip"), action.Skip(policy.Superseded, "skip"),
		), pick(m, nil, nil, nil, errAway, action.Permanent(errAway)))
		end.Progress, end.RuleDigest = progress, pick(m, "narrow", "narrow", "wide")
		if m.apply(end) {
			m.handled = max(m.handled, m.seenBy[worker])
		}
	}
	delete(m.attempts, worker)
}

func TestAnyOrderOfInputsKeepsTheInvariants(t *testing.T) {
	reached := map[apiv1.State]bool{}
	for seed := range uint64(300) {
		m := &machine{
			t: t, random: rand.New(rand.NewPCG(seed, 0)), now: start, trace: []string{fmt.Sprint("seed ", seed)},
			attempts: map[string]*Record{}, seenBy: map[string]int{},
		}
		for range 60 {
			m.now = m.now.Add(time.Duration(m.random.IntN(4000)) * time.Millisecond)
			pick(m, m.event, m.command, func() { m.work("a") }, func() { m.work("a") }, func() { m.work("b") })()
			if m.r == nil {
				continue
			}
			reached[m.r.State] = true
			if m.news > m.handled && !m.r.Due() {
				m.failf("a reason to run again was lost: %+v", m.r)
			}
		}
	}
	if len(reached) != len(apiv1.States) {
		t.Errorf("the runs reached only %v", reached)
	}
}
