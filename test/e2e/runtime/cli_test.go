package runtime

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestLookingAtACleanup(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	if listed := s.CLI("tasks", "-o", "json"); !strings.Contains(listed, `"items": []`) {
		t.Errorf("no tasks are listed as %s", listed)
	}
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work", lab.Held)
	owner.Delete()
	waiting := s.WaitTask(owner, apiv1.Waiting, "")

	t.Run("tasks", func(t *testing.T) {
		var list struct{ Items []map[string]json.RawMessage }
		lab.Check(t, json.Unmarshal([]byte(s.CLI("tasks", "-o", "json", "--state", "waiting")), &list))
		for _, key := range []string{"id", "hub", "rule", "state", "reason", "attempts", "owner", "blockers"} {
			if len(list.Items) != 1 || list.Items[0][key] == nil {
				t.Fatalf("%q is missing from %s", key, list.Items)
			}
		}
		for _, args := range [][]string{{waiting.ID}, {"mcl/" + owner.Name}, {"ManagedCluster", owner.Name}, {"--hub", "default"}} {
			if shown := s.CLI(append([]string{"tasks"}, args...)...); !containsAll(shown, waiting.ID, "waiting", work.Name) {
				t.Errorf("tasks %v:\n%s", args, shown)
			}
		}
		if other := s.CLI("tasks", "--state", "done"); other != "" {
			t.Errorf("no task is done, but:\n%s", other)
		}
	})

	t.Run("mistakes", func(t *testing.T) {
		for want, args := range map[string][]string{
			`did you mean "waiting"`: {"tasks", "--state", "wating"},
			`there is no task`:       {"retry", "nosuchtask"},
			`no rule watches "pod"`:  {"tasks", "pod/x"},
			`is not a duration`:      {"events", "--since", "yesterday"},
			`did you mean "json"`:    {"tasks", "-o", "jsno"},
			`there is no token`:      {"tasks", "--server", "http://127.0.0.1:1"},
			`missing or wrong`:       {"tasks", "--token-file", lab.WriteFile(t, "token", "guess")},
		} {
			if _, err := lab.Run(s.Env, args...); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%v: want an error with %q, got %v", args, want, err)
			}
		}
	})

	t.Run("token", func(t *testing.T) {
		info, err := os.Stat(filepath.Join(s.DataDir, "admin.token"))
		lab.Check(t, err)
		if status, _ := s.Fetch("/v1/tasks"); status != http.StatusUnauthorized || info.Mode().Perm() != 0o600 {
			t.Errorf("without a token: %d; the token's mode: %s", status, info.Mode())
		}
		shown, err := lab.Run([]string{"SEXTON_SERVER=" + s.URL, "SEXTON_TOKEN=" + s.API().Token}, "tasks")
		if lab.Check(t, err); !strings.Contains(shown, waiting.ID) {
			t.Errorf("through the environment:\n%s", shown)
		}
	})

	t.Run("completion", func(t *testing.T) {
		if !strings.Contains(s.CLI("completion", "bash"), "__complete") || !strings.Contains(s.CLI("__complete", "skip", ""), waiting.ID) ||
			!strings.Contains(s.CLI("__complete", "run", "--preset", ""), "ocm") || !strings.HasPrefix(s.CLI("version"), "sexton ") {
			t.Error("the script, a task, a preset or the version is missing")
		}
	})

	binary, err := lab.Binary()
	lab.Check(t, err)
	follower := lab.Command(binary, "events", "--follow", "--type", "task", "--data-dir", s.DataDir)
	follower.Env = []string{"PATH=" + os.Getenv("PATH")}
	out, err := follower.StdoutPipe()
	lab.Check(t, err)
	lab.Check(t, follower.Start())
	lines := bufio.NewScanner(out)
	for lines.Scan() && !strings.Contains(lines.Text(), "task.done") {
		if strings.Contains(lines.Text(), "task.waiting") {
			work.Release()
		}
	}
	lab.Check(t, follower.Process.Signal(os.Interrupt))
	lab.Check(t, follower.Wait())
	s.WaitEvent(owner, events.ObjectDeleted)

	t.Run("events", func(t *testing.T) {
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(events.Schema))
		lab.Check(t, err)
		compiler := jsonschema.NewCompiler()
		lab.Check(t, compiler.AddResource("event.json", document))
		schema := compiler.MustCompile("event.json")
		exported := s.CLI("events", "--since", "1h", "-o", "jsonl")
		for line := range strings.Lines(exported) {
			event, err := jsonschema.UnmarshalJSON(strings.NewReader(line))
			lab.Check(t, err)
			lab.Check(t, schema.Validate(event))
		}
		for _, kind := range []events.Type{events.ObjectDeleting, events.TaskPending, events.TaskWaiting, events.TaskDone, events.ObjectDeleted} {
			if count := strings.Count(exported, `"`+string(kind)+`"`); count != 1 {
				t.Errorf("%s is logged %d times", kind, count)
			}
		}
		if future, past := s.CLI("events", "--since", "2200-01-01"), s.CLI("events", "--until", "1h"); future+past != "" {
			t.Errorf("outside the log's time:\n%s%s", future, past)
		}
	})

	t.Run("metrics", func(t *testing.T) {
		lab.Eventually(t, "the metrics", func() bool {
			_, metrics := s.Fetch("/metrics")
			return !strings.Contains(metrics, owner.Name) && containsAll(metrics,
				`sexton_events_published_total{hub="default",type="object.deleted"} 1`,
				`sexton_tasks{dry_run="false",hub="default",rule="ocm",state="done"} 1`,
				`sexton_task_duration_seconds_count{hub="default",rule="ocm"} 1`,
				`sexton_task_retries_total{hub="default",rule="ocm"} 0`,
				`sexton_changes_total{action="delete",forced="false",hub="default",rule="ocm"} 1`,
				`sexton_consumer_lag{hub="default",stream="log",worker="gc"} 0`)
		})
	})
}
