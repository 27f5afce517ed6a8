package api

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	logPageSize = 50
	// listedReceipts is how many of an event's receipts a page of the whole log has.
	listedReceipts = 5
)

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
	page := logPage{Items: []logEntry{}, End: found.End, Older: found.Older}
	whole := r.param("task") != ""
	for _, entry := range found.Entries {
		event, _ := a.shownEvent(r.caller, r.param("hub"), entry.Event)
		item := logEntry{
			Position: entry.Position, Type: event.Type.Short(), Time: event.Time,
			ReceiptCount: len(event.Data.Receipts), Data: event.Data,
		}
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
		_, visible := a.shownEvent(r.caller, r.param("hub"), event)
		guessing := !r.caller.sees(event.Data.Hub) && r.param("name") != ""
		return visible && !guessing && strings.HasPrefix(string(event.Type), string(kind))
	}
	filter := events.Filter{Hub: a.hubFilter(r.param("hub")), Topic: kind.Topic(), Name: r.param("name")}
	paging = bus.Paging{Filter: filter, Keep: keep, Limit: logPageSize}
	if strings.Contains(kind.Short(), ".") {
		paging.Type = kind
	}
	paging.Since, paging.Until, err = r.period(paging.Filter)
	if err != nil {
		return paging, err
	}
	for name, position := range map[string]*uint64{"after": &paging.After, "before": &paging.Before} {
		*position, err = strconv.ParseUint(cmp.Or(r.param(name), "0"), 10, 64)
		if err != nil {
			given := text.Clip(r.param(name), 40)
			return paging, apiv1.Errorf(http.StatusBadRequest, "%s: %q did not come from an earlier page", name, given)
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
	paging.Hub, paging.Resource = t.Hub, t.Owner.Resource
	paging.Namespace, paging.Name = t.Owner.Namespace, t.Owner.Name
	paging.Keep = func(event events.Event) bool {
		data := event.Data
		return keep(event) && data.Object != nil && data.Object.UID == t.Owner.UID &&
			(data.Task == nil || data.Task.ID == t.ID)
	}
	return paging, nil
}
