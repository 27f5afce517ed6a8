package api

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	logPageSize = 50
	// listedReceipts is how many of an event's receipts a page of the whole log has.
	listedReceipts = 5
)

func (a *api) consoleRoutes() []route {
	return []route{
		get(route{path: "/console/api/activity", query: map[string]string{"span": "1h, 24h or 7d"}}, a.activity),
		get(route{path: "/console/api/log", query: map[string]string{
			"task":   "Only this task's story, with all of its receipts",
			"hub":    "Only this hub's",
			"type":   "A type such as task.done, or its first word",
			"name":   "The owner's name",
			"since":  "An RFC 3339 time, or a duration before now",
			"until":  "An RFC 3339 time, or a duration before now",
			"after":  "An earlier page's end, for what has come since",
			"before": "An earlier page's older, for the page after it",
		}}, a.logPage),
	}
}

// activityBar counts each task once: when it ended, or else when it started.
type activityBar struct {
	Start   time.Time `json:"start"`
	Done    int       `json:"done"`
	Skipped int       `json:"skipped"`
	Open    int       `json:"open"`
	Needy   int       `json:"needy"`
}

var activitySpans = map[string]struct {
	bars  int
	width time.Duration
}{"1h": {60, time.Minute}, "24h": {48, 30 * time.Minute}, "7d": {56, 3 * time.Hour}}

func (a *api) activity(r *request) ([]activityBar, error) {
	name := cmp.Or(r.param("span"), "24h")
	span, known := activitySpans[name]
	if !known {
		return nil, apiv1.Errorf(http.StatusBadRequest, "unknown span %q; %s", text.Clip(name, 20), text.Suggest(name, slices.Sorted(maps.Keys(activitySpans))))
	}
	bars := make([]activityBar, span.bars)
	first := time.Now().UTC().Truncate(span.width).Add(-time.Duration(span.bars-1) * span.width)
	for i := range bars {
		bars[i].Start = first.Add(time.Duration(i) * span.width)
	}
	a.index.Each(func(t *task.Task) {
		at := t.CreatedAt
		if t.State.Ended() || t.State == task.Dead {
			at = t.UpdatedAt
		}
		if at.Before(first) || !r.caller.sees(t.Hub) {
			return
		}
		// A worker's clock may be ahead of ours.
		switch bar := &bars[min(int(at.Sub(first)/span.width), span.bars-1)]; {
		case t.State == task.Done:
			bar.Done++
		case t.State == task.Skipped:
			bar.Skipped++
		case t.State == task.Held || t.State == task.Dead || t.Stuck:
			bar.Needy++
		default:
			bar.Open++
		}
	})
	return bars, nil
}

// logPage is a bus.Page as the console reads it.
type logPage struct {
	Items []logEntry `json:"items"`
	End   uint64     `json:"end"`
	Older uint64     `json:"older,omitempty"`
}

type logEntry struct {
	Position     uint64    `json:"position"`
	Type         string    `json:"type"`
	Time         time.Time `json:"time"`
	ReceiptCount int       `json:"receiptCount,omitempty"`
	ForcedCount  int       `json:"forcedCount,omitempty"`
	events.Data
}

func (a *api) logPage(r *request) (logPage, error) {
	paging, err := a.logPaging(r)
	if err != nil {
		return logPage{}, err
	}
	found, err := a.Bus.Newest(r.Context(), paging)
	page, whole := logPage{Items: []logEntry{}, End: found.End, Older: found.Older}, r.param("task") != ""
	for _, entry := range found.Entries {
		event := entry.Event
		item := logEntry{Position: entry.Position, Type: event.Type.Short(), Time: event.Time, ReceiptCount: len(event.Data.Receipts), Data: event.Data}
		for _, receipt := range item.Receipts {
			if receipt.Forced {
				item.ForcedCount++
			}
		}
		if !whole {
			item.Receipts = item.Receipts[:min(len(item.Receipts), listedReceipts)]
		}
		if item.Object != nil {
			item.Object = &events.Object{Ref: item.Object.Ref}
		}
		page.Items = append(page.Items, item)
	}
	return page, err
}

func (a *api) logPaging(r *request) (paging bus.Paging, err error) {
	if _, err := a.hubsFor(r, r.param("hub")); err != nil {
		return paging, err
	}
	kind := events.Type(events.TypePrefix + r.param("type"))
	keep := func(event events.Event) bool {
		return r.caller.sees(event.Data.Hub) && strings.HasPrefix(string(event.Type), string(kind))
	}
	paging = bus.Paging{Filter: events.Filter{Hub: r.param("hub"), Topic: kind.Topic(), Name: r.param("name")}, Keep: keep, Limit: logPageSize}
	if strings.Contains(kind.Short(), ".") {
		paging.Type = kind
	}
	if len(paging.Subject()) > 1024 {
		return paging, apiv1.Errorf(http.StatusBadRequest, "the name or type is too long")
	}
	for name, at := range map[string]*time.Time{"since": &paging.Since, "until": &paging.Until} {
		if *at, err = parseTime(name, r.param(name)); err != nil {
			return paging, err
		}
	}
	for name, position := range map[string]*uint64{"after": &paging.After, "before": &paging.Before} {
		if *position, err = strconv.ParseUint(cmp.Or(r.param(name), "0"), 10, 64); err != nil {
			return paging, apiv1.Errorf(http.StatusBadRequest, "%s: %q did not come from an earlier page", name, text.Clip(r.param(name), 40))
		}
	}
	id := r.param("task")
	if id == "" {
		return paging, nil
	}
	t, err := a.findTask(r, id)
	if err != nil {
		return paging, err
	}
	paging.Hub, paging.Resource, paging.Namespace, paging.Name = t.Hub, t.Owner.Resource, t.Owner.Namespace, t.Owner.Name
	paging.Keep = func(event events.Event) bool {
		data := event.Data
		return keep(event) && data.Object != nil && data.Object.UID == t.Owner.UID && (data.Task == nil || data.Task.ID == t.ID)
	}
	return paging, nil
}
