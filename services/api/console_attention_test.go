package api

import (
	"fmt"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

func TestNoCauseCrowdsOutAnother(t *testing.T) {
	groups, created := causeGroups{}, time.Now()
	add := func(id string, status apiv1.TaskStatus) {
		created = created.Add(-time.Second)
		groups.add(&apiv1.Task{ID: id, Hub: "eu", Rule: "r", CreatedAt: created, TaskStatus: status})
	}
	for i := range maxCauses + 2 {
		add("dead", apiv1.TaskStatus{State: apiv1.Dead, Reason: fmt.Sprint(i)})
	}
	add("hanging", apiv1.TaskStatus{State: apiv1.Done, Reason: "NoResource", Stuck: true})
	for i := range 27 {
		add(fmt.Sprint(i), apiv1.TaskStatus{State: apiv1.Held, Reason: "BreakerOpen"})
	}
	add("paused", apiv1.TaskStatus{State: apiv1.Held, Reason: "Paused"})

	found, got := groups.byUrgency(), ""
	for _, g := range found.Groups[maxCauses-1:] {
		got += fmt.Sprintf("%d %s %s, %d from %s; ", g.Count, g.Word, g.Reason, len(g.Oldest), g.Oldest[0].ID)
	}
	const want = "1 dead 2, 1 from dead; 1 stuck OwnerHangs, 1 from hanging; 27 held BreakerOpen, 3 from 26; 1 held Paused, 1 from paused; "
	if got != want || found.More != 2 {
		t.Errorf("got %q and %d more", got, found.More)
	}
}

func BenchmarkGroupingAHundredThousandTasks(b *testing.B) {
	tasks := make([]*apiv1.Task, 100_000)
	for i := range tasks {
		tasks[i] = &apiv1.Task{ID: fmt.Sprint(i), Hub: "eu", Rule: "r", TaskStatus: apiv1.TaskStatus{State: apiv1.Held}}
	}
	for b.Loop() {
		groups := causeGroups{}
		for _, t := range tasks {
			groups.add(t)
		}
		groups.byUrgency()
	}
}
