package api

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

// activityBar counts each task once: when it ended, or else when it started.
type activityBar struct {
	Start          time.Time `json:"start"`
	Done           int       `json:"done"`
	Skipped        int       `json:"skipped"`
	Open           int       `json:"open"`
	NeedsAttention int       `json:"needy"`
}

var activitySpans = map[string]struct {
	bars  int
	width time.Duration
}{"1h": {60, time.Minute}, "24h": {48, 30 * time.Minute}, "7d": {56, 3 * time.Hour}}

func (a *api) activity(r *request) ([]activityBar, error) {
	name := cmp.Or(r.param("span"), "24h")
	span, known := activitySpans[name]
	if !known {
		hint := text.Suggest(name, slices.Sorted(maps.Keys(activitySpans)))
		return nil, apiv1.Errorf(http.StatusBadRequest, "unknown span %q; %s", text.Clip(name, 20), hint)
	}
	hubs, err := a.hubsFor(r, "")
	if err != nil || !a.index.Loaded(hubs) {
		return []activityBar{}, err // No bars at all, rather than bars that are too low.
	}
	bars := make([]activityBar, span.bars)
	first := time.Now().UTC().Truncate(span.width).Add(-time.Duration(span.bars-1) * span.width)
	for i := range bars {
		bars[i].Start = first.Add(time.Duration(i) * span.width)
	}
	a.index.Each(func(t *apiv1.Task) {
		at := t.CreatedAt
		if t.State.Ended() || t.State == apiv1.Dead {
			at = t.UpdatedAt
		}
		if at.Before(first) || !r.caller.sees(t.Hub) {
			return
		}
		// A worker's clock may be ahead of ours.
		bar := &bars[min(int(at.Sub(first)/span.width), span.bars-1)]
		switch {
		case t.State == apiv1.Done:
			bar.Done++
		case t.State == apiv1.Skipped:
			bar.Skipped++
		case needOf(t) != "":
			bar.NeedsAttention++
		default:
			bar.Open++
		}
	})
	return bars, nil
}
