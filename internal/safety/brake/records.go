package brake

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// maxPauses bounds the pauses of one rule on one hub. Further ones share the last record.
	maxPauses = 10
	// maxSummary bounds a reason that speaks for several pauses.
	maxSummary = 1000
	// severalPeople is the author of a shared record.
	severalPeople = "several people"
)

// Pause is one person's request to stop. It is the same on every hub that the request covered.
type Pause struct {
	Since  time.Time `json:"since"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	// EveryHub marks a pause that also covers the hubs that are added while it lasts.
	EveryHub bool `json:"everyHub,omitempty"`
}

// id is made of what release 2c2487b keeps of a stop, so it outlasts that release's writes.
func (p Pause) id(ruleName string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", ruleName, p.By, p.Since.UnixNano()))
	return hex.EncodeToString(sum[:5])
}

func (p Pause) is(other Pause) bool { return p.Since.Equal(other.Since) && p.By == other.By }

func (p Pause) repeats(other Pause) bool {
	return p.By == other.By && p.Reason == other.Reason && p.EveryHub == other.EveryHub
}

func (p Pause) equal(other Pause) bool { return p.is(other) && p.repeats(other) }

// credit returns "alice (audit)".
func (p Pause) credit() string {
	switch {
	case p.By == severalPeople:
		return p.Reason
	case p.Reason == "":
		return p.By
	}
	return p.By + " (" + p.Reason + ")"
}

// pauses returns what a stop stands for, oldest first. The zero Stop stands for nothing.
func (s Stop) pauses() []Pause {
	if len(s.Records) > 0 {
		return slices.Clone(s.Records)
	}
	if s.summary().equal(Pause{}) {
		return nil
	}
	return []Pause{s.summary()}
}

func (s Stop) summary() Pause {
	return Pause{Since: s.Since, By: s.By, Reason: s.Reason, EveryHub: s.EveryHub}
}

// lead returns the pause that speaks for several: the oldest of the widest.
func lead(pauses []Pause) Pause {
	return pauses[max(0, slices.IndexFunc(pauses, func(p Pause) bool { return p.EveryHub }))]
}

// standingFor returns the stop for these pauses, of which there is at least one. Its own reason names
// them all, for tasks' messages and for a reader that knows only one stop.
func (s Stop) standingFor(pauses []Pause) Stop {
	slices.SortFunc(pauses, func(a, b Pause) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.By, b.By)) })
	first := lead(pauses)
	s.Since, s.By, s.Reason, s.EveryHub, s.Records = first.Since, first.By, first.Reason, first.EveryHub, nil
	if len(pauses) == 1 {
		return s
	}
	var others []string
	for _, p := range pauses {
		if !p.is(first) {
			others = append(others, p.credit())
		}
	}
	also := text.Clip("also paused by "+strings.Join(others, ", "), maxSummary)
	s.Reason, s.Records = strings.TrimPrefix(first.Reason+"; "+also, "; "), pauses
	return s
}

// with returns a stop that also stands for these pauses.
func (s Stop) with(more ...Pause) Stop {
	pauses := s.pauses()
	for _, p := range more {
		pauses = add(pauses, p)
	}
	if len(pauses) == 0 {
		return s
	}
	return s.standingFor(pauses)
}

func add(pauses []Pause, p Pause) []Pause {
	if i := slices.IndexFunc(pauses, p.is); i >= 0 {
		// One of the two may be what release 2c2487b has kept: a summary's reason, and no EveryHub.
		known := &pauses[i]
		known.EveryHub = known.EveryHub || p.EveryHub
		if strings.HasPrefix(known.Reason, p.Reason) {
			known.Reason = p.Reason
		}
		return pauses
	}
	if i := slices.IndexFunc(pauses, p.repeats); i >= 0 {
		// The later time counts, because a hub inherits only what is newer than its latest resume.
		if p.Since.After(pauses[i].Since) {
			pauses[i] = p
		}
		return pauses
	}
	if len(pauses) < maxPauses {
		return append(pauses, p)
	}
	i := slices.IndexFunc(pauses, func(other Pause) bool { return other.By == severalPeople })
	if i < 0 {
		i = len(pauses) - 1
	}
	pauses[i] = share(pauses[i], p)
	return pauses
}

// share makes one record of two. It belongs to neither author, so that lifting one's own pause never lifts it.
func share(earlier, p Pause) Pause {
	shared := Pause{
		Since: earlier.Since, By: severalPeople, Reason: earlier.credit(), EveryHub: earlier.EveryHub || p.EveryHub,
	}
	if p.Since.After(shared.Since) {
		shared.Since = p.Since
	}
	if !strings.Contains(", "+shared.Reason+", ", ", "+p.credit()+", ") {
		shared.Reason = text.Clip(p.credit()+", "+shared.Reason, maxSummary)
	}
	return shared
}

// Records lists each pause and each open breaker. One that a rule takes over from a removed rule is
// listed for both, with one ID.
func (s State) Records(hubName string, rules rule.Set) (records []apiv1.Brake) {
	list := func(kind string, stops map[string]Stop) {
		for _, name := range slices.Sorted(maps.Keys(stops)) {
			for _, p := range stops[name].pauses() {
				record := apiv1.Brake{
					ID: p.id(name), Kind: kind, Hub: hubName, Rule: name,
					Since: p.Since, By: p.By, Reason: p.Reason, EveryHub: p.EveryHub,
				}
				records = append(records, record)
				for _, r := range rules {
					if takesOver(r, name, stops[name], rules) && r.Reaches(hubName) {
						record.Rule, record.TakenFrom = r.Name, name
						records = append(records, record)
					}
				}
			}
		}
	}
	list(apiv1.KindPause, s.Pauses)
	list(apiv1.KindBreaker, s.Breakers)
	return records
}

// remove takes the records with these IDs out of the stops, and drops a stop with its last one.
func remove(stops map[string]Stop, ids []string) {
	for name, stop := range stops {
		all := stop.pauses()
		left := slices.DeleteFunc(slices.Clone(all), func(p Pause) bool { return slices.Contains(ids, p.id(name)) })
		switch len(left) {
		case len(all):
		case 0:
			delete(stops, name)
		default:
			stops[name] = stop.standingFor(left)
		}
	}
}
