package brake

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
)

func pauseAt(second int, by, reason string) Pause {
	return Pause{Since: time.Date(2026, 1, 1, 0, 0, second, 0, time.UTC), By: by, Reason: reason}
}

var alice, bob, carol = pauseAt(1, "alice", "audit"), pauseAt(2, "bob", ""), pauseAt(3, "carol", "restore")

func expectPauses(t *testing.T, stop Stop, want ...Pause) {
	t.Helper()
	if got := stop.pauses(); !slices.EqualFunc(got, want, Pause.equal) {
		t.Errorf("the pauses are %v, want %v", got, want)
	}
}

// throughRelease returns what release 2c2487b keeps of a stop.
func throughRelease(s Stop) Stop { return Stop{Since: s.Since, By: s.By, Reason: s.Reason} }

func TestARuleIsStoppedUntilItsLastPauseIsLifted(t *testing.T) {
	stops := map[string]Stop{"r": Stop{}.with(bob, alice, carol)}
	if got, want := stops["r"].summary().credit(), "alice (audit; also paused by bob, carol (restore))"; got != want {
		t.Errorf("the summary is %q, want %q", got, want)
	}
	if shown := (State{Pauses: stops}).View("eu", nil); shown.Pauses["r"].Reason != "audit" || len(shown.Records) != 3 {
		t.Errorf("users see %+v", shown)
	}
	remove(stops, []string{alice.id("r"), bob.id("another rule")})
	expectPauses(t, stops["r"], bob, carol)
	remove(stops, []string{bob.id("r")})
	expectPauses(t, stops["r"], carol)
	if remove(stops, []string{carol.id("r")}); len(stops) > 0 {
		t.Errorf("left: %v", stops)
	}
}

func TestARepeatedPauseDoesNotPileUp(t *testing.T) {
	again, wider, other := pauseAt(5, "alice", "audit"), pauseAt(6, "alice", "audit"), pauseAt(7, "alice", "more")
	wider.EveryHub = true
	expectPauses(t, Stop{}.with(alice, bob, again, alice), bob, again)
	stop := Stop{}.with(alice, wider, other)
	expectPauses(t, stop, alice, wider, other)
	if !stop.EveryHub {
		t.Error("the summary hides the pause of every hub")
	}
}

func TestAFullListStillTakesAPause(t *testing.T) {
	var all []Pause
	var own []string
	for i := range 50 * maxPauses {
		p := pauseAt(i, fmt.Sprint("user-", i), "why")
		p.EveryHub = i == 2*maxPauses
		all, own = append(all, p), append(own, p.id("r"))
	}
	last := all[len(all)-1]
	stops := map[string]Stop{"r": Stop{}.with(all...).with(last)}
	if kept := stops["r"].pauses(); len(kept) != maxPauses || !slices.EqualFunc(kept[:maxPauses-1], all[:maxPauses-1], Pause.equal) {
		t.Fatalf("kept: %v", kept)
	}
	remove(stops, own)
	shared := stops["r"]
	if shared.By != severalPeople || !shared.EveryHub || strings.Count(shared.Reason, last.credit()) != 1 || len(shared.Reason) > maxSummary {
		t.Errorf("the shared record is %+v", shared)
	}
}

func TestTheSpareMendsWhatTheReleaseWrites(t *testing.T) {
	wide := alice
	wide.EveryHub = true
	whole := Stop{Resources: []string{"tenants"}}.with(wide, bob)
	kept := spare{Pauses: map[string]Stop{"untouched": whole, "paused": whole, "resumed": whole}}
	stops := map[string]Stop{"untouched": throughRelease(whole), "paused": Stop{}.with(carol), "new": Stop{}.with(carol)}
	kept.recall(stops)
	expectPauses(t, stops["untouched"], wide, bob)
	expectPauses(t, stops["paused"], wide, bob, carol)
	expectPauses(t, stops["new"], carol)
	if _, back := stops["resumed"]; back || stops["untouched"].Resources == nil {
		t.Errorf("mended: %+v", stops)
	}
}

func TestRecordsComeBackFromTheHub(t *testing.T) {
	paused := func(t *testing.T) (*world, *member) {
		w := newWorld(t)
		a := w.start("a", "tenants")
		a.Pauses["*"], a.ChangedAt = Stop{}.with(alice, bob), w.now
		w.sync(a)
		w.stop(a)
		return w, a
	}
	t.Run("to a new bus", func(t *testing.T) {
		w, _ := paused(t)
		expectPauses(t, w.start("a2", "tenants").Pauses["*"], alice, bob)
	})
	t.Run("beside another installation's", func(t *testing.T) {
		w, _ := paused(t)
		b := w.start("b", "apps")
		b.Pauses["*"], b.ChangedAt = Stop{}.with(carol), w.now
		w.sync(b)
		expectPauses(t, w.start("a2", "tenants").Pauses["*"], alice, bob, carol)
	})
	t.Run("after the release has written the copy", func(t *testing.T) {
		w, a := paused(t)
		w.writeAsRelease(State{Pauses: map[string]Stop{"*": throughRelease(a.Pauses["*"])}, ChangedAt: w.now.Add(time.Second)})
		expectPauses(t, w.start("a2", "tenants").Pauses["*"], alice, bob)
	})
	t.Run("to a bus that the release has restored", func(t *testing.T) {
		w, _ := paused(t)
		m := &member{neighbours: neighbours{self: "a2"}, record: record{Restored: true}}
		if err := json.Unmarshal([]byte(w.data[mergedKey]), &m.State); err != nil {
			t.Fatal(err)
		}
		m.Pauses["*"] = throughRelease(m.Pauses["*"])
		w.restart(m)
		expectPauses(t, m.Pauses["*"], alice, bob)
	})
	t.Run("but not once they are lifted", func(t *testing.T) {
		w, a := paused(t)
		remove(a.Pauses, []string{bob.id("*")})
		a.ChangedAt = w.now.Add(time.Second)
		w.restart(a)
		expectPauses(t, a.Pauses["*"], alice)
	})
}

func TestARenamedRuleTakesOverEveryRecord(t *testing.T) {
	renamed := &rule.Rule{}
	renamed.Name, renamed.Hubs, renamed.Watch.Resources = "after", []string{"eu"}, []hub.Resource{hub.ConfigMaps}
	rules := rule.Set{renamed}
	state := State{Pauses: map[string]Stop{"before": Stop{Resources: resourcesOf(renamed)}.with(alice, bob)}}
	remove(state.Pauses, []string{alice.id("before")})
	records := state.Records("eu", rules)
	if len(records) != 2 || records[1].Rule != "after" || records[1].TakenFrom != "before" || records[1].By != "bob" || records[1].ID != records[0].ID {
		t.Errorf("records: %+v", records)
	}
	if _, stopped := stopOf(state.Pauses, renamed, rules); !stopped {
		t.Error("lifting one pause has let the renamed rule go")
	}
}
