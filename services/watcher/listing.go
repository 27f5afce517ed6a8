package watcher

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
)

// listing is what a complete list has shown, by inventory key. Nearly all owners are at rest: neither
// terminating nor in maintenance. Those are packed, since there may be 100,000 of them, and after a
// restart the inventory already has most as they are.
type listing struct {
	busy   map[string]sighting
	atRest map[string][]byte
}

// restingOwner is all that is recorded of an owner at rest.
type restingOwner struct {
	Object events.Object
	Rules  []string
}

func newListing() *listing {
	return &listing{busy: map[string]sighting{}, atRest: map[string][]byte{}}
}

func (l *listing) add(key string, seen sighting) {
	if seen.object.DeletingAt.IsZero() && len(seen.states) == 0 && !seen.unnamed {
		if packed, err := json.Marshal(restingOwner{seen.object, slices.Sorted(slices.Values(seen.rules))}); err == nil {
			l.atRest[key] = packed
			return
		}
	}
	l.busy[key] = seen
}

func (l *listing) has(key string) bool {
	_, busy := l.busy[key]
	return busy || l.atRest[key] != nil
}

// dropIfRecorded forgets an owner at rest if recording it would leave its entry as it is.
func (l *listing) dropIfRecorded(key string, entry *inventory.Entry) {
	plain := entry.Gone == nil && entry.LastLive == nil && !entry.FoundDeleting && len(entry.States)+len(entry.Unpublished) == 0
	if !plain || l.atRest[key] == nil {
		return
	}
	if recorded, err := json.Marshal(restingOwner{entry.Object, entry.Rules}); err == nil && bytes.Equal(recorded, l.atRest[key]) {
		l.atRest[key] = []byte{} // It stays among those that the list has.
	}
}

// eachAtRest visits the owners at rest that have not been dropped, with the dates of another sighting.
func (l *listing) eachAtRest(dated sighting, visit func(sighting)) error {
	for key, packed := range l.atRest {
		delete(l.atRest, key)
		if len(packed) == 0 {
			continue
		}
		var owner restingOwner
		if err := json.Unmarshal(packed, &owner); err != nil {
			return err
		}
		dated.object, dated.rules = owner.Object, owner.Rules
		visit(dated)
	}
	return nil
}
