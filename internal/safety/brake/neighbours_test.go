package brake

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// world is a hub's copy, a clock, and the installations that run.
type world struct {
	*testing.T
	data    map[string]string
	now     time.Time
	running []*member
	writes  int
}

type member struct {
	neighbours
	record
	resource string
	warnings []string
}

func newWorld(t *testing.T) *world {
	return &world{T: t, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func (w *world) read() *hubCopy {
	w.now = w.now.Add(time.Millisecond)
	c, err := decodeCopy(w.data, w.now)
	if err != nil {
		w.Fatal(err)
	}
	return c
}

// start runs an installation on a new bus.
func (w *world) start(id, resource string) *member {
	m := &member{neighbours: neighbours{self: id}, resource: resource}
	m.Pauses, m.Breakers = map[string]Stop{}, map[string]Stop{}
	w.restart(m)
	return m
}

func (w *world) restart(m *member) {
	w.read().restore(&m.record, m.self)
	m.Restored, m.neighbours = true, neighbours{self: m.self}
	w.running = append(w.running, m)
	w.sync(m)
}

func (w *world) stop(m *member) {
	w.running = slices.DeleteFunc(w.running, func(other *member) bool { return other == m })
}

func (w *world) sync(m *member) {
	c := w.read()
	rules := map[string][]policy.Scope{"eu": {{Rule: "r", Resources: []string{m.resource}}}}
	m.observe(c, w.now)
	m.enter(c, installation{Host: m.self, Brakes: m.State, Rules: rules}, w.now)
	m.warnings = m.clashes(c)
	if data, _ := c.encode(); !maps.Equal(data, w.data) || m.mustAnswer(c, w.now) {
		c.installations[m.self].WrittenAt = w.now
		w.data, _ = c.encode()
		w.writes++
	}
}

func (w *world) pass(duration time.Duration) {
	for range duration / pollEvery {
		w.now = w.now.Add(pollEvery)
		for _, m := range w.running {
			w.sync(m)
		}
	}
}

func (w *world) pause(m *member, rule string) {
	m.Pauses[rule], m.ChangedAt = Stop{Since: w.now, By: m.self}, w.now
	w.sync(m)
}

func (w *world) resume(m *member) {
	m.Pauses, m.ChangedAt = map[string]Stop{}, w.now
	w.sync(m)
}

// writeAsRelease does what the release does with its brakes: it writes them over an older copy.
func (w *world) writeAsRelease(state State) {
	var copied State
	_ = json.Unmarshal([]byte(w.data[mergedKey]), &copied)
	if state.ChangedAt.After(copied.ChangedAt) {
		encoded, _ := json.Marshal(state)
		w.data = maps.Collect(maps.All(w.data))
		w.data[mergedKey] = string(encoded)
	}
}

func (w *world) expect(what string, pauses map[string]Stop, rules ...string) {
	w.Helper()
	if got := slices.Sorted(maps.Keys(pauses)); !slices.Equal(got, rules) {
		w.Errorf("%s has the pauses %v, want %v", what, got, rules)
	}
}

// expectOnHub reads the copy as the release does.
func (w *world) expectOnHub(rules ...string) {
	w.Helper()
	var state State
	if err := json.Unmarshal([]byte(w.data[mergedKey]), &state); err != nil {
		w.Fatal(err)
	}
	w.expect("the hub", state.Pauses, rules...)
}

func TestOnlyRunningInstallationsWithOverlappingRulesClash(t *testing.T) {
	w := newWorld(t)
	a, b, apart := w.start("a", "tenants"), w.start("b", "tenants"), w.start("c", "apps")
	w.pass(3 * pollEvery)
	if len(a.warnings) != 1 || !strings.Contains(a.warnings[0], "on b,") || len(b.warnings) != 1 || apart.warnings != nil {
		t.Errorf("warnings: %q, %q and %q", a.warnings, b.warnings, apart.warnings)
	}
	w.stop(b)
	w.stop(apart)
	w.pass(silence + 2*pollEvery)
	before := w.writes
	w.pass(renewEvery / 2)
	if a.warnings != nil || w.writes != before {
		t.Errorf("alone again, it warns %q and wrote %d times", a.warnings, w.writes-before)
	}
	w.restart(b)
	w.pass(3 * pollEvery)
	if len(a.warnings) != 1 || len(b.warnings) != 1 {
		t.Errorf("after a return: %q and %q", a.warnings, b.warnings)
	}
	w.stop(b)
	w.now = w.now.Add(forgetAfter)
	w.pass(2 * silence)
	if left := w.read().installations; len(left) != 1 {
		t.Errorf("%d entries are left", len(left))
	}
}

func TestNoResumeErasesAnothersPause(t *testing.T) {
	w := newWorld(t)
	a := w.start("a", "tenants")
	w.pause(a, "*")
	b := w.start("b", "tenants")
	w.expect("the newcomer", b.Pauses, "*")
	w.resume(b)
	w.pass(3 * pollEvery)
	w.stop(a)
	w.now = w.now.Add(forgetAfter)
	w.pass(2 * silence)
	w.expectOnHub("*")

	w.stop(b)
	w.restart(b)
	w.expect("the other, after a restart", b.Pauses)
	w.expect("its owner, after a loss of the bus", w.start("a2", "tenants").Pauses, "*")
}

func TestAFormerSelfIsNoClashAndItsPauseCanBeLifted(t *testing.T) {
	w := newWorld(t)
	m := w.start("0", "tenants")
	w.pause(m, "*")
	for i := range 2 * maxEntries {
		w.stop(m)
		m = w.start(strconv.Itoa(i+1), "tenants")
	}
	w.expect("the latest", m.Pauses, "*")
	if count := len(w.read().installations); count > maxEntries {
		t.Errorf("%d entries", count)
	}
	w.resume(m)
	for range silence/pollEvery + 1 {
		if w.pass(pollEvery); m.warnings != nil {
			t.Fatalf("it warns: %q", m.warnings)
		}
	}
	w.expectOnHub()
}

func TestAPauseStaysIfItMayBeAnothers(t *testing.T) {
	t.Run("two have stopped", func(t *testing.T) {
		w := newWorld(t)
		a, b := w.start("a", "tenants"), w.start("b", "tenants")
		w.pass(3 * pollEvery)
		w.pause(b, "*")
		w.stop(a)
		w.stop(b)
		w.resume(w.start("a2", "tenants"))
		w.pass(time.Hour)
		w.expectOnHub("*")
	})
	t.Run("it had other rules", func(t *testing.T) {
		w := newWorld(t)
		a := w.start("a", "apps")
		w.pause(a, "*")
		w.stop(a)
		w.resume(w.start("b", "tenants"))
		w.pass(time.Hour)
		w.expectOnHub("*")
	})
	t.Run("the hub was away", func(t *testing.T) {
		w := newWorld(t)
		w.pause(w.start("a", "tenants"), "*")
		b := w.start("b", "tenants")
		w.now = w.now.Add(time.Hour)
		w.resume(b)
		w.expectOnHub("*")
	})
}

func TestABackupGetsThePauseOfItsSuccessor(t *testing.T) {
	w := newWorld(t)
	backup := w.start("a", "tenants")
	w.stop(backup)
	successor := w.start("a2", "tenants")
	w.pause(successor, "*")
	w.stop(successor)
	w.restart(backup)
	w.expect("the backup", backup.Pauses, "*")
}

func TestTheReleasesCopy(t *testing.T) {
	paused := func(w *world) State {
		return State{Pauses: map[string]Stop{"*": {Since: w.now, By: "old"}}, ChangedAt: w.now}
	}
	t.Run("is its own after an upgrade", func(t *testing.T) {
		w := newWorld(t)
		m := &member{neighbours: neighbours{self: "a"}, record: record{State: paused(w), Restored: true}}
		w.writeAsRelease(m.State)
		w.restart(m)
		w.expectOnHub("*")
		w.resume(m)
		w.expectOnHub()
	})
	t.Run("comes back to a new bus", func(t *testing.T) {
		w := newWorld(t)
		w.writeAsRelease(paused(w))
		m := w.start("a", "tenants")
		w.expect("the new bus", m.Pauses, "*")
		w.resume(m)
		w.pass(silence + pollEvery)
		w.expectOnHub()
	})
	t.Run("stays while the release runs", func(t *testing.T) {
		w := newWorld(t)
		theirs := paused(w)
		w.writeAsRelease(theirs)
		m := w.start("a", "tenants")
		w.resume(m)
		for range 5 {
			w.pass(30 * time.Second)
			w.expectOnHub("*")
			w.writeAsRelease(theirs)
		}
		w.pause(m, "r")
		w.writeAsRelease(State{ChangedAt: w.now})
		w.pass(pollEvery)
		w.expectOnHub("r")
	})
}
