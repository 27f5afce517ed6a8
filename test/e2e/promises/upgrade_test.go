package promises

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// upgrade is one server that is first a release and then today's build, on one data folder.
type upgrade struct {
	t *testing.T
	h *lab.Hub
	s *lab.Sexton
	// whileStopped is what happens on the hub between the two.
	whileStopped []func()
}

func TestTodaysBuildFinishesWhatAReleaseStored(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		h := cluster.Use(t)
		s := h.Prepare(storedConfig)
		h.Grant(rulesOf(printedRoles(t, released, "--config", s.ConfigFile))...)
		s.Binary = released.Binary
		s.Start()

		u := &upgrade{t: t, h: h, s: s}
		bystander := newTenant(h, "plain", "bystander")
		var finishers []func()
		for _, store := range storedWork {
			finishers = append(finishers, store(u))
		}
		token, tasks, log := adminToken(t, s), u.tasks(), u.log()
		s.Stop()

		// Without the hub's copy of the brakes, only the data folder can bring them back.
		h.Object(lab.ConfigMap, "kube-system/sexton-brakes").Remove()
		for _, happen := range u.whileStopped {
			happen()
		}
		s.Binary = today.Binary
		s.Start()
		u.expectTasks(tasks)
		if adminToken(t, s) != token {
			t.Error("the admin token has changed")
		}
		for _, finish := range finishers {
			finish()
		}

		lab.Untouched(bystander.owner, bystander.first, bystander.second)
		for _, before := range tasks {
			after := getTask(t, s, before.ID)
			if after.Owner != before.Owner || after.CreatedAt != before.CreatedAt || after.Changes < before.Changes {
				t.Errorf("a task has lost its history\nstored: %+v\nnow:    %+v", before, after)
			}
		}
		expectKept(t, log, u.log(), "log[0].id")
	})
}

// tasks returns every task whole.
func (u *upgrade) tasks() (tasks []task) {
	for _, listed := range listTasks(u.t, u.s, "") {
		tasks = append(tasks, getTask(u.t, u.s, listed.ID))
	}
	return tasks
}

// expectTasks expects the stored tasks to be listed as they were.
func (u *upgrade) expectTasks(stored []task) {
	u.t.Helper()
	shown := u.tasks()
	for _, before := range stored {
		i := slices.IndexFunc(shown, func(after task) bool { return after.ID == before.ID })
		if i < 0 {
			u.t.Fatalf("a task is lost: %+v", before)
		}
		if shown[i] != before {
			u.t.Errorf("a task has changed\nstored: %+v\nshown:  %+v", before, shown[i])
		}
	}
}

// log returns every value of every event by its place in the log, so a longer log keeps a shorter.
func (u *upgrade) log() surface {
	s := newSurface()
	for i, event := range slices.Collect(strings.Lines(string(get(u.t, u.s, "/v1/events")))) {
		s.addValues(u.t, fmt.Sprintf("log[%d]", i), event)
	}
	return s
}

func (u *upgrade) wait(f family, state, reason string) task {
	u.t.Helper()
	return waitTask(u.t, u.s, f.owner, state, reason)
}

// expectFinished waits until a stored task is done, and expects the whole family to be gone.
func (u *upgrade) expectFinished(f family, stored task) {
	u.t.Helper()
	f.owner.WaitGone()
	done := u.wait(f, "done", "")
	if done.ID != stored.ID {
		u.t.Errorf("%s was finished by the task %s, and not by the stored %s", f.owner, done.ID, stored.ID)
	}
	lab.Gone(f.first, f.second)
}

func (u *upgrade) waitMetric(series string) {
	u.t.Helper()
	lab.Eventually(u.t, series, func() bool {
		_, metrics := u.s.Fetch("/metrics")
		return strings.Contains(metrics, series+"\n")
	})
}
