package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
	"github.com/sexton-hq/sexton/internal/task"
)

// undoOf says whether a task can be undone. It returns nil if that cannot be told just now,
// as a task must be seen and steered all the more while its copies are out of reach.
func (a *api) undoOf(ctx context.Context, record *task.Record) *apiv1.Undo {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	stored := &bus.Snapshots{}
	var err error
	if record.Snapshots.First != "" {
		stored, err = a.Bus.OpenSnapshots(ctx)
	}
	if err != nil {
		return nil
	}
	undo, _ := a.assess(ctx, stored, record)
	return undo
}

func (a *api) assess(ctx context.Context, stored *bus.Snapshots, record *task.Record) (_ *apiv1.Undo, err error) {
	if record.DryRun || record.Request != nil {
		return nil, nil
	}
	of := cmp.Or(a.state().Rules.Get(record.Rule), &rule.Rule{Snapshots: true})
	facts := snapshot.Facts{
		Summary: record.Snapshots, Changed: record.Changes > 0, OwnerGone: record.Gone != nil,
		Foreground: record.Owner.Foreground,
		// An undo needs the task as well as its copies.
		Retention: min(cmp.Or(stored.MaxAge, a.Snapshots.Retention), a.Bus.Retention),
	}
	if !record.State.Ended() && record.SkippedBy == "" {
		facts.Ahead, facts.Planned = ahead(record, of)
	}
	switch {
	case a.Snapshots.Off != "":
		facts.Off = "snapshots are off: " + a.Snapshots.Off
	case !of.Snapshots:
		facts.Off = "rule " + of.Name + ` says "snapshots: false"`
	case record.Reason == policy.NoSnapshot:
		facts.Off = "an approval has it go on without copies"
	}
	if facts.First != "" {
		facts.FirstAt, err = stored.StoredAt(ctx, record.Hub, record.ID, facts.First)
	}
	if err == nil && facts.First != "" && facts.FirstAt.IsZero() {
		var lastAt time.Time
		lastAt, err = stored.StoredAt(ctx, record.Hub, record.ID, facts.Last)
		facts.LastGone = lastAt.IsZero()
	}
	if err != nil {
		return nil, err
	}
	undo := snapshot.Assess(facts)
	if undo != nil && slices.Contains(facts.Gaps, snapshot.Outside) && of.Action.UndoByHand != nil {
		undo.Steps = of.Action.UndoByHand(record.Saved)
	}
	return undo, nil
}

// ahead reports whether an unfinished task is known to have changes ahead, and what of them no
// copy would cover. Where the task has no whole plan, it goes by what its rule may delete.
func ahead(record *task.Record, of *rule.Rule) (changes bool, gaps []snapshot.Gap) {
	for _, planned := range record.Plan {
		gaps = append(gaps, snapshot.GapOf(planned))
	}
	wholePlan := record.PlanCount > 0 && record.PlanCount == len(record.Plan)
	for _, use := range of.Action.Uses {
		if !wholePlan && slices.Contains(use.Verbs, "delete") {
			gaps = append(gaps, snapshot.GapOfDeleting(use.Resource.String()))
		}
	}
	changes = len(gaps) > 0
	if record.Deleting {
		gaps = append(gaps, snapshot.GapOfDeleting(record.Owner.Resource))
	}
	return changes, gaps
}

var (
	reachDesc = prometheus.NewDesc("sexton_snapshots_reach_seconds",
		"The age of the oldest copy that is still stored.", nil, nil)
	snapshotBytesDesc = prometheus.NewDesc("sexton_snapshots_bytes", "The size of all stored copies.", nil, nil)
)

type snapshotCollector struct{ *api }

func (snapshotCollector) Describe(out chan<- *prometheus.Desc) {
	out <- reachDesc
	out <- snapshotBytesDesc
}

func (c snapshotCollector) Collect(out chan<- prometheus.Metric) {
	if c.Snapshots.Off != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	stored, err := c.Bus.OpenSnapshots(ctx)
	if err != nil {
		return // Without the bus nothing is known; sexton_problems shows that.
	}
	var reach time.Duration
	if !stored.Oldest.IsZero() {
		reach = time.Since(stored.Oldest)
	}
	out <- prometheus.MustNewConstMetric(reachDesc, prometheus.GaugeValue, reach.Seconds())
	out <- prometheus.MustNewConstMetric(snapshotBytesDesc, prometheus.GaugeValue, float64(stored.Bytes))
}
