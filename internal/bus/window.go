package bus

import (
	"context"
	"slices"
)

// largestWindow is the most that one window may hold.
var largestWindow = amount{messages: 16_000, bytes: 32 << 20}

// window is what was found in a stretch of the log.
type window struct {
	// found holds the newest of the events that were kept, oldest first. cut says that there were more.
	found []Entry
	cut   bool
	read  amount
	// stoppedAt, unless it is zero, is the position at which the window was given up. It is never the first.
	stoppedAt uint64
}

// backwards fills the page from its end. A stream can only be read forwards, so it reads
// windows that step backwards, and grow for as long as they hold too little.
func (p *pager) backwards(ctx context.Context, first, end uint64) error {
	// A window of the narrowest width has never been too full.
	narrowest := uint64(max(p.Limit, 1))
	// crowded is the end of the newest stretch that proved too full for one window.
	top, width, crowded, long := end, narrowest, uint64(0), false
	for end > first && !p.isFull() {
		// A page must get somewhere, or the next would be the same one.
		advanced := end != top
		if advanced && p.isSpent() {
			break
		}
		if crowded > 0 && crowded < end {
			width = max(narrowest, (end-crowded)/2)
		}
		start := end - min(width, end-first)
		w, err := p.window(ctx, start, end, long && end-start > longRead, advanced)
		if err != nil {
			return err
		}
		if w.stoppedAt > 0 {
			crowded, narrowest = w.stoppedAt, min(narrowest, uint64(w.read.messages)-1) //nolint:gosec // It is 2 or more.
			continue
		}
		growth := p.growthAfter(w)
		width = max(narrowest, min(uint64(float64(end-start)*growth), top))
		end, long = start, float64(w.read.messages)*growth > longRead
		for _, entry := range slices.Backward(w.found) {
			if p.isFull() {
				w.cut = true
				break
			}
			p.take(entry)
		}
		if w.cut {
			end = p.page.Entries[len(p.page.Entries)-1].Position
		}
	}
	if end > first {
		p.page.Older = end
	}
	return nil
}

// room is what the next window may hold: a page, and more as a search passes over more.
func (p *pager) room() amount {
	return amount{
		messages: min(p.Limit+8*p.refused.messages, largestWindow.messages),
		bytes:    min(pageBytes+8*p.refused.bytes, largestWindow.bytes),
	}
}

// growthAfter returns by how much to widen the next window, so that a log which goes on alike fills half its room.
func (p *pager) growthAfter(w window) float64 {
	room := p.room()
	share := max(float64(w.read.messages)/float64(room.messages), float64(w.read.bytes)/float64(room.bytes))
	return 1 / max(2*share, 0.25)
}

// window reads from start up to end. It gives up when it is out of room, or if it may, out of time.
func (p *pager) window(ctx context.Context, start, end uint64, long, mayBeLate bool) (w window, _ error) {
	room, held := p.room(), 0
	err := p.each(ctx, start, end, long, func(position uint64, data []byte) bool {
		full := w.read.messages >= room.messages || w.read.bytes >= room.bytes
		w.read.add(data)
		if w.read.messages > 1 && (full || mayBeLate && p.isLate()) {
			w.stoppedAt = position
			return false
		}
		if entry, kept := p.judge(position, data); kept {
			w.found, held = append(w.found, entry), held+entry.size
			for len(w.found) > 1 && (len(w.found) > p.Limit || held-w.found[0].size >= pageBytes) {
				held -= w.found[0].size
				w.found, w.cut = slices.Delete(w.found, 0, 1), true
			}
		}
		return true
	})
	return w, err
}
