package repair

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
)

func minute(n int) time.Time { return time.Date(2026, 1, 1, 0, n, 0, 0, time.UTC) }

// Each case has one event a minute, from minute 1 on. A word is an event's type, and may have a task's reason after a slash.
func TestWhatTheLogProves(t *testing.T) {
	const deletion = "object.deleting task.pending "
	for name, c := range map[string]struct {
		log string
		// wholeSince and stored are minutes. stored is when a record that is left was last written, as waiting.
		wholeSince, stored int
		want               string
	}{
		"never started":               {log: "object.deleting", want: "pending due"},
		"under way":                   {log: deletion + "task.waiting", want: "pending due"},
		"done":                        {log: deletion + "task.done", want: "done"},
		"dead":                        {log: deletion + "task.dead", want: "dead"},
		"dead and retried":            {log: deletion + "task.dead operator.retry", want: "pending due"},
		"a skip not yet carried out":  {log: deletion + "operator.skip task.waiting", want: "pending due skipped"},
		"skipped":                     {log: deletion + "operator.skip task.skipped/SkippedByOperator", want: "skipped skipped"},
		"skipped and retried":         {log: deletion + "operator.skip task.skipped/SkippedByOperator operator.retry", want: "pending due"},
		"done and undone":             {log: deletion + "task.done operator.undo", want: "done skipped"},
		"caught, and then paused":     {log: deletion + "task.held/BreakerOpen task.held/Paused", want: "pending due BreakerOpen"},
		"caught and approved":         {log: deletion + "task.held/BreakerOpen operator.approve", want: "pending due"},
		"done for a maintenance only": {log: "maintenance.changed task.pending task.done object.deleting", want: "pending due"},
		"skipped in a maintenance": {
			log: "maintenance.changed operator.skip task.skipped/SkippedByOperator object.deleting", want: "pending due Rebuilt",
		},
		"under way, with a gap":              {log: deletion + "task.waiting", wholeSince: 9, want: "pending due Rebuilt"},
		"done, with a gap":                   {log: deletion + "task.done", wholeSince: 9, want: "done"},
		"a record from before the skip":      {log: deletion + "task.waiting operator.skip", stored: 3, want: "waiting due skipped"},
		"a record that a gap may outdate":    {log: deletion, wholeSince: 9, stored: 3, want: "waiting due Rebuilt"},
		"a record that is newer than a gap":  {log: deletion, wholeSince: 9, stored: 10, want: "waiting due"},
		"a record whose retry the log lacks": {log: deletion + "operator.skip task.skipped/SkippedByOperator", stored: 10, want: "waiting due"},
	} {
		subject := task.Subject{Hub: "eu", Rule: events.Rule{Name: "ocm", Worker: "gc"}}
		subject.Owner.UID = "uid"
		log := &reading{tasks: map[string]*history{}}
		for i, word := range strings.Fields(c.log) {
			kind, reason, _ := strings.Cut(word, "/")
			data := events.Data{Hub: "eu", Actor: "ana", Object: &subject.Owner}
			if side, state, _ := strings.Cut(kind, "."); side == "task" || side == "operator" {
				data.Task = &events.Task{ID: subject.TaskID(), State: state, Reason: reason}
			} else {
				data.Rules = []events.Rule{subject.Rule}
			}
			if kind == "object.deleting" {
				subject.Owner.DeletingAt = minute(i + 1)
			}
			log.take(events.Event{Type: events.Type(events.TypePrefix + kind), Time: minute(i + 1), Data: data})
		}
		cause := task.Cause{Subject: subject, Starts: true}
		var stored *task.Record
		if c.stored > 0 {
			stored, _ = task.Apply(nil, cause, minute(c.stored))
			stored.State, stored.Handled = apiv1.Waiting, stored.Reopened
		}

		rebuild := log.tasks[task.Key("eu", subject.TaskID())].rebuild(cause, stored, subject.Owner.DeletingAt, minute(c.wholeSince))
		after, err := task.Apply(stored, rebuild, minute(20))
		if err != nil {
			t.Fatal(err)
		}
		said := map[bool]string{true: " due"}[after.Due()] + map[bool]string{true: " skipped"}[after.SkippedBy == "ana"]
		if got := strings.TrimSpace(fmt.Sprint(after.State, said, " ", cmp.Or(after.Gate, &policy.Gate{}).Reason)); got != c.want {
			t.Errorf("%s: the task is %q, and should be %q", name, got, c.want)
		}
	}
}
