package api

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/inspect/replay"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// A replay holds its events in memory: at most so many, with so many bytes of names, labels and
	// annotations. Further previews wait while maxPreviews are under way.
	maxReplayed      = 100_000
	maxReplayedBytes = 128 << 20
	maxPreviews      = 4
	// replayWidth is how many events are evaluated together.
	replayWidth = 8
)

func (a *api) replayRoutes() []route {
	query := map[string]string{
		"since": "Required: an RFC 3339 time, or a duration before now",
		"until": "An RFC 3339 time, or a duration before now",
		"hub":   "Only this hub's events",
		"rule":  "Only this rule",
		"name":  "Only owners of this name",
	}
	previews := semaphore.NewWeighted(maxPreviews)
	preview := stream(route{
		path: "/v1/replay", summary: "Show what past events would do under today's rules", query: query,
	}, func(r *request) (func(func(apiv1.ReplayStep) error) error, error) {
		if err := previews.Acquire(r.Context(), 1); err != nil {
			return nil, err
		}
		context.AfterFunc(r.Context(), func() { previews.Release(1) })
		return a.replay(r)
	})
	apply := stream(route{
		path: "/v1/replay", summary: "Open the tasks that past events call for under today's rules",
		query: maps.Clone(query), role: admin,
	}, a.replay)
	apply.query["reason"] = "Why, for the record"
	apply.query["expect"] = "That of a preview's steps; the replay is refused if the rules have changed since"
	apply.method = http.MethodPost
	return []route{preview, apply}
}

func (a *api) replay(r *request) (func(func(apiv1.ReplayStep) error) error, error) {
	if name := r.param("rule"); name != "" && a.rulesFor(r.caller).Get(name) == nil {
		return nil, a.unknownRule(r.caller, name)
	}
	hubs, err := a.hubsFor(r, r.param("hub"))
	if err != nil {
		return nil, err
	}
	expect := a.replayedRules(r.param("rule"))
	if shown := r.param("expect"); shown != "" && shown != expect {
		return nil, apiv1.Errorf(http.StatusConflict, "the rules have changed since the replay was shown; look again")
	}
	past, err := a.readPast(r, hubs)
	if err != nil {
		return nil, err
	}
	replays := map[string]*replay.Replay{}
	for _, event := range past {
		if name := event.Data.Hub; replays[name] == nil {
			replays[name], err = a.replayOn(r, name)
			if err != nil {
				return nil, err
			}
		}
	}
	if r.Method == http.MethodPost {
		if err := a.logReplay(r, hubs); err != nil {
			return nil, err
		}
	}
	return func(send func(apiv1.ReplayStep) error) error {
		for part := range slices.Chunk(past, replayWidth) {
			steps := make([][]apiv1.ReplayStep, len(part))
			var group sync.WaitGroup
			for i, event := range part {
				group.Go(func() { steps[i] = replays[event.Data.Hub].Event(r.Context(), event) })
			}
			group.Wait()
			for _, step := range slices.Concat(steps...) {
				step.Expect = expect
				if err := send(step); err != nil {
					return err
				}
			}
		}
		return nil
	}, nil
}

// replayedRules stands for what the rule of this name would do, or without one every rule.
func (a *api) replayedRules(only string) string {
	var digests []string
	for _, r := range a.state().Rules {
		if r.Replayable() && (only == "" || r.Name == only) {
			digests = append(digests, fmt.Sprint(r.Name, " ", r.DryRun, " ", r.WorkDigest))
		}
	}
	slices.Sort(digests)
	return task.IDOf(strings.Join(digests, ","))
}

// readPast returns the events about owners that a request selects, each once.
func (a *api) readPast(r *request, hubs []string) (past []events.Event, err error) {
	filter := events.Filter{Hub: r.param("hub"), Topic: events.TopicOwner, Name: r.param("name")}
	reading := bus.Reading{Filter: filter}
	reading.Since, reading.Until, err = r.period(reading.Filter)
	if err != nil {
		return nil, err
	}
	switch {
	case r.param("since") == "":
		return nil, apiv1.Errorf(http.StatusBadRequest, "since is missing; say how far back to go")
	case !reading.Until.IsZero() && reading.Until.Before(reading.Since):
		return nil, apiv1.Errorf(http.StatusBadRequest, "until is before since")
	}
	seen, bytes := map[string]bool{}, 0
	err = a.Bus.Read(r.Context(), reading, func(event events.Event) error {
		if len(past) == maxReplayed {
			return apiv1.Errorf(http.StatusBadRequest,
				"there are more than %d events; replay a shorter time", maxReplayed)
		}
		if bytes > maxReplayedBytes {
			return apiv1.Errorf(http.StatusBadRequest,
				"the events hold more than %d MiB; replay a shorter time", maxReplayedBytes>>20)
		}
		if !seen[event.ID] && slices.Contains(hubs, event.Data.Hub) && event.Type.Topic() == events.TopicOwner {
			seen[event.ID] = true
			past, bytes = append(past, event), bytes+sizeOf(event.Data.Object)
		}
		return nil
	})
	return past, err
}

// sizeOf counts the parts of an owner that can be large.
func sizeOf(owner *events.Object) int {
	size := len(owner.Name)
	for _, pairs := range []map[string]string{owner.Labels, owner.Annotations} {
		for key, value := range pairs {
			size += len(key) + len(value)
		}
	}
	return size
}

func (a *api) replayOn(r *request, hubName string) (*replay.Replay, error) {
	planner, err := a.planner(hubName)
	if err != nil {
		return nil, err
	}
	// On another cluster, every owner would look gone.
	verifying, cancel := context.WithTimeout(r.Context(), hubPatience)
	defer cancel()
	if err := a.Inventory.Verify(verifying, planner.Hub); err != nil {
		return nil, err
	}
	on := &replay.Replay{
		Planner: planner, Tasks: a.Tasks, Inventory: a.Inventory, Rule: r.param("rule"),
		Skipped: map[string][]*apiv1.Task{},
		Allowed: func(ruleName string) error { return a.mayCause(r.caller, hubName, ruleName, nil) },
	}
	if r.Method == http.MethodPost {
		on.Actor, on.Reason = r.caller.name, reasonOf(r.param("reason"))
	}
	skipped, err := a.selectTasks([]string{hubName}, func(t *apiv1.Task) bool { return t.SkippedBy != "" })
	for _, t := range skipped {
		on.Skipped[t.Owner.UID] = append(on.Skipped[t.Owner.UID], t)
	}
	return on, err
}

// logReplay records the request. Each task that it opens gets an event of its own.
func (a *api) logReplay(r *request, hubs []string) error {
	selection := r.URL.Query()
	selection.Del("reason")
	detail := task.Detail(text.Clip(selection.Encode(), maxReason), reasonOf(r.param("reason")))
	data := events.Data{Actor: r.caller.name, Detail: detail}
	for _, hubName := range hubs {
		data.Hub = hubName
		if err := a.logOperator(r, events.OperatorReplay, data); err != nil {
			return err
		}
	}
	return nil
}
