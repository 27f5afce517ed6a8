package apiv1

import (
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

func taskIn(state State, reason string) *Task {
	deleted := time.Unix(1000, 0)
	return &Task{
		ID: "t", Hub: "eu", Rule: "ocm", Owner: events.Object{Ref: events.Ref{Kind: "Tenant", UID: "o"}, DeletingAt: deleted},
		TaskStatus: TaskStatus{State: state, Reason: reason, BlockerCount: 1, Blockers: []events.Blocker{
			{Ref: events.Ref{Resource: "configmaps", UID: "b"}, Since: deleted, Finalizers: []string{"example.com/agent"}},
		}},
	}
}

func TestActionsSayWhatTheyWouldDo(t *testing.T) {
	paused := Situation{Finalizer: "sexton.dev/ocm", PausedOn: []string{"eu"}}
	skipped := taskIn(Held, policy.Paused)
	skipped.SkippedBy = "ann"
	for name, c := range map[string]struct {
		task      *Task
		situation Situation
		// offered are the actions that are not idle.
		offered, says string
	}{
		"waiting":             {taskIn(Waiting, ""), Situation{}, "release retry skip", "from 1 object"},
		"waiting in a pause":  {taskIn(Waiting, ""), paused, "retry skip", "keeps sexton.dev/ocm, until the pause is lifted"},
		"another hub's pause": {taskIn(Waiting, ""), Situation{PausedOn: []string{"us"}}, "retry skip", "paused on hub us"},
		"a pause of other types": {
			taskIn(Waiting, ""), Situation{PausedOn: []string{"us"}, Unpaused: []string{"configmaps"}}, "release retry skip", "paused on hub us",
		},
		"held by a pause":      {taskIn(Held, policy.Paused), paused, "skip", "goes on by itself"},
		"skipped in a pause":   {skipped, paused, "retry", "undoes the skip by ann"},
		"held by a breaker":    {taskIn(Held, policy.BreakerOpen), Situation{NeedsApproval: true}, "approve skip", "stays held until"},
		"over its budget":      {taskIn(Held, policy.OverBudget), Situation{NeedsApproval: true}, "approve skip", "covers dependents that arrive later"},
		"dead under a breaker": {taskIn(Dead, ""), Situation{NeedsApproval: true}, "retry skip", "held until someone approves"},
		"fenced":               {taskIn(Held, policy.Fenced), Situation{}, "approve retry skip", "newer than their owner"},
		"delayed":              {taskIn(Waiting, policy.Delayed), Situation{}, "run-now release skip", "does not shorten"},
		"a removed rule":       {taskIn(Held, policy.BreakerOpen), Situation{RuleRemoved: true}, "skip", "uninstall --rule ocm"},
		"a rule in a dry run":  {taskIn(Waiting, ""), Situation{RuleIsDryRun: true}, "skip", "no longer a dry run"},
		"done":                 {taskIn(Done, ""), Situation{}, "retry", "looks again"},
		"done, and superseded": {taskIn(Done, ""), Situation{Superseded: true}, "", "passed to a newer Tenant"},
		"unreadable brakes":    {taskIn(Done, ""), Situation{BrakesUnknown: true}, "retry", "could not read"},
	} {
		var offered, said []string
		for _, action := range c.task.ActionsIn(c.situation) {
			said = append(append(said, action.Effect), action.Caveats...)
			if !action.Idle {
				offered = append(offered, string(action.Verb))
			}
		}
		if strings.Join(offered, " ") != c.offered || !strings.Contains(strings.Join(said, " "), c.says) {
			t.Errorf("%s: offers %v, and says %q", name, offered, said)
		}
	}
}

func TestExpectFollowsWhatWasShown(t *testing.T) {
	for name, c := range map[string]struct {
		verb    Verb
		change  func(*Task, *Situation)
		refused bool
	}{
		"another attempt":  {VerbApprove, func(t *Task, _ *Situation) { t.UpdatedAt, t.Attempts = time.Now(), 3 }, false},
		"a longer plan":    {VerbApprove, func(t *Task, _ *Situation) { t.PlanCount++ }, true},
		"a colleague":      {VerbApprove, func(t *Task, _ *Situation) { t.Commands = []Command{{At: time.Now()}} }, true},
		"work that starts": {VerbSkip, func(t *Task, _ *Situation) { t.State = Waiting }, false},
		"a pause":          {VerbSkip, func(_ *Task, s *Situation) { s.PausedOn = []string{"eu"} }, true},
		"a removed rule":   {VerbSkip, func(_ *Task, s *Situation) { s.RuleRemoved = true }, true},
		"a skip":           {VerbRetry, func(t *Task, _ *Situation) { t.SkippedBy = "ann" }, true},
	} {
		task, situation := taskIn(Held, policy.Fenced), Situation{Finalizer: "sexton.dev/ocm"}
		before, _ := task.Action(c.verb, "", situation)
		c.change(task, &situation)
		if after, err := task.Action(c.verb, "", situation); err != nil || (after.Expect != before.Expect) != c.refused {
			t.Errorf("%s: from %+v to %+v, %v", name, before, after, err)
		}
	}
}
