package console

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

type logPage struct {
	Items      []struct{ Position int }
	End, Older int
}

// readLog follows the pages to the end, and returns the positions, oldest first.
func readLog(t *testing.T, s *lab.Sexton, token, query string) (positions []int) {
	for before, first := 0, true; first || before > 0; first = false {
		var page logPage
		lab.Check(t, json.Unmarshal([]byte(s.Call(token, "GET", fmt.Sprint("/console/api/log?before=", before, "&", query), "").Expect(200).Body), &page))
		if before = page.Older; len(page.Items) > 50 {
			t.Fatalf("%s: a page of %d", query, len(page.Items))
		}
		for _, item := range page.Items {
			positions = append(positions, item.Position)
		}
	}
	slices.Reverse(positions)
	return positions
}

func TestPagesOfTheLogHoldEachMatchingEventOnce(t *testing.T) {
	bus := lab.StartNATS(t)
	s, _ := start(t, bus)
	if found := readLog(t, s, admin, ""); len(found) > 0 {
		t.Fatalf("an empty log has %v", found)
	}
	const total, early = 3600, 130
	// The hub eu and the dead tasks crowd the start, and are rare afterwards.
	onEU := func(position int) bool { return position <= 120 || position == 3590 }
	dead := func(position int) bool { return position <= 200 && position%2 == 0 || position%1000 == 0 }
	publish := func(from, to int) {
		bus.PublishMany(to-from, func(i int) events.Event {
			position, hub, kind := from+i+1, "us", events.TaskDone
			if onEU(position) {
				hub = "eu"
			}
			if dead(position) {
				kind = events.TaskDead
			}
			past := lab.PastTask(hub, fmt.Sprint("c.", position%700), apiv1.Done, time.Now())
			return lab.TaskEvent(past, kind)
		})
	}
	publish(0, early)
	between := time.Now().UTC().Format(time.RFC3339Nano)
	publish(early, total)

	for _, c := range []struct {
		token, query string
		matches      func(int) bool
	}{
		{admin, "hub=eu", onEU},
		{euViewer, "", onEU},
		{admin, "type=task.dead", dead},
		{admin, "type=operator", func(int) bool { return false }},
		{admin, "name=c.7&type=task", func(p int) bool { return p%700 == 7 }},
		{admin, "find=C.69", func(p int) bool { return p%700 == 69 || p%700 >= 690 }},
		{admin, "after=3480", func(p int) bool { return p > 3480 }},
		{admin, "until=" + between, func(p int) bool { return p <= early }},
		{admin, "type=task.dead&since=" + between, func(p int) bool { return p > early && dead(p) }},
	} {
		var want []int
		for position := 1; position <= total; position++ {
			if c.matches(position) {
				want = append(want, position)
			}
		}
		if found := readLog(t, s, c.token, c.query); !slices.Equal(found, want) {
			t.Errorf("%q: got %v\nwant %v", c.query, found, want)
		}
	}
	var first logPage
	lab.Check(t, json.Unmarshal([]byte(s.Call(euViewer, "GET", "/console/api/log", "").Expect(200).Body), &first))
	if len(first.Items) != 50 || first.End != total {
		t.Errorf("another hub's events should not cost a token with one hub its page: %+v", first)
	}
	s.Call(euViewer, "GET", "/console/api/log?hub=us", "").Expect(403)
	s.Call(admin, "GET", "/console/api/log?before=x", "").Expect(400, "before")
	s.Call(admin, "GET", "/console/api/log?since=soon", "").Expect(400, "since")
	s.Call(admin, "GET", "/console/api/log?type="+strings.Repeat("x", 2000), "").Expect(400, "unknown type")
	s.Call(admin, "GET", "/console/api/log?find="+strings.Repeat("x", 2000), "").Expect(400, "at most 1024 bytes")
}

func TestActivityAndATasksStoryKeepToTheirSpanHubAndTask(t *testing.T) {
	bus := lab.StartNATS(t)
	s, _ := start(t, bus)
	now := time.Now()
	tasks := []apiv1.Task{
		lab.PastTask("eu", "a", apiv1.Done, now.Add(time.Hour)),
		lab.PastTask("eu", "b", apiv1.Dead, now.Add(-10*time.Minute)),
		lab.PastTask("eu", "c", apiv1.Done, now.Add(-5*time.Hour)),
		lab.PastTask("us", "a", apiv1.Waiting, now),
	}
	bus.StoreTasks(len(tasks), func(i int) apiv1.Task { return tasks[i] })
	lab.Eventually(t, "the tasks", func() bool { return len(s.Tasks("")) == len(tasks) })

	type counts struct{ Done, Open, Needy int }
	for _, c := range []struct {
		token, span string
		want        counts
	}{{admin, "1h", counts{1, 1, 1}}, {admin, "24h", counts{2, 1, 1}}, {euViewer, "7d", counts{2, 0, 1}}} {
		var bars []counts
		var sum counts
		lab.Check(t, json.Unmarshal([]byte(s.Call(c.token, "GET", "/console/api/activity?span="+c.span, "").Expect(200).Body), &bars))
		for _, bar := range bars {
			sum = counts{sum.Done + bar.Done, sum.Open + bar.Open, sum.Needy + bar.Needy}
		}
		if sum != c.want {
			t.Errorf("%s: got %+v, want %+v", c.span, sum, c.want)
		}
	}
	s.Call(admin, "GET", "/console/api/activity?span=2h", "").Expect(400, "unknown span")

	otherRule, successor := tasks[0], tasks[0]
	otherRule.ID, successor.Owner.UID = "other", "newer"
	for _, about := range []apiv1.Task{otherRule, tasks[0], successor, tasks[3]} {
		bus.Publish(lab.TaskEvent(about, events.TaskDone))
	}
	if found := readLog(t, s, euViewer, "task="+tasks[0].ID); !slices.Equal(found, []int{2}) {
		t.Errorf("the task's story has the events %v", found)
	}
	s.Call(euViewer, "GET", "/console/api/log?task="+tasks[3].ID, "").Expect(404)
}
