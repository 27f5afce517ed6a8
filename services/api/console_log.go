package api

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
)

// listedReceipts is how many of an event's receipts a page of the whole log has.
const listedReceipts = 5

// logPage is a bus.Page as the console reads it.
type logPage struct {
	Items     []logEntry `json:"items"`
	End       uint64     `json:"end"`
	First     uint64     `json:"first"`
	Last      uint64     `json:"last"`
	Older     uint64     `json:"older,omitempty"`
	Newer     uint64     `json:"newer,omitempty"`
	Reached   time.Time  `json:"reached,omitzero"`
	EndTime   time.Time  `json:"endTime,omitzero"`
	AfterTime time.Time  `json:"afterTime,omitzero"`
	// Scope changes with the log's identity and with the caller's rights. Rows of two scopes must not be mixed.
	Scope string `json:"scope"`
}

type logEntry struct {
	Position uint64    `json:"position"`
	Type     string    `json:"type"`
	Time     time.Time `json:"time"`
	// TaskIDs are the tasks that the event is about or starts, if the caller may open them.
	TaskIDs      []string `json:"taskIDs,omitempty"`
	ReceiptCount int      `json:"receiptCount,omitempty"`
	ForcedCount  int      `json:"forcedCount,omitempty"`
	// MatchCount, unless it is zero, counts the receipts that a search found. Only those are then listed.
	MatchCount int `json:"matchCount,omitempty"`
	events.Data
}

func (a *api) logRoute() route {
	return get(route{path: "/console/api/log", query: map[string]string{
		"task":       "Only this task's story, with all of its receipts",
		"hub":        "Only this hub's",
		"type":       "A type such as task.done, or its first word",
		"name":       "The owner's name",
		"find":       findHelp,
		"dependents": "With true, only the events of tasks that find matches by nothing but a receipt",
		"since":      "An RFC 3339 time, or a duration before now",
		"until":      "An RFC 3339 time, or a duration before now",
		"after":      "An earlier page's end, for what has come since, or its newer",
		"before":     "An earlier page's older, for the page after it",
		"oldest":     "With true, the oldest page and not the newest",
	}}, a.logPage)
}

func (a *api) logPage(r *request) (logPage, error) {
	q, err := a.logQuery(r)
	if err != nil {
		return logPage{}, err
	}
	paging, err := a.logPaging(r, q)
	if err != nil {
		return logPage{}, err
	}
	read := a.Bus.Newest
	if r.param("oldest") == "true" {
		read = a.Bus.Oldest
	}
	found, err := read(r.Context(), paging)
	scope := sha256.Sum256(fmt.Appendf(nil, "%q %s", found.Epoch, rightsOf(r.caller)))
	page := logPage{
		Items: []logEntry{}, End: found.End, First: found.First, Last: found.Last, Older: found.Older, Newer: found.Newer,
		Reached: found.Reached, EndTime: found.EndTime.UTC(), AfterTime: found.AfterTime.UTC(),
		Scope: fmt.Sprintf("%x", scope[:8]),
	}
	for _, entry := range found.Entries {
		event, _ := q.shown(entry.Event)
		item := newLogEntry(entry.Position, event, q.search)
		if r.caller.sees(item.Hub) {
			item.TaskIDs = tasksOf(event.Data)
		}
		if r.param("task") == "" {
			item.Receipts = slices.Clone(item.Receipts[:min(len(item.Receipts), listedReceipts)])
		}
		page.Items = append(page.Items, item)
	}
	return page, err
}

func newLogEntry(position uint64, event events.Event, s search) logEntry {
	item := logEntry{
		Position: position, Type: event.Type.Short(), Time: event.Time,
		ReceiptCount: len(event.Data.Receipts), Data: event.Data,
	}
	for _, receipt := range item.Receipts {
		if receipt.Forced {
			item.ForcedCount++
		}
	}
	if matching := s.receipts(event.Data); !s.isEmpty() && len(matching) > 0 {
		item.Receipts, item.MatchCount = matching, len(matching)
	}
	if item.Object != nil {
		item.Object = &events.Object{Ref: item.Object.Ref}
	}
	return item
}

func (a *api) logPaging(r *request, q logQuery) (_ bus.Paging, err error) {
	paging := a.paging(r, q)
	if paging.After, err = r.position("after"); err != nil {
		return paging, err
	}
	if paging.Before, err = r.position("before"); err != nil {
		return paging, err
	}
	if r.param("dependents") == "true" {
		paging.Topic, paging.Type = events.TopicTask, events.TaskReceipts
		paging.Keep = func(event events.Event) bool {
			event, wanted := q.shown(event)
			data := event.Data
			return wanted && r.caller.sees(data.Hub) && data.Task != nil && data.Task.ID != "" &&
				!q.search.matchesSubject(data)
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
	keep := paging.Keep
	paging.Hub, paging.Resource = t.Hub, t.Owner.Resource
	paging.Namespace, paging.Name = t.Owner.Namespace, t.Owner.Name
	paging.Keep = func(event events.Event) bool {
		data := event.Data
		return keep(event) && data.Object != nil && data.Object.UID == t.Owner.UID &&
			(data.Task == nil || data.Task.ID == t.ID)
	}
	return paging, nil
}
