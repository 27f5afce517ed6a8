package console

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestASearchFindsADependentAndNothingThatIsHidden(t *testing.T) {
	bus := lab.StartNATS(t)
	s, _ := start(t, bus)
	tasks := []apiv1.Task{lab.PastTask("eu", "prod-7", apiv1.Done, time.Now()), lab.PastTask("us", "classified", apiv1.Done, time.Now())}
	// Each task also reached into the other's hub, under a rule that has changed since.
	tasks[0].OtherHubs, tasks[1].OtherHubs = []string{"us"}, []string{"eu"}
	bus.StoreTasks(len(tasks), func(i int) apiv1.Task { return tasks[i] })
	lab.Eventually(t, "the tasks", func() bool { return len(s.Tasks("")) == len(tasks) })
	deletion := func(where, name string) events.Receipt {
		return events.Receipt{Action: "delete", Where: where, Target: events.Ref{Resource: lab.Work.String(), Kind: lab.Work.Kind, Namespace: "apps", Name: name}}
	}
	receipts := [][]events.Receipt{nil, {deletion("eu", "mirror"), deletion("us", "vault")}}
	for i := range 299 {
		receipts[0] = append(receipts[0], deletion("eu", fmt.Sprint("work-", i)))
	}
	receipts[0] = append(receipts[0], deletion("eu", "shop"), deletion("us", "abroad"))
	for i, done := range tasks {
		event := lab.TaskEvent(done, events.TaskReceipts)
		event.Data.Task.OtherHubs, event.Data.Receipts = done.OtherHubs, receipts[i]
		bus.Publish(event)
	}
	// More than one request reads.
	const later = 40_000
	busy := lab.TaskEvent(lab.PastTask("us", "busy", apiv1.Done, time.Now()), events.TaskDone)
	search := func(token, path, find string) (page struct {
		apiv1.EventPage
		Items []json.RawMessage `json:"items"`
	}, body string) {
		body = s.Call(token, "GET", path+"find="+url.QueryEscape(find), "").Expect(200).Body
		lab.Check(t, json.Unmarshal([]byte(body), &page))
		return page, body
	}

	for _, c := range []struct {
		token, find                string
		events, byDependent, tasks int
	}{
		{admin, "ManifestWork shop", 1, 1, 0}, {admin, " Prod-7 ", 1, 0, 1}, {admin, tasks[1].ID[:5], 1, 0, 1}, {admin, "abroad", 1, 1, 0},
		{euViewer, "manifestwork/shop", 1, 1, 0}, {euViewer, "mirror", 1, 0, 0},
		{euViewer, "abroad", 0, 0, 0}, {euViewer, "vault", 0, 0, 0}, {euViewer, "classified", 0, 0, 0},
	} {
		for path, want := range map[string]int{
			"/v1/events/search?": c.events, "/console/api/log?": c.events, "/console/api/log?dependents=true&": c.byDependent, "/v1/tasks?": c.tasks,
		} {
			page, body := search(c.token, path, c.find)
			if len(page.Items) != want || c.token == euViewer && strings.Contains(body, "classified") {
				t.Errorf("%s%s: want %d items, got %s", path, c.find, want, body)
			}
		}
	}
	for _, path := range []string{"/v1/tasks?find=prod-7", "/v1/tasks/" + tasks[0].ID, "/v1/events/search?find=prod-7"} {
		s.Call(admin, "GET", path, "").Expect(200, `"otherHubs":["us"]`)
		if body := s.Call(euViewer, "GET", path, "").Expect(200, tasks[0].ID).Body; strings.Contains(body, `"us"`) {
			t.Errorf("%s names the other hub: %s", path, body)
		}
	}
	if found := s.Tasks("search=Prod-7"); len(found) > 0 {
		t.Error("the parameter search should keep to a part of the name, as it is written")
	}
	s.Call(euViewer, "GET", "/v1/tasks?find=shop&also="+tasks[0].ID+","+tasks[1].ID, "").Expect(200, `"total":1`)

	bus.PublishMany(later, func(int) events.Event { return busy })
	if page, body := search(admin, "/v1/events/search?", "shop"); len(page.Items) > 0 || page.Continue == "" ||
		page.Total != later+2 || page.Searched == 0 || page.Searched >= later || page.Reached.IsZero() {
		t.Errorf("a search should stop early, and say how far it came: %s", body)
	}
	if said := s.CLI("events", "--search", "ManifestWork shop"); strings.Count(said, "\n") != 1 {
		t.Errorf("the search should print the one receipt: %s", said)
	} else {
		lab.Says(t, said, "ManagedCluster prod-7", "delete ManifestWork apps/shop")
	}
	for want, args := range map[string][]string{"needs a name": {"--search", " "}, "cannot go with --follow": {"--search", "shop", "-f"}} {
		if _, err := lab.Run(s.Env, append([]string{"events"}, args...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v", args, err)
		}
	}
}
