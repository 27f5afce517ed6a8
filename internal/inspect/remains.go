package inspect

import (
	"context"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
)

// Remains lists what a skip of a task would leave behind. live is its whole owner, or nil if that is gone.
func (p Planner) Remains(ctx context.Context, r *rule.Rule, t *task.Record, live *hub.Object) *apiv1.Remains {
	a, scratch := p.Attempt(r), p.scratch()
	scratch.Memory = t.Saved
	a.Task, a.Runtime, a.Owner, a.Live = t.View(), scratch, t.Owner, live
	if live != nil && !t.Deleting { // From then on the fields stay as they were.
		a.Owner = r.Describe(live)
	}
	return t.Remaining(a.Remains(ctx, r.Facts(a, nil)))
}
