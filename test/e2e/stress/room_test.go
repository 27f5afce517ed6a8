package stress

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var logUsageSeries = regexp.MustCompile(`(?m)^sexton_log_usage_ratio (.*)`)

func logUsage(t *testing.T, s *lab.Sexton) float64 {
	_, scrape := s.Fetch("/metrics")
	series := logUsageSeries.FindStringSubmatch(scrape)
	if series == nil {
		t.Fatal("there is no gauge for the log")
	}
	ratio, err := strconv.ParseFloat(series[1], 64)
	lab.Check(t, err)
	return ratio
}

func TestAFullLogIsForetoldAndCanStillBeSteered(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("bus: {maxLogSize: 100Ki}\n" + guarded)
	waitStatus := func(what string, passes func(apiv1.HubStatus) bool) {
		lab.Eventually(t, "status to "+what, func() bool {
			status, err := apiv1.Get[apiv1.Status](t.Context(), s.API(), "/v1/status", nil)
			return err == nil && passes(status.Hubs[0])
		})
	}
	// The deletion of any Tenant is logged, and this one takes about 6% of the room.
	deleteLarge := func() lab.Object {
		large := h.Create(lab.Tenant, lab.Name("large"), annotations(5)...)
		large.Delete()
		return large
	}
	blocked := createGuarded(h)
	h.Create(lab.ConfigMap, blocked.Name+"/held", lab.Held)
	blocked.Delete()
	waiting := s.WaitTask(blocked, apiv1.Waiting, "")

	for logUsage(t, s) < 0.8 {
		s.WaitEvent(deleteLarge(), events.ObjectDeleted)
	}
	waitStatus("warn", func(hub apiv1.HubStatus) bool {
		return hub.OK && strings.Contains(strings.Join(hub.Warnings, "\n"), "the event log is over")
	})
	var overflow []lab.Object
	for range 5 {
		overflow = append(overflow, deleteLarge())
	}
	waitStatus("say that work has stopped", func(hub apiv1.HubStatus) bool {
		return !hub.OK && strings.Contains(strings.Join(hub.Problems, "\n"), "the event log is full; raise bus.maxLogSize")
	})
	lab.Eventually(t, "the gauge to reach 1", func() bool { return logUsage(t, s) >= 1 })

	s.CLI("pause")
	s.CLI("resume")
	s.CLI("skip", waiting.ID, "--yes")
	blocked.WaitGone()
	if steered := s.Events("type=operator"); len(steered) != 3 {
		t.Errorf("the full log has %d of the operator's 3 events", len(steered))
	}
	// These are more than the watcher has workers, each of which has a receipt to log.
	newcomers := h.CreateMany(lab.Tenant, 40, func(int) (string, []string) {
		return lab.Name("new"), []string{lab.Label("guarded", "yes")}
	})
	for _, owner := range newcomers {
		owner.WaitFinalizer("sexton.dev/guarded")
	}
	lab.Eventually(t, "the skip", func() bool { return len(s.Tasks("state=skipped")) == 1 })

	s.Stop()
	s.Configure(guarded)
	s.Start()
	s.WaitEvent(blocked, events.TaskSkipped)
	for _, owner := range overflow {
		s.WaitEvent(owner, events.ObjectDeleted)
	}
	lab.Eventually(t, "a receipt for each finalizer", func() bool {
		receipts := s.Events("type=task.receipts")
		return !slices.ContainsFunc(newcomers, func(owner lab.Object) bool {
			return !slices.ContainsFunc(receipts, func(event events.Event) bool { return event.Data.Object.UID == owner.UID })
		})
	})
	waitStatus("be well again", func(hub apiv1.HubStatus) bool { return hub.OK })
}
