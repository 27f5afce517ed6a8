package cleanuprules

import (
	"context"
	"sync"
	"unique"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/task"
)

// counts follows how many tasks each rule has in each state.
type counts struct {
	mu sync.Mutex
	// hubs holds the hubs whose tasks have been read.
	hubs map[string]map[counted]int
}

type counted struct {
	rule   string
	state  apiv1.State
	dryRun bool
}

func (c *counts) follow(ctx context.Context, store *task.Store, hubName string, report func(error)) {
	locked := func(change func()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		change()
	}
	defer locked(func() { delete(c.hubs, hubName) })
	store.Follow(ctx, hubName, report, func() task.Follower {
		tasks, totals := map[string]unique.Handle[counted]{}, map[counted]int{}
		read := func(id string, row task.Row) {
			if before, known := tasks[id]; known {
				totals[before.Value()]--
				if totals[before.Value()] == 0 {
					delete(totals, before.Value())
				}
				delete(tasks, id)
			}
			if t := row.Value; t != nil {
				tasks[id] = unique.Make(counted{t.Rule, t.State, t.DryRun})
				totals[tasks[id].Value()]++
			}
		}
		return task.Follower{
			Read:     func(id string, row task.Row) { locked(func() { read(id, row) }) },
			CaughtUp: func() { locked(func() { c.hubs[hubName] = totals }) },
		}
	})
}

// unfinished counts a rule's real tasks that have not ended.
func (c *counts) unfinished(ruleName string, onHub func(string) bool) int {
	tasks := c.of(ruleName, false, onHub)
	return tasks.Open + tasks.Held + tasks.Dead
}

func everyHub(string) bool { return true }

// of counts a rule's real tasks, or those of its dry run.
func (c *counts) of(ruleName string, dryRun bool, onHub func(string) bool) (tasks discover.Tasks) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, totals := range c.hubs {
		if !onHub(name) {
			continue
		}
		in := func(state apiv1.State) int { return totals[counted{ruleName, state, dryRun}] }
		tasks.Open += in(apiv1.Pending) + in(apiv1.Waiting) + in(apiv1.Retrying)
		tasks.Held += in(apiv1.Held)
		tasks.Dead += in(apiv1.Dead)
		tasks.Done += in(apiv1.Done)
		tasks.Skipped += in(apiv1.Skipped)
	}
	return tasks
}
