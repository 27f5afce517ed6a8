package api

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

const (
	// The overview has a row for at most maxCauses causes of each word, and names maxExamples tasks in each.
	maxCauses   = 8
	maxExamples = 3
)

// urgency orders the tasks that need a person, as a hub's health does.
var urgency = []string{policy.HealthDead, policy.HealthStuck, policy.HealthHeld}

// attention is the tasks that need a person, by cause, the most urgent first.
type attention struct {
	// Loading says that the tasks are not known yet.
	Loading bool          `json:"loading,omitempty"`
	Groups  []*causeGroup `json:"groups"`
	// More counts the tasks whose causes have no group.
	More int `json:"more"`
}

// cause is what the tasks of a group have in common.
type cause struct {
	// Word is dead, stuck or held.
	Word   string `json:"word"`
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	// Finalizer is the first that holds what a stuck task waits for.
	Finalizer string `json:"finalizer,omitempty"`
}

type causeGroup struct {
	cause
	Count int `json:"count"`
	// Hubs counts the tasks by hub.
	Hubs map[string]int `json:"hubs"`
	// Oldest holds the first few.
	Oldest []example `json:"oldest"`
}

type example struct {
	ID        string     `json:"id"`
	Owner     events.Ref `json:"owner"`
	Message   string     `json:"message"`
	CreatedAt time.Time  `json:"createdAt"`
}

func (a *api) attention(r *request) (attention, error) {
	hubs, err := a.hubsFor(r, "")
	if err != nil {
		return attention{}, err
	}
	if !a.index.Loaded(hubs) {
		return attention{Loading: true, Groups: []*causeGroup{}}, nil
	}
	// dryRuns has an entry for each of the hubs.
	dryRuns := map[string][]string{}
	for _, name := range hubs {
		dryRuns[name] = nil
		for _, rule := range a.state().Rules.On(name) {
			if rule.DryRun {
				dryRuns[name] = append(dryRuns[name], rule.Name)
			}
		}
	}
	groups := causeGroups{}
	a.index.Each(func(t *apiv1.Task) {
		if needOf(t) == "" {
			return
		}
		if dry, visible := dryRuns[t.Hub]; visible && !slices.Contains(dry, t.Rule) {
			groups.add(a.shownTask(r.caller, t))
		}
	})
	return groups.byUrgency(), nil
}

// needOf returns the word for why a task needs a person, if it does.
func needOf(t *apiv1.Task) string {
	switch {
	case t.State == apiv1.Dead:
		return policy.HealthDead
	case t.State == apiv1.Held:
		return policy.HealthHeld
	case t.Stuck:
		return policy.HealthStuck
	}
	return ""
}

type causeGroups map[cause]*causeGroup

// String is the value of the task list's parameter "cause".
func (c cause) String() string { return strings.TrimSpace(c.Reason + " " + c.Finalizer) }

func causeOf(t *apiv1.Task) cause {
	why := cause{Word: needOf(t), Rule: t.Rule, Reason: t.Reason}
	if why.Word == policy.HealthStuck {
		holds := func(b events.Blocker) bool { return !b.Since.IsZero() && len(b.Finalizers) > 0 }
		if i := slices.IndexFunc(t.Blockers, holds); i >= 0 {
			why.Finalizer = t.Blockers[i].Finalizers[0]
		}
		if t.State.Ended() { // The reason is that of its own work, which is over.
			why.Reason = "OwnerHangs"
		}
	}
	return why
}

func (groups causeGroups) add(t *apiv1.Task) {
	why := causeOf(t)
	group := groups[why]
	if group == nil {
		group = &causeGroup{cause: why, Hubs: map[string]int{}}
		groups[why] = group
	}
	group.Count++
	group.Hubs[t.Hub]++
	one := example{ID: t.ID, Owner: t.Owner.Ref, Message: t.Message, CreatedAt: t.CreatedAt}
	if at, _ := slices.BinarySearchFunc(group.Oldest, one, oldestFirst); at < maxExamples {
		group.Oldest = slices.Insert(group.Oldest, at, one)
		group.Oldest = group.Oldest[:min(len(group.Oldest), maxExamples)]
	}
}

func oldestFirst(x, y example) int {
	if order := x.CreatedAt.Compare(y.CreatedAt); order != 0 {
		return order
	}
	return cmp.Compare(x.ID, y.ID)
}

// byUrgency bounds each word's groups by itself, so that none crowds out another.
func (groups causeGroups) byUrgency() attention {
	rank := func(g *causeGroup) int {
		if g.Reason == policy.Paused { // These go on by themselves when the pause is lifted.
			return len(urgency)
		}
		return slices.Index(urgency, g.Word)
	}
	sorted := slices.SortedFunc(maps.Values(groups), func(x, y *causeGroup) int {
		return cmp.Or(cmp.Compare(rank(x), rank(y)), oldestFirst(x.Oldest[0], y.Oldest[0]))
	})
	found, rows := attention{Groups: []*causeGroup{}}, map[string]int{}
	for _, group := range sorted {
		rows[group.Word]++
		if rows[group.Word] > maxCauses {
			found.More += group.Count
		} else {
			found.Groups = append(found.Groups, group)
		}
	}
	return found
}
