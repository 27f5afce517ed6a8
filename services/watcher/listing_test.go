package watcher

import (
	"reflect"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
)

func TestOnlyAnOwnerThatIsRecordedAsListedIsPassedOver(t *testing.T) {
	owner := events.Object{
		Ref: events.Ref{Name: "acme", UID: "1"}, Labels: map[string]string{"tier": "dev"}, CreatedAt: time.Unix(10, 0).UTC(),
	}
	for name, change := range map[string]func(*inventory.Entry){
		"":                     func(*inventory.Entry) {},
		"another UID":          func(e *inventory.Entry) { e.Object.UID = "0" },
		"other labels":         func(e *inventory.Entry) { e.Object.Labels = nil },
		"other rules":          func(e *inventory.Entry) { e.Rules = []string{"a"} },
		"gone":                 func(e *inventory.Entry) { e.Gone = &inventory.Gone{} },
		"terminating":          func(e *inventory.Entry) { e.Object.DeletingAt = time.Unix(20, 0) },
		"in maintenance":       func(e *inventory.Entry) { e.States = map[string]string{"label": "on"} },
		"an unpublished event": func(e *inventory.Entry) { e.Unpublished = []events.Event{{}} },
	} {
		l, entry := newListing(), &inventory.Entry{Object: owner, Rules: []string{"a", "b"}}
		l.add("acme", sighting{object: owner, rules: []string{"b", "a"}})
		change(entry)
		l.dropIfRecorded("acme", entry)
		if !l.has("acme") || l.has("globex") {
			t.Errorf("%s: the list has the wrong names", name)
		}
		var got []sighting
		if err := l.eachAtRest(sighting{after: "7"}, func(seen sighting) { got = append(got, seen) }); err != nil {
			t.Fatal(err)
		}
		want := []sighting{{object: owner, rules: []string{"a", "b"}, after: "7"}}
		if name == "" {
			want = nil
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
