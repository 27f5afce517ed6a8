package brake

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// pollEvery is how often the hub's copy is read. While it has an entry whose installation may
	// be running, it is written as often. An installation that is alone writes every renewEvery.
	pollEvery  = 5 * time.Second
	renewEvery = time.Hour
	// silence is how long an entry stands still before its installation counts as stopped. It is
	// longer than the 30 s within which the release writes its brakes again.
	silence = 40 * time.Second
	// An entry without brakes is dropped after forgetAfter, or to keep within maxEntries.
	forgetAfter = 24 * time.Hour
	maxEntries  = 20
)

// neighbours is what one watcher has seen of the other entries in a hub's copy. It goes by changes
// and not by their times, so no clocks need agree, and a former self is never seen running.
type neighbours struct {
	self  string
	seen  map[string]sighting
	since time.Time
}

type sighting struct {
	writtenAt time.Time
	// changed is set once the entry has been seen to change. still is how long it has been seen not to.
	changed bool
	still   time.Duration
}

// observe takes note of a read. The time in which this watcher could not read is nobody's silence.
func (n *neighbours) observe(c *hubCopy, now time.Time) {
	elapsed, seen := min(now.Sub(n.since), 2*pollEvery), map[string]sighting{}
	for id, entry := range c.installations {
		last, known := n.seen[id]
		if known && last.writtenAt.Equal(entry.WrittenAt) {
			last.still += elapsed
			seen[id] = last
		} else if id != n.self {
			seen[id] = sighting{writtenAt: entry.WrittenAt, changed: known}
		}
	}
	n.seen, n.since = seen, now
}

// silent also holds for one that has no entry.
func (n *neighbours) silent(id string) bool {
	last, known := n.seen[id]
	return !known || last.still >= silence
}

func (n *neighbours) running(id string) bool { return n.seen[id].changed && !n.silent(id) }

// enter brings this installation's entry up to date, and drops those that are no longer needed. It
// takes no brake out of any other entry, unless that is its predecessor's.
func (n *neighbours) enter(c *hubCopy, current installation, now time.Time) {
	setHere := func(ours, theirs Stop) bool { return ours.same(theirs) && !ours.Adopted }
	if c.byRelease && current.Brakes.covers(c.installations[release].Brakes, setHere) {
		delete(c.installations, release) // It has no brakes, or it is this installation before its upgrade.
	}
	own := c.installations[n.self]
	if own == nil {
		own = &installation{Host: current.Host, Inherited: inherited(c, current.Brakes)}
		c.installations[n.self] = own
	}
	// A slow replica, or another name of the cluster, may have less recent brakes.
	if current.Brakes.ChangedAt.After(own.Brakes.ChangedAt) {
		own.Brakes = current.Brakes
	}
	own.Rules = current.Rules
	own.Beside = slices.DeleteFunc(slices.Sorted(maps.Keys(n.seen)), func(id string) bool {
		return id == release || n.silent(id) || !n.running(id) && !slices.Contains(own.Beside, id)
	})
	n.dropUnneeded(c, own, now)
	maps.DeleteFunc(own.Inherited, func(id string, writtenAt time.Time) bool {
		return c.installations[id] == nil || !c.installations[id].WrittenAt.Equal(writtenAt)
	})
}

func anyStop(_, _ Stop) bool { return true }

// inherited returns the entries whose brakes a new installation has taken in. The release's counts
// even if they have been lifted here since, as it had one copy for all.
func inherited(c *hubCopy, brakes State) map[string]time.Time {
	from := map[string]time.Time{}
	for id, entry := range c.installations {
		if brakes.covers(entry.Brakes, anyStop) || id == release && c.byRelease {
			from[id] = entry.WrittenAt
		}
	}
	return from
}

func (n *neighbours) dropUnneeded(c *hubCopy, own *installation, now time.Time) {
	oldestFirst := slices.SortedFunc(maps.Keys(c.installations), func(a, b string) int {
		return c.installations[a].WrittenAt.Compare(c.installations[b].WrittenAt)
	})
	for _, id := range oldestFirst {
		other := c.installations[id]
		if id == n.self {
			continue
		}
		predecessor := policy.IsPredecessor(policy.PredecessorFacts{
			Inherited: own.Inherited[id].Equal(other.WrittenAt), Silent: n.silent(id),
			SameWork: id == release || len(overlaps(own, other)) > 0,
			Rival:    slices.ContainsFunc(other.Beside, func(third string) bool { return !n.running(third) }),
		})
		forgotten := !other.Brakes.On() && n.silent(id) && now.Sub(other.WrittenAt) > forgetAfter
		surplus := len(c.installations) > maxEntries && !n.running(id) && own.Brakes.covers(other.Brakes, anyStop)
		if predecessor || forgotten || surplus {
			delete(c.installations, id)
		}
	}
}

// mustAnswer reports whether it is time to show the others that this installation runs.
func (n *neighbours) mustAnswer(c *hubCopy, now time.Time) bool {
	every := renewEvery
	for id := range n.seen {
		if id != release && !n.silent(id) {
			every = pollEvery / 2
		}
	}
	return now.Sub(c.installations[n.self].WrittenAt).Abs() > every
}

// clashes returns a warning for each running installation whose rules overlap with this one's.
func (n *neighbours) clashes(c *hubCopy) (warnings []string) {
	for _, id := range slices.Sorted(maps.Keys(c.installations)) {
		other := c.installations[id]
		shared := overlaps(c.installations[n.self], other)
		if !n.running(id) {
			continue
		}
		for _, ours := range c.installations[n.self].scopes() {
			if slices.ContainsFunc(other.scopes(), func(theirs policy.Scope) bool { return policy.SharesFinalizer(ours, theirs) }) {
				warnings = append(warnings, fmt.Sprintf("another installation of Sexton, first started on %s, also uses the "+
					"finalizer %s; give rule %s one of its own", other.Host, ours.Finalizer, ours.Rule))
			}
		}
		if len(shared) == 0 {
			continue
		}
		warning := fmt.Sprintf("another installation of Sexton, first started on %s, has rules that overlap with "+
			"these: %s. A pause of one does not stop the other", other.Host, text.List(shared, 3))
		if len(other.Brakes.Pauses) > 0 {
			warning += ", and the other has a pause on now"
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

// overlaps describes each pair of rules that may have an owner in common.
func overlaps(own, other *installation) (pairs []string) {
	for _, ours := range own.scopes() {
		for _, theirs := range other.scopes() {
			if resource := policy.Overlap(ours, theirs); resource != "" {
				pairs = append(pairs, fmt.Sprintf("%s with its %s on %s", ours.Rule, theirs.Rule, resource))
			}
		}
	}
	slices.Sort(pairs)
	return slices.Compact(pairs)
}
