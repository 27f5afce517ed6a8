package bus

import (
	"context"
	"encoding/json"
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

// pageBytes bounds the messages that a search holds, and again those of its page, but for the last of each.
const pageBytes = 2 << 20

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
func (b *Bus) Newest(ctx context.Context, paging Paging) (Page, error) {
	ctx, cancel := context.WithTimeout(ctx, 6*requestTimeout)
	defer cancel()
	stream, err := b.openStream(ctx, events.Stream)
	if err != nil {
		return Page{}, err
	}
	p := &pager{Paging: paging, bus: b, stream: stream}
	p.subject, p.passes = logFilter(paging.Filter)
	return p.read(ctx)
}

type pager struct {
	Paging
	bus     *Bus
	stream  jetstream.Stream
	subject string
	passes  func(events.Event) bool
	reads   int
	// bytes is the size of the page's events so far.
	bytes int
}

func (p *pager) isFull(page Page) bool { return len(page.Entries) >= p.Limit || p.bytes >= pageBytes }

func (p *pager) read(ctx context.Context) (Page, error) {
	state := p.stream.CachedInfo().State
	// A window of the narrowest width has never been too full.
	page, narrowest := Page{End: state.LastSeq}, uint64(max(p.Limit, 1))
	first, end, err := p.bounds(ctx, state)
	if err != nil {
		return page, err
	}
	// crowded is the end of the newest stretch that proved too full for one window.
	width, crowded := narrowest, uint64(0)
	top, started := end, time.Now()
	for end > first && !p.isFull(page) {
		// A page must get somewhere, or the next would be the same one.
		advanced := end != top
		budgetSpent := p.reads >= pageReads || time.Since(started) >= pageTime
		if advanced && budgetSpent {
			break
		}
		if crowded > 0 && crowded < end {
			width = max(narrowest, (end-crowded)/2)
		}
		start := end - min(width, end-first)
		messages, overfull, err := p.window(ctx, start, end)
		if err != nil {
			return page, err
		}
		if overfull {
			crowded = messages[len(messages)-1].Sequence
			narrowest = min(narrowest, uint64(len(messages))-1)
			continue
		}
		end, width = start, min(4*width, state.LastSeq)
		for _, msg := range slices.Backward(messages) {
			if p.isFull(page) {
				end = msg.Sequence + 1
				break
			}
			var event events.Event
			if json.Unmarshal(msg.Data, &event) == nil && p.passes(event) && p.Keep(event) {
				p.bytes += len(msg.Data)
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
		first, err = p.bus.firstAfter(ctx, p.stream, p.Since, first, end)
	}
	if err == nil && !p.Until.IsZero() {
		end, err = p.bus.firstAfter(ctx, p.stream, p.Until, first, end)
	}
	return first, end, err
}

// window returns the matching messages from start up to end. If they are more than a page
// holds, it stops at the first that is too many, which is never the first of all.
func (p *pager) window(ctx context.Context, start, end uint64) (_ []*jetstream.RawStreamMsg, overfull bool, _ error) {
	var messages []*jetstream.RawStreamMsg
	for bytes := 0; start < end; {
		p.reads++
		msg, err := p.bus.next(ctx, p.stream, start, p.subject)
		if err != nil || msg == nil || msg.Sequence >= end {
			return messages, false, err
		}
		messages = append(messages, msg)
		if len(messages) > p.Limit || bytes >= pageBytes {
			return messages, true, nil
		}
		start, bytes = msg.Sequence+1, bytes+len(msg.Data)
	}
	return messages, false, nil
}
