package action

import (
	"context"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// remainsPatience is how long a skip waits for its list.
const remainsPatience = 5 * time.Second

// Remains lists what stays behind if the task is skipped now: all that its action would still deal with,
// in every wave, if nothing held it. It changes nothing. incomplete, if set, says why there may be more.
func (a *Attempt) Remains(ctx context.Context, facts policy.OwnerFacts) (left []events.Blocker, incomplete string) {
	switch {
	case a.Live != nil && !facts.Triggered:
		return nil, ""
	case facts.Refused != nil:
		return nil, "the rule does not fit this hub: " + facts.Refused.Error()
	}
	ctx, cancel := context.WithTimeout(ctx, remainsPatience)
	defer cancel()

	seen := map[events.Ref]bool{}
	add := func(blocker events.Blocker) {
		if !seen[blocker.Ref] {
			left, seen[blocker.Ref] = append(left, blocker), true
		}
	}
	dry, noted := a.Aside(), 0
	addPlanned := func() {
		for _, change := range dry.Guard.Plan()[noted:] {
			undone := events.Blocker{Ref: change.Target}
			if change.Action != guard.ActionDelete {
				undone.Detail = "not done: " + change.Action
			}
			add(undone)
		}
		noted = len(dry.Guard.Plan())
	}
	dry.KeepsCopies, dry.Foresees = false, true
	dry.Runtime = &Scratch{Hubs: a.Runtime.OtherHub, Watched: func(Interest) {}, Memory: a.Runtime.Saved()}
	dry.Approval = policy.Approval{Hold: true, SystemNamespace: true, WhilePaused: true, Fence: a.Hub.Now()}
	dry.Observe = func(dependent *hub.Object) {
		addPlanned()
		if dependent.Terminating() {
			add(dependent.Blocker(""))
		}
	}
	outcome, err := Interpret(dry.Run(ctx, policy.Decision{Verdict: policy.Allow}))
	addPlanned()
	for _, blocker := range outcome.Blockers {
		if blocker.UID != "" && blocker.UID != a.Owner.UID {
			add(blocker)
		}
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return left, "the list was not finished within " + remainsPatience.String()
	case err != nil:
		return left, text.Redact(err.Error())
	case outcome.State == apiv1.Waiting || outcome.State == apiv1.Held && outcome.Reason != policy.Fenced:
		return left, "the list ends where the work would wait: " + outcome.Message
	}
	return left, ""
}
