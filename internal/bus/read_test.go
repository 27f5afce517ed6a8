package bus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/events"
)

func consumers(t *testing.T, b *Bus, stream string) int {
	opened, err := b.openStream(t.Context(), stream)
	check(t, err)
	return opened.CachedInfo().State.Consumers
}

// checkExpiring fails unless a stream's consumers are all about to go, and waits until they have.
func checkExpiring(t *testing.T, b *Bus, stream string) {
	t.Helper()
	for consumer := range b.streams[stream].ListConsumers(t.Context()).Info() {
		if consumer.Config.InactiveThreshold > time.Second {
			t.Errorf("a consumer is left for %s", consumer.Config.InactiveThreshold)
		}
	}
	eventually(t, "the consumers to go", func() bool { return consumers(t, b, stream) == 0 })
}

func fillLog(t *testing.T, b *Bus, count, size int) (ids []string) {
	for range count {
		event := newEvent(events.TaskDone, "owner", size)
		check(t, b.Publish(t.Context(), event))
		ids = append(ids, event.ID)
	}
	return ids
}

func TestViewersWhoStopReadingHoldLittle(t *testing.T) {
	onBoth(t, func(t *testing.T, b *Bus) {
		const viewers, stopAt = 12, longRead + 5
		ids := slices.Concat(fillLog(t, b, longRead, 0), fillLog(t, b, 100, 50<<10))
		var stopped atomic.Int64
		var group errgroup.Group
		goOn := make(chan struct{})
		for range viewers {
			group.Go(func() error {
				var read []string
				err := b.Read(t.Context(), Reading{}, func(event events.Event) error {
					if read = append(read, event.ID); len(read) == stopAt {
						stopped.Add(1)
						<-goOn
					}
					return nil
				})
				if err == nil && !slices.Equal(read, ids) {
					err = fmt.Errorf("read %d of %d events, or in another order", len(read), len(ids))
				}
				return err
			})
		}
		eventually(t, "the viewers to stop", func() bool { return stopped.Load() == viewers })
		if received := b.conn.Stats().InBytes; received > 20<<20 {
			t.Errorf("%d MiB were sent for them", received>>20)
		}
		if count := consumers(t, b, events.Stream); count != cap(b.bulkReads) {
			t.Errorf("they have %d consumers", count)
		}
		check(t, b.Enqueue(t.Context(), "eu", "gc", "id"))
		close(goOn)
		check(t, group.Wait())
		checkExpiring(t, b, events.Stream)
	})
}

func TestFollowersOfTheLogNeedNoConsumer(t *testing.T) {
	settings := Settings{URL: startServer(t).ClientURL()}
	b, other := open(t, settings), open(t, settings)
	const followers = 1100 // The server allows 1,000 consumers.
	fillLog(t, other, 1, 0)
	var following atomic.Int64
	var group errgroup.Group
	enough := errors.New("enough")
	for range followers {
		group.Go(func() error {
			err := b.Read(t.Context(), Reading{Filter: events.Filter{Name: "owner"}, Follow: true}, func(event events.Event) error {
				if event.Type == events.TaskDead {
					return enough
				}
				following.Add(1)
				return nil
			})
			if errors.Is(err, enough) {
				return nil
			}
			return fmt.Errorf("a follower ended with %w", err)
		})
	}
	eventually(t, "the followers", func() bool { return following.Load() == followers })
	if count := consumers(t, b, events.Stream); count > 0 {
		t.Errorf("they have %d consumers", count)
	}
	check(t, other.Publish(t.Context(), newEvent(events.TaskDone, "another", 0)))
	check(t, other.Publish(t.Context(), newEvent(events.TaskDead, "owner", 0)))
	if check(t, group.Wait()); following.Load() != followers {
		t.Error("an event came twice, or passed the wrong filter")
	}
}

func TestAReadBeginsAndEndsAtItsTimes(t *testing.T) {
	b := open(t, Settings{})
	fillLog(t, b, 3, 0)
	since := time.Now()
	ids := fillLog(t, b, 2, 0)
	until := time.Now()
	fillLog(t, b, 3, 0)
	if read := readAll(t, b, Reading{Since: since, Until: until}); len(read) != 2 || read[0].ID != ids[0] {
		t.Errorf("got %v", read)
	}
}

func TestPagesOfLargeEventsAreShortAndMissNone(t *testing.T) {
	b := open(t, Settings{})
	ids := slices.Concat(fillLog(t, b, 20, 0), fillLog(t, b, 12, 900<<10), fillLog(t, b, 5, 0))
	var read []string
	for paging := (Paging{Limit: 50, Keep: func(events.Event) bool { return true }}); ; {
		page, err := b.Newest(t.Context(), paging)
		check(t, err)
		size := 0
		for _, entry := range page.Entries {
			read, size = append(read, entry.Event.ID), size+len(entry.Event.Data.Detail)
		}
		if size > pageBytes+1<<20 {
			t.Errorf("a page holds %d MiB", size>>20)
		}
		if paging.Before = page.Older; page.Older == 0 {
			break
		}
	}
	if slices.Reverse(read); !slices.Equal(read, ids) {
		t.Errorf("read %d of %d events, or in another order", len(read), len(ids))
	}
}

func TestASearchFindsEachEventOnceInBothDirections(t *testing.T) {
	b := open(t, Settings{URL: startServer(t).ClientURL()})
	const total = pageReads + 2000
	// Events to keep crowd the start, and then are rare.
	wanted := func(position uint64) bool { return position <= 130 || position%5000 == 0 || position == total }
	var want []uint64
	for position := uint64(1); position <= total; position++ {
		event := newEvent(events.TaskDone, "other", 0)
		if wanted(position) {
			event, want = newEvent(events.TaskDone, "wanted", 0), append(want, position)
		}
		encoded, err := event.MarshalJSON()
		check(t, err)
		if position%1000 == 0 {
			_, err = b.js.Publish(t.Context(), event.Subject(), encoded)
		} else {
			err = b.conn.Publish(event.Subject(), encoded)
		}
		check(t, err)
	}
	for name, read := range map[string]func(context.Context, Paging) (Page, error){"newest": b.Newest, "oldest": b.Oldest} {
		paging := Paging{
			Limit: 50, Skim: func(data []byte) bool { return bytes.Contains(data, []byte("wanted")) },
			Keep: func(event events.Event) bool { return event.Data.Object.Name == "wanted" },
		}
		var found []uint64
		for endedEarly := false; ; {
			page, err := read(t.Context(), paging)
			check(t, err)
			for _, entry := range page.Entries {
				found = append(found, entry.Position)
			}
			if paging.Before, paging.After = page.Older, page.Newer; page.Older+page.Newer == 0 {
				if name == "oldest" && !endedEarly {
					t.Errorf("%s: no page ended before it was full", name)
				}
				break
			}
			if endedEarly = endedEarly || len(page.Entries) < 50; page.Reached.IsZero() || page.Epoch == "" {
				t.Errorf("%s: a page does not say how far it came, or in which log", name)
			}
		}
		if slices.Sort(found); !slices.Equal(found, want) {
			t.Errorf("%s: got %v", name, found)
		}
	}
}

func TestManyScansOfLargeRecordsTakeTurns(t *testing.T) {
	onBoth(t, func(t *testing.T, b *Bus) {
		const scans, records = 30, 40
		table, large := NewTable[string](b, Tasks), strings.Repeat("x", 100<<10)
		for i := range records {
			check(t, table.Put(t.Context(), &Row[string]{Key: fmt.Sprint("eu.", i), Value: &large}))
		}
		var stopped atomic.Int64
		var group errgroup.Group
		goOn := make(chan struct{})
		for range scans {
			group.Go(func() error {
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				read := 0
				err := table.Follow(ctx, "eu.>", func(Row[string]) {
					if read++; read == 1 {
						stopped.Add(1)
						<-goOn
					}
				}, stop)
				if read != records {
					return fmt.Errorf("read %d records: %w", read, err)
				}
				return nil
			})
		}
		eventually(t, "the first scans", func() bool { return stopped.Load() >= int64(cap(b.scanning)) })
		// The brakes are read meanwhile.
		check(t, NewTable[string](b, State).Scan(t.Context(), "eu.brakes", nil))
		if received := b.conn.Stats().InBytes; received > 20<<20 {
			t.Errorf("%d MiB were sent at once", received>>20)
		}
		close(goOn)
		check(t, group.Wait())
		checkExpiring(t, b, Tasks.stream())
	})
}

func TestANewConsumerBeginsWhereItIsToldAndAnOldOneGoesOn(t *testing.T) {
	onBoth(t, func(t *testing.T, b *Bus) {
		from := source{stream: events.Stream, subject: events.Filter{Hub: "eu"}.Subject()}
		pending := func(worker string, at time.Time) uint64 {
			consumer, err := b.durableConsumer(t.Context(), Consumer{Hub: "eu", Worker: worker, From: at}, from)
			check(t, err)
			return consumer.CachedInfo().NumPending
		}
		check(t, b.Publish(t.Context(), newEvent(events.ObjectDeleting, "before", 0)))
		afterwards := time.Now().Add(clockSkew + time.Millisecond)
		if old, fresh := pending("old", time.Time{}), pending("new", afterwards); old != 1 || fresh != 0 {
			t.Errorf("from the start there are %d events, and from now %d", old, fresh)
		}
		check(t, b.Publish(t.Context(), newEvent(events.ObjectDeleting, "after", 0)))
		later := afterwards.Add(time.Hour)
		eventually(t, "each consumer to go on where it was", func() bool {
			return pending("old", later) == 2 && pending("new", later) == 1
		})
	})
}
