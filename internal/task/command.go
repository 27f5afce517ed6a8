package task

import (
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxCommands is how many of its latest commands a task keeps. The log has them all.
const maxCommands = 10

// UnlistedWithoutRule says why the list of what a skip leaves may be short, if the task's rule was removed.
const UnlistedWithoutRule = "its rule was removed, so only what the task saw last is known"

// Expected is a command that counts only while it would do what its sender was shown.
type Expected struct {
	Command
	Verb      apiv1.Verb
	Finalizer string
	Situation apiv1.Situation
	// Expect is that of the apiv1.Action that was shown. Without it, any effect will do.
	Expect string
}

func (c Expected) apply(r *Record, now time.Time) error {
	if !r.exists() {
		return ErrNotFound
	}
	action, err := r.View().Action(c.Verb, c.Finalizer, c.Situation)
	if err != nil {
		return err
	}
	if c.Expect != "" && c.Expect != action.Expect {
		return r.refuse("has changed since it was shown; look again")
	}
	return c.Command.apply(r, now)
}

// commanded ends every command: the task notes it, and runs again to carry it out.
func (r *Record) commanded(command apiv1.Command, now time.Time) error {
	if !r.exists() {
		return ErrNotFound
	}
	command.At = now
	r.Commands = append(slices.Clone(r.Commands[max(len(r.Commands)+1-maxCommands, 0):]), command)
	r.Reopened++
	r.UpdatedAt = now
	return nil
}

// remainsOf bounds a list of what a skip leaves behind.
func remainsOf(all []events.Blocker, incomplete string) *apiv1.Remains {
	return &apiv1.Remains{Items: head(all, MaxPlan), Count: len(all), Incomplete: text.Clip(incomplete, maxMessage)}
}

// KnownRemains returns what the task's latest attempt says that a skip would leave, for when nothing
// can look. why says what keeps that from being the whole list.
func (r *Record) KnownRemains(why string) *apiv1.Remains {
	if r.DryRun || r.Request != nil {
		return remainsOf(nil, "")
	}
	var known []events.Blocker
	seen := map[events.Ref]bool{r.Owner.Ref: true}
	for _, blocker := range r.Blockers {
		if blocker.UID != "" && !seen[blocker.Ref] {
			known, seen[blocker.Ref] = append(known, blocker), true
		}
	}
	count := 0
	if len(known) > 0 {
		count = r.BlockerCount - len(r.Blockers)
	}
	for _, change := range r.Plan {
		if !seen[change.Target] {
			known, seen[change.Target] = append(known, events.Blocker{Ref: change.Target}), true
		}
	}
	remains := remainsOf(known, why)
	if len(r.Plan) == 0 { // Otherwise the blockers that are not listed may be in the plan.
		remains.Count += count
	}
	return remains
}

// Remaining returns what a look has found that a skip leaves, or what the task knows if that look came to nothing.
func (r *Record) Remaining(found []events.Blocker, incomplete string) *apiv1.Remains {
	if incomplete != "" && len(found) == 0 {
		return r.KnownRemains(incomplete)
	}
	return remainsOf(found, incomplete)
}
