package undo

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// maxDepth is how many tasks may stand between one that was asked for and one that follows from it.
const maxDepth = 10

// Follow adds the tasks whose owners these tasks have deleted, and theirs in turn. all holds the
// tasks to choose from, and fetch returns one with its copies opened.
func Follow(tasks []*Task, all []*apiv1.Task, fetch func(id string) (*Task, error)) ([]*Task, error) {
	type owner struct{ hub, uid string }
	chosen := map[string]bool{}
	for _, task := range tasks {
		chosen[task.ID] = true
	}
	byOwner := map[owner][]string{}
	for _, t := range all {
		deleted := t.Gone != nil || !t.Owner.DeletingAt.IsZero()
		if deleted && t.ConcernsUndo() && !chosen[t.ID] {
			key := owner{t.Hub, t.Owner.UID}
			byOwner[key] = append(byOwner[key], t.ID)
		}
	}
	tasks = slices.Clone(tasks)
	for i := 0; i < len(tasks); i++ {
		cause := tasks[i]
		cause.Unfollowed = nil
		for _, c := range slices.Concat(cause.Waves...) {
			if c.UID == cause.Owner.UID {
				continue // A task copies its own owner, but does not bring on that owner's other tasks.
			}
			for _, id := range byOwner[owner{c.Hub, c.UID}] {
				if cause.depth() == maxDepth {
					cause.Unfollowed = append(cause.Unfollowed, id)
					continue
				}
				next, err := fetch(id)
				if err != nil {
					return nil, fmt.Errorf("task %s deleted %s, so task %s must be undone too: %w",
						cause.ID, c.Ref, id, err)
				}
				next.Cause = cause
				tasks = append(tasks, next)
			}
			delete(byOwner, owner{c.Hub, c.UID})
		}
	}
	for _, task := range tasks {
		chosen[task.ID] = true
	}
	for _, task := range tasks {
		task.Unfinished = slices.DeleteFunc(task.Unfinished, func(id string) bool { return chosen[id] })
	}
	return tasks, nil
}

// HubsOf returns the hubs on which the tasks have copied something.
func HubsOf(tasks []*Task) []string {
	hubs := sets.New[string]()
	for _, task := range tasks {
		for _, c := range slices.Concat(task.Waves...) {
			hubs.Insert(c.Hub)
		}
	}
	return sets.List(hubs)
}

// depth counts the causes between a task and one that was asked for.
func (t *Task) depth() int {
	if t.Cause == nil {
		return 0
	}
	return t.Cause.depth() + 1
}
