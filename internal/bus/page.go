package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
)

// The search for one page ends after this many reads, however long the log, and after
// this much time, however slow the bus.
const (
	pageReads = 3000
	pageTime  = 2 * time.Second
)

// Paging asks for the newest events of a part of the log.
type Paging struct {
	events.Filter
	// Keep decides what the filter cannot.
	Keep func(events.Event) bool
	// Since and Until compare with the time an event was stored. Zero is open.
	Since, Until time.Time
	// After and Before are positions in the log, and are left out. Zero is open.
	After, Before uint64
	Limit         int
}

// Entry is an event with its position in the log.
type Entry struct {
	Position uint64
	Event    events.Event
}

// Page is a part of the log, newest first.
type Page struct {
	Entries []Entry
	// End is the log's last position. As After, it asks for what has come since.
	End uint64
	// Older, unless it is zero, is the Before of the next page. A search for rare
	// events may stop early, so a page that is not full can have one.
	Older uint64
}

// Newest returns a page of the log. A stream can only be read forwards, so it reads
// windows that step backwards, and grow for as long as they hold too little.
func (b *Bus) Newest(ctx context.Context, paging Paging) (page Page, err error) {
	if err := b.Connected(); err != nil {
		return page, err
	}
	ctx, cancel := context.WithTimeout(ctx, 6*requestTimeout)
	defer cancel()
	stream, err := b.js.Stream(ctx, events.Stream)
	if err == nil {
		page, err = (&pager{Paging: paging, stream: stream}).read(ctx)
	}
	if err != nil {
		return Page{}, fmt.Errorf("reading %s: %w", events.Stream, err)
	}
	return page, nil
}

type pager struct {
	Paging
	stream jetstream.Stream
	reads  int
}

func (p *pager) read(ctx context.Context) (Page, error) {
	state := p.stream.CachedInfo().State
	page, limit := Page{End: state.LastSeq}, uint64(max(p.Limit, 1))
	first, end, err := p.bounds(ctx, state)
	if err != nil {
		return page, err
	}
	// crowded is the end of the newest stretch that proved too full for one window.
	width, crowded := limit, uint64(0)
	top, started := end, time.Now()
	for end > first && len(page.Entries) < p.Limit {
		// A page must get somewhere, or the next would be the same one.
		advanced := end != top
		budgetSpent := p.reads >= pageReads || time.Since(started) >= pageTime
		if advanced && budgetSpent {
			break
		}
		if crowded > 0 && crowded < end {
			width = max(limit, (end-crowded)/2)
		}
		start := end - min(width, end-first)
		messages, err := p.window(ctx, start, end)
		if err != nil {
			return page, err
		}
		if len(messages) > p.Limit {
			crowded = messages[p.Limit].Sequence
			continue
		}
		end, width = start, min(4*width, state.LastSeq)
		for _, msg := range slices.Backward(messages) {
			if len(page.Entries) == p.Limit {
				end = msg.Sequence + 1
				break
			}
			var event events.Event
			if json.Unmarshal(msg.Data, &event) == nil && p.Keep(event) {
				page.Entries = append(page.Entries, Entry{Position: msg.Sequence, Event: event})
			}
		}
	}
	if end > first {
		page.Older = end
	}
	return page, nil
}

// bounds returns the first position to read, and the one after the last.
func (p *pager) bounds(ctx context.Context, state jetstream.StreamState) (first, end uint64, err error) {
	first, end = max(state.FirstSeq, min(p.After, state.LastSeq)+1), state.LastSeq+1
	if p.Before > 0 {
		end = min(end, p.Before)
	}
	if !p.Since.IsZero() {
		first, err = p.firstAfter(ctx, p.Since, first, end)
	}
	if err == nil && !p.Until.IsZero() {
		end, err = p.firstAfter(ctx, p.Until, first, end)
	}
	return first, end, err
}

// firstAfter bisects for the first position that was stored after a time.
func (p *pager) firstAfter(ctx context.Context, at time.Time, low, high uint64) (uint64, error) {
	for low < high {
		middle := low + (high-low)/2
		msg, err := p.next(ctx, middle, events.SubjectPrefix+".>")
		switch {
		case err != nil:
			return 0, err
		case msg == nil || msg.Time.After(at):
			high = middle
		default:
			low = middle + 1
		}
	}
	return low, nil
}

// window returns the matching messages from start up to end, and stops at one
// more than a page holds.
func (p *pager) window(ctx context.Context, start, end uint64) (messages []*jetstream.RawStreamMsg, _ error) {
	for start < end && len(messages) <= p.Limit {
		msg, err := p.next(ctx, start, p.Subject())
		if err != nil || msg == nil || msg.Sequence >= end {
			return messages, err
		}
		messages = append(messages, msg)
		start = msg.Sequence + 1
	}
	return messages, nil
}

// next returns the first message on a subject from a position on, or nil. The
// stream's leader answers, and no consumer is left behind.
func (p *pager) next(ctx context.Context, from uint64, subject string) (*jetstream.RawStreamMsg, error) {
	p.reads++
	msg, err := p.stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}
