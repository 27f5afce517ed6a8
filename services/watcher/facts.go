package watcher

import (
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// fenceSlack is how long after the last checkpoint a fence may lie.
	fenceSlack = time.Minute
	// Bounds on an entry's lists. Unpublished facts pile up only while the log is
	// full, and then the oldest give way: tasks act on the present state.
	maxEarlier         = 8
	maxUnpublished     = 16
	maxUnpublishedSize = 512 << 10
)

// replaceOwner returns the entry for a name's new owner, and marks the one before as gone.
func (t *tracker) replaceOwner(earlier *inventory.Entry, seen sighting) *inventory.Entry {
	if earlier == nil {
		return &inventory.Entry{}
	}
	if earlier.Gone == nil {
		t.markGone(earlier, seen, true)
	}
	return &inventory.Entry{
		Earlier:     append([]string{earlier.Object.UID}, earlier.Earlier[:min(len(earlier.Earlier), maxEarlier-1)]...),
		Unpublished: earlier.Unpublished,
	}
}

// update takes in an owner's state, and adds the facts that are new.
func (t *tracker) update(entry *inventory.Entry, seen sighting) {
	wasDeleting, previous := !entry.Object.DeletingAt.IsZero(), entry.States
	if seen.object.DeletingAt.IsZero() {
		entry.LastLive, entry.FoundDeleting = nil, false
	} else {
		// Kubernetes takes these finalizers off within moments, so one sight of them stands.
		seen.object.Orphaning = seen.object.Orphaning || entry.Object.Orphaning
		seen.object.Foreground = seen.object.Foreground || entry.Object.Foreground
		entry.FoundDeleting = entry.FoundDeleting || !wasDeleting && seen.listed
		if !wasDeleting && !seen.listed {
			entry.LastLive = seen.lastLive // Asking for a deletion changes nothing else.
		}
		// Controllers clear a status as they tear down, and an edit must not aim the cleanup elsewhere.
		if wasDeleting {
			seen.object.Fields = expr.MergeFields(entry.Object.Fields, seen.object.Fields)
		} else if seen.listed {
			seen.object.Fields = expr.MergeFields(seen.object.Fields, entry.Object.Fields)
		}
	}
	entry.Rules = t.matching(entry, seen, wasDeleting)
	entry.Object, entry.States, entry.Gone = seen.object, seen.states, nil

	sources := slices.Concat(slices.Collect(maps.Keys(previous)), slices.Collect(maps.Keys(seen.states)))
	slices.Sort(sources)
	for _, source := range slices.Compact(sources) {
		change := events.Maintenance{Source: source, State: seen.states[source], Previous: previous[source]}
		if change.State == change.Previous {
			continue
		}
		entry.Changes++
		started := t.starting(entry, false, map[string]string{source: change.State})
		data := events.Data{Maintenance: &change, Rules: started}
		t.addFact(entry, events.MaintenanceChanged, data, strconv.Itoa(entry.Changes), source, change.State)
	}
	if !wasDeleting && !seen.object.DeletingAt.IsZero() && !seen.deleted {
		data := events.Data{Rules: t.starting(entry, true, nil)}
		t.addFact(entry, events.ObjectDeleting, data, second(seen.object.DeletingAt))
	}
}

// matching returns the names of the rules that an entry should have after a sighting.
func (t *tracker) matching(entry *inventory.Entry, seen sighting, wasDeleting bool) (names []string) {
	rules := t.rules()
	for _, r := range rules {
		if seen.rulesThen != nil && !slices.Contains(seen.rulesThen, r.Name) && !slices.Contains(entry.Rules, r.Name) {
			continue // A new rule leaves the owners that went before it came.
		}
		matchesNow := slices.Contains(seen.rules, r.Name) && !r.StrippedInto(entry.LastLive, seen.object.Labels)
		if matched, settled := r.Matched(entry.LastLive); matched || !settled && matchesNow {
			names = append(names, r.Name)
		}
	}
	for _, name := range entry.Rules {
		// A rule that we do not know may be a newer watcher's, and a list clears it away. But
		// it may also come back for a deletion that it had begun to clean up after.
		if rules.Get(name) == nil && (!seen.listed || wasDeleting) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// markGone marks the entry's owner as gone.
func (t *tracker) markGone(entry *inventory.Entry, seen sighting, inferred bool) {
	// The hub's clock was read just now, by a request that was sent after the deletion.
	// Whole seconds of our own delay come off. The probes and the checkpoint bound what
	// we cannot measure: downtime, or a watch that delivered late.
	fence := t.hub.Now().Add(-time.Since(seen.at).Truncate(time.Second))
	if !seen.happenedBy.IsZero() && fence.After(seen.happenedBy) {
		fence = seen.happenedBy
	}
	if limit := latest(seen.checkpoint, entry.SeenAt, entry.Object.CreatedAt).Add(fenceSlack); fence.After(limit) {
		fence = limit
	}
	entry.Gone = &inventory.Gone{Fence: fence.Truncate(time.Second).UTC(), Inferred: inferred}
	data := events.Data{Fence: entry.Gone.Fence, Inferred: inferred, Rules: t.starting(entry, true, nil)}
	if len(data.Rules) == 0 && len(t.rules().Lacks(entry.Rules)) > 0 {
		slog.Warn("an owner has gone whose rule was removed or renamed; \"sexton replay\" can clean up after it",
			"hub", t.hub.Name, "owner", entry.Object.String(), "rules", entry.Rules)
	}
	t.addFact(entry, events.ObjectDeleted, data, second(entry.Gone.Fence))
}

// second tells a deletion from an earlier one of the same UID, which a restore of the
// hub's etcd makes possible. The log would drop a second event with the same id.
func second(at time.Time) string { return strconv.FormatInt(at.Unix(), 10) }

func (t *tracker) addFact(entry *inventory.Entry, kind events.Type, data events.Data, fact ...string) {
	entry.Object = t.rules().Fit(entry.Object) // An earlier release stored owners whole.
	data.Hub, data.Object = t.hub.Name, new(entry.Object)
	facts := append(slices.Clone(entry.Unpublished), events.New(kind, data, append(fact, entry.Object.UID)...))
	slices.Reverse(facts)
	entry.Unpublished = facts[:text.Fitting(facts, maxUnpublished, maxUnpublishedSize, text.Size)]
	slices.Reverse(entry.Unpublished)
}

// triggered returns the rules that match the entry's owner, and that its deletion or
// one of these states triggers.
func (t *tracker) triggered(entry *inventory.Entry, deleting bool, states map[string]string) rule.Set {
	return t.rules().Where(func(r *rule.Rule) bool {
		return slices.Contains(entry.Rules, r.Name) && r.TriggeredBy(deleting, states)
	})
}

// starting is triggered, as an event names the rules.
func (t *tracker) starting(entry *inventory.Entry, deleting bool, states map[string]string) (rules []events.Rule) {
	for _, r := range t.triggered(entry, deleting, states) {
		rules = append(rules, r.Ref())
	}
	return rules
}
