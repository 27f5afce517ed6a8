package runtime

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func waitProblem(t *testing.T, s *lab.Sexton, words ...string) {
	t.Helper()
	lab.Eventually(t, "/readyz to say "+strings.Join(words, " "), func() bool {
		status, problems := s.Fetch("/readyz")
		return status == http.StatusServiceUnavailable && containsAll(problems, words...)
	})
	if status, _ := s.Fetch("/healthz"); status != http.StatusOK {
		t.Errorf("/healthz answers %d", status)
	}
}

func containsAll(text string, words ...string) bool {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

func TestAForbiddingHubIsRetriedAndThePermissionNamed(t *testing.T) {
	h := cluster.Use(t)
	s := h.Prepare(ocm)
	s.Launch()
	waitProblem(t, s, "cannot get resource", "namespaces")

	roles := lab.Roles(t, "--config", s.ConfigFile)
	for i, rule := range roles {
		if rule.Resources[0] == lab.Work.Plural {
			roles[i].Verbs = []string{"list", "watch"}
		}
	}
	h.Grant(roles...)
	s.WaitReady()
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work")
	owner.Delete()
	if retrying := s.WaitTask(owner, apiv1.Retrying, ""); !containsAll(retrying.Message, "cannot delete resource", lab.Work.Plural, lab.Work.Group) {
		t.Errorf("the message does not name the permission: %s", retrying.Message)
	}
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	owner.WaitGone()
	lab.Gone(work)
}

func TestAHubThatIsAwayIsRetriedAndDelaysNoOther(t *testing.T) {
	for name, fault := range map[string]func(*lab.Gateway) (heal func()){
		"down": func(g *lab.Gateway) func() {
			g.Intercept(func(http.ResponseWriter, lab.Request, func()) { panic(http.ErrAbortHandler) })
			return func() {}
		},
		"slow": func(g *lab.Gateway) func() {
			_, release := g.Hold(func(lab.Request) bool { return true })
			return release
		},
		"forbidding": func(g *lab.Gateway) func() {
			g.Fail(http.StatusForbidden, func(lab.Request) bool { return true })
			return func() {}
		},
	} {
		t.Run(name, func(t *testing.T) { testHubAway(t, fault) })
	}
}

func testHubAway(t *testing.T, fault func(*lab.Gateway) (heal func())) {
	h, away := cluster.Use(t), cluster.Use(t)
	heal := fault(away.Gateway)
	s := lab.NewSexton(t, "hubs: [{name: near, kubeconfig: "+h.Gateway.Kubeconfig+"}, {name: far, kubeconfig: "+away.Gateway.Kubeconfig+"}]\n"+ocm, "run")
	roles := lab.Roles(t, "--config", s.ConfigFile, "--hub", "near")
	h.Grant(roles...)
	away.Grant(roles...)
	s.Launch()
	waitProblem(t, s, "hub far")

	owner := h.Managed()
	owner.Delete()
	owner.WaitGone()
	lab.Eventually(t, "the status and the metrics to show it", func() bool {
		_, metrics := s.Fetch("/metrics")
		return containsAll(metrics, `sexton_hub_up{hub="far"} 0`, `sexton_hub_up{hub="near"} 1`) && strings.Contains(s.CLI("status"), "Hub far is away")
	})
	away.Gateway.Intercept(nil)
	heal()
	s.WaitReady()
}

func TestAStartThatCannotWorkSaysWhy(t *testing.T) {
	h := cluster.Use(t)
	running := h.Run(ocm)
	file := lab.WriteFile(t, "file", "")
	for want, flags := range map[string][]string{
		"is in use; stop what listens":    {"--listen", strings.TrimPrefix(running.URL, "http://")},
		"is in use by another sexton":     {"--data-dir", running.DataDir},
		"creating the data folder":        {"--data-dir", filepath.Join(file, "data")},
		"no such file":                    {"--config", file + ".missing"},
		`no hub "defautl"; did you mean`:  {"--hub", "defautl"},
		`unknown preset; did you mean "o`: {"--preset", "omc"},
	} {
		s := h.Prepare(ocm, flags...)
		if s.Launch(); s.ExitCode() == 0 || !strings.Contains(s.Log(), want) {
			t.Errorf("%v: want an error with %q, got %s", flags, want, s.Log())
		}
	}
	s := lab.NewSexton(t, ocm, "run")
	if s.Launch(); s.ExitCode() == 0 || !strings.Contains(s.Log(), "no kubeconfig") {
		t.Errorf("without a kubeconfig: %s", s.Log())
	}

	owner := h.Managed()
	owner.Delete()
	running.WaitTask(owner, apiv1.Done, "")
}

func TestUnreadableMessagesAreSetAside(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	s := h.Run(bus.Config() + ocm)
	subject := events.Event{Type: events.ObjectDeleted, Data: events.Data{Hub: "default"}}.Subject()
	bodies := []string{"", "\x00\xff", "null", `{"specversion":"1.0"}`, strings.Repeat("[", 100_000),
		`{"specversion":"1.0","id":"1","source":"x","type":"dev.sexton.object.deleted","data":{"hub":"default"}}`}
	for _, body := range bodies {
		_, err := bus.JS.Publish(context.Background(), subject, []byte(body))
		lab.Check(t, err)
	}
	for subject, body := range map[string]string{"$KV.sexton-tasks.default.broken": "{", "sexton.queue.default.gc.nosuchtask": ""} {
		_, err := bus.JS.Publish(context.Background(), subject, []byte(body))
		lab.Check(t, err)
	}
	_, err := bus.JS.Publish(context.Background(), "sexton.queue.default.gc.broken", nil)
	lab.Check(t, err)

	owner := h.Managed()
	owner.Delete()
	s.WaitEvent(owner, events.TaskDone)
	lab.Eventually(t, "the dead letters", func() bool { return strings.Count(s.CLI("events", "--dead-letters"), "SEXTON_") == len(bodies)+1 })
	if _, metrics := s.Fetch("/metrics"); !strings.Contains(metrics, `sexton_dead_letters_total{hub="default"} 7`) {
		t.Error("the dead letters are not counted")
	}
}

func TestAFullLogStopsWorkUntilThereIsRoom(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("bus: {maxLogSize: 1Ki}\n" + ocm)
	owner := h.Managed()
	contents := h.Fill(owner.Name, 1)
	owner.Delete()
	waitProblem(t, s, "the event log is full", "bus.maxLogSize")
	lab.Untouched(contents...)

	s.Stop()
	s.Configure(ocm)
	s.Start()
	s.WaitEvent(owner, events.ObjectDeleting)
	owner.WaitGone()
	lab.Gone(contents...)
}

func TestAFullDiskIsNamedAndLosesNothing(t *testing.T) {
	disk := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk).CombinedOutput(); err != nil {
		t.Skipf("this test needs the right to mount a small disk: %s", out)
	}
	t.Cleanup(func() { lab.Check(t, exec.CommandContext(context.Background(), "umount", disk).Run()) })
	h := cluster.Use(t)
	s := h.Prepare(ocm)
	s.DataDir = filepath.Join(disk, "data")
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
	waiting := h.Managed()
	blocker := h.Create(lab.Work, waiting.Name+"/work", lab.Held)
	waiting.Remove() // Only the data folder knows of this cleanup now.
	s.WaitTaskThat(waiting, "waits, with its owner gone", func(t *apiv1.Task) bool { return t.Gone != nil && t.Reason == "ResourceRemaining" })
	late := h.Managed()
	contents := h.Fill(late.Name, 3)

	filler := filepath.Join(disk, "filler")
	if os.WriteFile(filler, make([]byte, 9<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	late.Delete()
	if s.ExitCode() == 0 || !containsAll(s.Log(), "cannot write to the data folder", "no space left") {
		t.Fatal("the full disk is not named")
	}
	if s.Launch(); s.ExitCode() == 0 {
		t.Fatal("a start on the full disk succeeded")
	}

	lab.Check(t, os.Remove(filler))
	s.Start()
	blocker.Release()
	s.WaitTask(waiting, apiv1.Done, "")
	late.WaitGone()
	lab.Gone(contents...)
}
