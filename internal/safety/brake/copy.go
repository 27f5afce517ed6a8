package brake

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// ConfigMap is the name of the hub's copy of its brakes. It is what keeps them on
// when the bus is lost, and where installations learn of each other.
const ConfigMap = "sexton-brakes"

// The ConfigMap's keys. Release 2c2487b knows only the first, which has everyone's brakes.
const (
	mergedKey        = "brakes.json"
	installationsKey = "installations.json"
)

// release stands for whichever installation of release 2c2487b has written the first key.
const release = "release"

// Access returns the permission to use these verbs on the hub's copy.
func Access(verbs ...string) hub.Access {
	access := hub.ConfigMaps.Can(verbs...)
	access.ResourceNames = []string{ConfigMap}
	return access
}

// installation is the entry of all the processes on one bus. After a loss of the bus they make a new one.
type installation struct {
	// Host is where it first ran.
	Host   string `json:"host,omitempty"`
	Brakes State  `json:"brakes"`
	// Rules holds those that are no dry run, by its name for the hub.
	Rules map[string][]policy.Scope `json:"rules,omitempty"`
	// WrittenAt changes with each of its writes, which shows the others that it runs.
	WrittenAt time.Time `json:"writtenAt"`
	// Beside names the others that were running then.
	Beside []string `json:"beside,omitempty"`
	// Inherited holds the WrittenAt of those whose brakes it took in at its first start, until they write again.
	Inherited map[string]time.Time `json:"inherited,omitempty"`
}

// mergedBrakes is the value of mergedKey. The release leaves Merged out.
type mergedBrakes struct {
	State
	Merged bool `json:"merged,omitempty"`
}

// hubCopy is the ConfigMap as it was read.
type hubCopy struct {
	installations map[string]*installation
	// byRelease says that the release wrote it last.
	byRelease bool
	data      map[string]string
	version   string
}

func readCopy(ctx context.Context, h *hub.Hub) (*hubCopy, error) {
	data, version, err := h.OwnData(ctx, ConfigMap)
	if err != nil {
		return nil, err
	}
	copied, err := decodeCopy(data, h.Now())
	if err != nil {
		return nil, fmt.Errorf("the ConfigMap %s/%s is unreadable; delete it if no brake should be on: %w",
			h.Namespace, ConfigMap, err)
	}
	copied.version = version
	return copied, nil
}

func decodeCopy(data map[string]string, now time.Time) (*hubCopy, error) {
	c := &hubCopy{installations: map[string]*installation{}, data: data}
	if len(data) == 0 {
		return c, nil
	}
	var all mergedBrakes
	if err := json.Unmarshal([]byte(data[mergedKey]), &all); err != nil {
		return nil, err
	}
	var entries map[string]installation
	if encoded, found := data[installationsKey]; found || all.Merged {
		if err := json.Unmarshal([]byte(encoded), &entries); err != nil {
			return nil, err
		}
	}
	for id, entry := range entries {
		c.installations[id] = &entry
	}
	if !all.Merged {
		c.byRelease = true
		c.installations[release] = &installation{Brakes: all.State, WrittenAt: now.UTC()}
	}
	return c, nil
}

func (c *hubCopy) encode() (map[string]string, error) {
	all, err := json.Marshal(mergedBrakes{State: c.merged(), Merged: true})
	entries, otherErr := json.Marshal(c.installations)
	return map[string]string{mergedKey: string(all), installationsKey: string(entries)}, cmp.Or(err, otherErr)
}

// byAge returns the installations' names, those with the latest brakes last.
func (c *hubCopy) byAge() []string {
	return slices.SortedFunc(maps.Keys(c.installations), func(a, b string) int {
		return cmp.Or(c.installations[a].Brakes.ChangedAt.Compare(c.installations[b].Brakes.ChangedAt), cmp.Compare(a, b))
	})
}

// merged returns the brakes of all installations.
func (c *hubCopy) merged() State {
	all := State{Pauses: map[string]Stop{}, Breakers: map[string]Stop{}}
	for _, id := range c.byAge() {
		brakes := c.installations[id].Brakes
		for rule, stop := range brakes.Pauses {
			stop.Records = nil // The entries have them.
			all.Pauses[rule] = stop
		}
		maps.Copy(all.Breakers, brakes.Breakers)
		all.ChangedAt = brakes.ChangedAt
	}
	if c.installations[release] != nil {
		// The release writes only over a copy that is older than its own. That is its one sign of life.
		all.ChangedAt = time.Time{}
	}
	return all
}

// restore gives a record the brakes that its bus has missed, and reports whether there may be any.
// A new bus cannot tell which entry was its own, so it takes them all. One that was put back from a
// backup takes what is newer, unless that is known to be another installation's.
func (c *hubCopy) restore(r *record, self string) (changed bool) {
	since, known := r.ChangedAt, c.installations[self] != nil
	for _, id := range c.byAge() {
		entry := c.installations[id]
		_, succeeds := entry.Inherited[self]
		mayBeOwn := id == self || id == release || succeeds || !known
		if !mayBeOwn {
			continue
		}
		if r.Restored && !entry.Brakes.ChangedAt.After(since) {
			changed = complete(r.Pauses, entry.Brakes.Pauses) || changed
			continue
		}
		takeInPauses(r.Pauses, entry.Brakes.Pauses, id != self)
		takeIn(r.Breakers, entry.Brakes.Breakers, id != self)
		if entry.Brakes.ChangedAt.After(r.ChangedAt) {
			r.ChangedAt = entry.Brakes.ChangedAt
		}
		changed = true
	}
	return changed
}

func takeIn(stops, from map[string]Stop, adopted bool) {
	for rule, stop := range from {
		if !stop.same(stops[rule]) {
			stop.Adopted = stop.Adopted || adopted
			stops[rule] = stop
		}
	}
}

// takeInPauses keeps the pauses of both sides.
func takeInPauses(stops, from map[string]Stop, adopted bool) {
	for rule, stop := range from {
		own := stops[rule]
		if both := stop.with(own.pauses()...); !both.samePauses(own) {
			both.Adopted = both.Adopted || adopted
			stops[rule] = both
		}
	}
}

// complete gives their records back to the stops that release 2c2487b has restored from the same
// copy, and reports whether there were any.
func complete(stops, from map[string]Stop) (changed bool) {
	for rule, stop := range from {
		own, found := stops[rule]
		bare := found && len(own.Records) == 0 && own.summary().is(stop.summary()) && own.Reason == stop.Reason
		if bare && !own.samePauses(stop) {
			stops[rule], changed = own.with(stop.pauses()...), true
		}
	}
	return changed
}

// covers reports whether s stops all that other does, each by a stop that passes.
func (s State) covers(other State, passes func(ours, theirs Stop) bool) bool {
	all := func(ours, theirs map[string]Stop) bool {
		for rule, stop := range theirs {
			if own, found := ours[rule]; !found || !passes(own, stop) {
				return false
			}
		}
		return true
	}
	return all(s.Pauses, other.Pauses) && all(s.Breakers, other.Breakers)
}
