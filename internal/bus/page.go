package bus

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
)

// The search for one page ends after this many reads, however long the log, and after
// this much time, however slow the bus.
const (
	pageReads = 20_000
	pageTime  = 2 * time.Second
)

// pageBytes bounds the messages that a search holds, and again those of its page, but for the last of each.
const pageBytes = 2 << 20

// Paging asks for a page of a part of the log.
type Paging struct {
	events.Filter
	// Skim, if set, sees each event as JSON, and spares decoding those that Keep would surely refuse.
	Skim func([]byte) bool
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

	size int
}

// Page is a part of the log, newest first.
type Page struct {
	Entries []Entry
	// End is the log's last position. As After, it asks for what has come since.
	End uint64
	// First and Last are the positions that Since and Until enclose.
	First, Last uint64
	// Older, unless it is zero, is the Before of the next page of Newest, and Newer is the After of the
	// next page of Oldest. A search for rare events may stop early, so a page that is not full can have one.
	Older, Newer uint64
	// Reached is when the event at Older or Newer was stored.
	Reached time.Time
	// Epoch tells this log from one that was lost.
	Epoch string
	// EndTime and AfterTime are when the events at End and After were stored, if the log has them. A
	// log that was restored from a backup keeps its epoch, and gives its positions to other events.
	EndTime, AfterTime time.Time
}

// Newest returns the page that ends a part of the log.
func (b *Bus) Newest(ctx context.Context, paging Paging) (Page, error) {
	return b.page(ctx, paging, (*pager).backwards)
}

// Oldest returns the page that begins a part of the log.
func (b *Bus) Oldest(ctx context.Context, paging Paging) (Page, error) {
	return b.page(ctx, paging, (*pager).forwards)
}

func (b *Bus) page(
	ctx context.Context, paging Paging, fill func(*pager, context.Context, uint64, uint64) error,
) (Page, error) {
	ctx, cancel := context.WithTimeout(ctx, 6*requestTimeout)
	defer cancel()
	stream, err := b.openStream(ctx, events.Stream)
	if err != nil {
		return Page{}, err
	}
	info := stream.CachedInfo()
	p := &pager{Paging: paging, bus: b, stream: stream}
	p.subject, p.passes = logFilter(paging.Filter)
	p.page = Page{End: info.State.LastSeq, EndTime: info.State.LastTime, Epoch: info.Config.Metadata[epochKey]}
	first, end, err := p.period(ctx, info.State)
	if err != nil {
		return Page{}, err
	}
	p.page.First, p.page.Last = first, end-1
	first = max(first, min(p.After, p.page.End)+1)
	if p.Before > 0 {
		end = min(end, p.Before)
	}
	p.deadline = time.Now().Add(pageTime)
	err = fill(p, ctx, first, end)
	if err == nil {
		p.page.AfterTime, err = p.storedAt(ctx, p.After)
	}
	if err == nil {
		p.page.Reached, err = p.storedAt(ctx, max(p.page.Older, p.page.Newer))
	}
	return p.page, err
}

type pager struct {
	Paging
	bus      *Bus
	stream   jetstream.Stream
	subject  string
	passes   func(events.Event) bool
	deadline time.Time

	page Page
	// bytes is the size of the page's events so far.
	bytes int
	// read is all that was read, and refused is the part that was not kept.
	read, refused amount
}

// amount counts messages and their bytes.
type amount struct{ messages, bytes int }

func (a *amount) add(data []byte) { a.messages, a.bytes = a.messages+1, a.bytes+len(data) }

// errEnough ends a read that has not failed.
var errEnough = errors.New("enough was read")

func (p *pager) isFull() bool { return len(p.page.Entries) >= p.Limit || p.bytes >= pageBytes }

func (p *pager) isLate() bool { return time.Now().After(p.deadline) }

func (p *pager) isSpent() bool { return p.read.messages >= pageReads || p.isLate() }

func (p *pager) take(entry Entry) {
	p.page.Entries, p.bytes = append(p.page.Entries, entry), p.bytes+entry.size
}

// period returns the first position from Since on, and the first after Until.
func (p *pager) period(ctx context.Context, state jetstream.StreamState) (first, end uint64, err error) {
	first, end = max(state.FirstSeq, 1), state.LastSeq+1
	if !p.Since.IsZero() {
		first, err = p.bus.firstAfter(ctx, p.stream, p.Since, first, end)
	}
	if err == nil && !p.Until.IsZero() {
		end, err = p.bus.firstAfter(ctx, p.stream, p.Until, first, end)
	}
	return first, end, err
}

// storedAt returns when the event at a position was stored, or the zero time if the log has none there.
func (p *pager) storedAt(ctx context.Context, position uint64) (time.Time, error) {
	if position == 0 || position > p.page.End {
		return time.Time{}, nil
	}
	msg, err := p.bus.next(ctx, p.stream, position, ">")
	if msg == nil || msg.Sequence != position {
		return time.Time{}, err
	}
	return msg.Time, nil
}

// each visits the messages from start up to end, until visit returns false. long says that they are many.
func (p *pager) each(ctx context.Context, start, end uint64, long bool, visit func(uint64, []byte) bool) (err error) {
	r := reader{bus: p.bus, subject: p.subject, stream: p.stream, position: start}
	r.visit = func(data []byte, _ time.Time) error {
		if position := r.position - 1; position >= end || !visit(position, data) {
			return errEnough
		}
		return nil
	}
	if long {
		err = r.readInBulk(ctx)
	}
	if err == nil {
		err = r.readUpTo(ctx, end-1)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// judge decodes a message, and reports whether it belongs on the page.
func (p *pager) judge(position uint64, data []byte) (_ Entry, kept bool) {
	p.read.add(data)
	var event events.Event
	kept = (p.Skim == nil || p.Skim(data)) && json.Unmarshal(data, &event) == nil && p.passes(event) && p.Keep(event)
	if !kept {
		p.refused.add(data)
	}
	return Entry{Position: position, Event: event, size: len(data)}, kept
}

// forwards looks on past a full page, so that the newest page is known as such.
func (p *pager) forwards(ctx context.Context, first, end uint64) error {
	err := p.each(ctx, first, end, false, func(position uint64, data []byte) bool {
		entry, kept := p.judge(position, data)
		switch {
		case kept && p.isFull(), p.isSpent() && p.read.messages > 1:
			p.page.Newer = position - 1
		case kept:
			p.take(entry)
		}
		return p.page.Newer == 0
	})
	slices.Reverse(p.page.Entries)
	return err
}
