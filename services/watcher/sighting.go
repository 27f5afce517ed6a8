package watcher

import (
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// sighting is what the inventory needs from one observation of an object.
type sighting struct {
	object events.Object
	// rules are the names of the rules that match, and states the maintenance
	// states that are set, by source.
	rules      []string
	states     map[string]string
	finalizers []string
	// For an object that is terminating: lastLive is its state now, and holding names the
	// rules whose finalizer it carries as Sexton's own.
	lastLive *policy.LastLive
	holding  []string

	// unnamed is set for an object that could not be read again by the name that is stored.
	unnamed bool
	// A sighting that is both deleted and listed is an absence from a list.
	deleted, listed bool
	// rulesThen, if set on one from the watch's history, are the only rules that existed.
	rulesThen []string
	// after is the resourceVersion that had been reached before it.
	after string
	// at is when it was seen, by our clock. checkpoint is the one that stood then.
	at, checkpoint time.Time
	// By the hub's clock, the object had this state at some time after existedAt, and, if that is known,
	// has had it since before happenedBy.
	existedAt, happenedBy time.Time
}

func (t *tracker) describe(object *hub.Object) sighting {
	seen := sighting{object: object.Summary(), finalizers: object.Finalizers, unnamed: object.NameTooLong()}
	if object.Terminating() {
		seen.lastLive = t.rules().LastLive(object)
		seen.holding = t.rules().Where(func(r *rule.Rule) bool { return r.OwnsFinalizer(object) }).Names()
	}
	for _, r := range t.rules() {
		matches, err := r.Matches(object)
		t.warnings.noteMatch(r.Name, seen.object.UID, err)
		if err != nil {
			slog.Warn("cannot tell whether a rule matches, so it leaves the object alone",
				"hub", t.hub.Name, "rule", r.Name, "error", err)
		}
		if matches {
			seen.rules = append(seen.rules, r.Name)
			seen.object.Fields = expr.MergeFields(seen.object.Fields, r.FieldsOf(object))
		}
		if state := r.State(object); state != "" {
			if seen.states == nil {
				seen.states = map[string]string{}
			}
			seen.states[r.Watch.Maintenance.Source()] = state
		}
	}
	seen.object = t.rules().Fit(seen.object)
	return seen
}

// stamp dates a sighting from a list.
func (t *tracker) stamp(seen sighting) sighting {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen.at, seen.checkpoint, seen.after = time.Now(), t.progress.checkpoint(), t.position.Version
	return seen
}

// stampChange dates a sighting from a watch, which may have delivered it late.
func (t *tracker) stampChange(seen sighting, version string) sighting {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen.checkpoint, seen.happenedBy = t.progress.place(version)
	seen.at, seen.existedAt, seen.after = time.Now(), seen.checkpoint, t.position.Version
	return seen
}

// supersedes lets a plain update take the place of the one before. A deletion, the state
// in which it began, and the duties that follow a list, are never dropped for one.
func supersedes(newer, older sighting) bool {
	return newer.object.UID == older.object.UID && !newer.deleted && !older.deleted && newer.listed == older.listed &&
		(newer.object.Orphaning || !older.object.Orphaning) && (newer.object.Foreground || !older.object.Foreground) &&
		(older.lastLive == nil || reflect.DeepEqual(newer.lastLive, older.lastLive)) &&
		(older.object.DeletingAt.IsZero() || slices.Equal(newer.object.Fields, older.object.Fields))
}

// confirmedBy returns the sighting as a fresh read of its object corrects it. That a deletion has
// begun since is left for the watch to show, which also shows how.
func (s sighting) confirmedBy(fresh sighting, knownDeleting bool) sighting {
	s.states, s.deleted = fresh.states, false
	if knownDeleting || !s.object.DeletingAt.IsZero() || fresh.object.DeletingAt.IsZero() {
		fresh.object.Orphaning = fresh.object.Orphaning || s.object.Orphaning && !fresh.object.DeletingAt.IsZero()
		fresh.object.Foreground = fresh.object.Foreground || s.object.Foreground && !fresh.object.DeletingAt.IsZero()
		if !s.object.DeletingAt.IsZero() && !fresh.object.DeletingAt.IsZero() {
			fresh.object.Fields = expr.MergeFields(s.object.Fields, fresh.object.Fields)
		}
		s.object, s.rules = fresh.object, fresh.rules
	}
	return s
}
