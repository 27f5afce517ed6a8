package audit

import (
	"slices"
	"strings"
	"time"
)

// keepsBooks is true for a write to the product's own ConfigMaps, which is how a pause is kept.
func (r request) keepsBooks() bool {
	return r.ObjectRef.Resource == "configmaps" && strings.HasPrefix(r.ObjectRef.Name, "sexton-")
}

// inForce returns the part of a pause in which every worker must know of it. That begins a Moment
// after the pause, and after each lag that had begun by then.
func (c *checker) inForce(pause Span) Span {
	pause.From = pause.From.Add(Moment)
	for _, lag := range c.Lags {
		if heard := lag.To.Add(Moment); lag.From.Before(pause.From) && heard.After(pause.From) {
			pause.From = heard
		}
	}
	return pause
}

func (c *checker) judgePause(at time.Time, change string) {
	for _, pause := range c.Pauses {
		switch {
		case !pause.has(at):
		case c.inForce(pause).has(at):
			c.violate(Paused, at, "%s, %s after the pause", change, at.Sub(pause.From).Round(time.Millisecond))
		default:
			c.Overruns++
		}
	}
}

// judgeSamples allows no green status during a pause, or once a stop has had time to be noticed.
func (c *checker) judgeSamples() {
	var stopped []Span
	for _, stop := range c.Stops {
		stopped = append(stopped, Span{stop.From.Add(Notice), stop.To})
	}
	for _, pause := range c.Pauses {
		stopped = append(stopped, c.inForce(pause))
	}
	for _, sample := range c.Samples {
		i := slices.IndexFunc(stopped, func(s Span) bool { return s.has(sample.From) && s.has(sample.To) })
		if i < 0 {
			continue
		}
		c.Stopped++
		if sample.Green {
			c.violate(FalseGreen, sample.From, "it had to show a problem from %s", stopped[i].From.Format(time.TimeOnly))
		}
	}
}

func greens(samples []Sample) (spans []Span) {
	for i, sample := range samples {
		switch {
		case !sample.Green:
		case i > 0 && samples[i-1].Green:
			spans[len(spans)-1].To = sample.To
		default:
			spans = append(spans, sample.Span)
		}
	}
	return spans
}

// judgeStandstill finds the stops that no fault announced: a terminating owner's cleanup has not
// moved until now, and the status was green for a whole Standstill of that time.
func (c *checker) judgeStandstill(owner *object, now time.Time) {
	if !owner.deleted() || !owner.exists() || now.Sub(owner.movedAt) < Standstill {
		return
	}
	for _, green := range c.greens {
		from := slices.MaxFunc([]time.Time{green.From, owner.movedAt}, time.Time.Compare)
		to := slices.MinFunc([]time.Time{green.To, now}, time.Time.Compare)
		if to.Sub(from) >= Standstill {
			c.violate(FalseGreen, from, "the cleanup of %s stood still for %s", owner.name, to.Sub(from).Round(time.Second))
		}
	}
}
