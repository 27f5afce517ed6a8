package bus

import (
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
)

func TestNamesOfEveryLengthFit(t *testing.T) {
	onBoth(t, func(t *testing.T, b *Bus) {
		names := []string{strings.Repeat(":", 1400), strings.Repeat("n", 100_000)}
		// Every length near the limit, where each request's first line overflows at another.
		for length := 3940; length <= 4110; length++ {
			names = append(names, strings.Repeat("n", length))
		}
		table := NewTable[int](b, Inventory)
		key := func(name string) string { return events.JoinTokens("eu", "rolebindings", "a", name) }
		for i, name := range names {
			check(t, table.Put(t.Context(), &Row[int]{Key: key(name), Value: &i}))
			row, err := table.Get(t.Context(), key(name))
			if check(t, err); row.Value == nil || *row.Value != i {
				t.Fatalf("a name of %d bytes has the record %v", len(name), row.Value)
			}
			check(t, b.Publish(t.Context(), newEvent(events.ObjectDeleting, name, 0)))
		}
		found := 0
		check(t, table.Scan(t.Context(), "eu.>", func(row Row[int]) {
			if row.Key == key(names[*row.Value]) {
				found++
			}
		}))
		if found != len(names) {
			t.Errorf("a scan shows %d of %d keys whole", found, len(names))
		}
		for part := range slices.Chunk(names, 20) {
			filter := events.Filter{Name: part[0]}
			page, err := b.Newest(t.Context(), Paging{Filter: filter, Limit: 50, Keep: func(events.Event) bool { return true }})
			check(t, err)
			read := readAll(t, b, Reading{Filter: filter})
			if len(read) != 1 || read[0].Data.Object.Name != part[0] || len(page.Entries) != 1 && page.Older == 0 {
				t.Errorf("a name of %d bytes has %d events, and %d on a page", len(part[0]), len(read), len(page.Entries))
			}
		}
	})
}

func TestOnlyAKeyThatCannotBeReadIsShortened(t *testing.T) {
	b := open(t, Settings{})
	table, key := NewTable[int](b, Inventory), "eu."+strings.Repeat("n", 3900)
	for table.subject(key+"n") == Inventory.subject(key+"n") {
		key += "n"
	}
	_, err := table.Get(t.Context(), key)
	check(t, err)
	_, _ = b.streams[Inventory.stream()].GetLastMsgForSubject(t.Context(), Inventory.subject(key+"n"))
	if !b.conn.IsClosed() {
		t.Errorf("a key of %d bytes is shortened, although it fits", len(key)+1)
	}
}

func TestASubjectThatCannotBeShortenedIsRefused(t *testing.T) {
	b, long := open(t, Settings{}), strings.Repeat("x", 5000)
	table := NewTable[int](b, Tasks)
	_, reading := table.Get(t.Context(), long+".id")
	for _, err := range []error{
		reading, table.Put(t.Context(), &Row[int]{Key: long + ".id", Value: new(1)}),
		table.Scan(t.Context(), long+".>", nil), b.Enqueue(t.Context(), "eu", "gc", long),
	} {
		if err == nil || !strings.Contains(err.Error(), "too long for NATS") {
			t.Errorf("got %.200v", err)
		}
	}
	check(t, b.Alive())
}
