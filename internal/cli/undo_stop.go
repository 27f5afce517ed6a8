package cli

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/internal/undo"
)

// stop asks, and stops the plan's tasks. It returns the plan as it is once they have stopped.
func (u *undoRun) stop(ctx context.Context, plan *undo.Plan) (*undo.Plan, error) {
	running := func(t *undo.Task) bool { return t.UndoneBy == "" && !t.State.Ended() }
	if len(plan.With(undo.Missing)) == 0 && !slices.ContainsFunc(plan.Tasks, running) {
		return plan, nil
	}
	// Until it stops, a task may delete more, and so start other tasks. Those come last in the plan.
	for stopped := 0; ; {
		missing, next := len(plan.With(undo.Missing)), plan.Tasks[stopped:]
		question := "Create " + text.Count(missing, "object") + "?"
		if len(next) > 0 {
			question = "Stop " + text.Count(len(next), "task") + ", and create " + text.Count(missing, "object") + "?"
		}
		err := confirm(u.cmd, *u.yes, question)
		if err != nil || len(next) == 0 {
			return plan, err
		}
		moved, err := u.stopTasks(ctx, next)
		if err != nil {
			return nil, err
		}
		stopped = len(plan.Tasks)
		tasks, err := u.follow(ctx, plan.Tasks)
		if err != nil || !moved && len(tasks) == stopped {
			return plan, err
		}
		plan, err = u.survey(ctx, tasks)
		if err != nil || len(tasks) == stopped && len(plan.With(undo.Missing)) <= missing {
			return plan, err
		}
		say(u.cmd.OutOrStdout(), "More was deleted before the work stopped. The plan is now:")
		printUndoPlan(u.cmd.OutOrStdout(), plan)
	}
}

// stopTasks stops tasks, and brings them up to date. It reports whether any did more after it was fetched.
func (u *undoRun) stopTasks(ctx context.Context, tasks []*undo.Task) (bool, error) {
	moved := make([]bool, len(tasks))
	request := apiv1.UndoRequest{Reason: u.reason}
	var stopping errgroup.Group
	stopping.SetLimit(undo.InFlight)
	for i, shown := range tasks {
		stopping.Go(func() error {
			now, err := apiv1.Post[apiv1.Task](ctx, u.client, taskPath(shown.ID)+"/undo", request)
			moved[i] = now.Changes != shown.Changes || !now.CopiedAt.Equal(shown.CopiedAt)
			shown.UndoneBy, shown.State = now.UndoneBy, now.State
			return err
		})
	}
	if err := stopping.Wait(); err != nil {
		return false, fmt.Errorf("nothing was created, as not every task could be stopped: %w", err)
	}
	for i, shown := range tasks {
		if !moved[i] {
			continue
		}
		again, err := u.fetchTask(ctx, shown.ID)
		if err != nil {
			return false, err
		}
		again.Cause = shown.Cause
		*shown = *again
	}
	return slices.Contains(moved, true), nil
}
