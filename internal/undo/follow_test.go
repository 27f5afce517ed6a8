package undo

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
)

func TestWhichTasksFollow(t *testing.T) {
	known := map[string]*Task{}
	var all []*apiv1.Task
	add := func(id, owner, deleted string) *Task {
		task := taskWith([]snapshot.Copy{copyOf(t, "apps "+owner+" "+owner, ""), copyOf(t, "apps "+deleted+" "+deleted, "")})
		task.ID, task.Owner.UID, task.Gone, task.Changes = id, owner, &apiv1.Gone{}, 1
		known[id], all = task, append(all, &task.Task)
		return task
	}
	var want []string
	for i := range maxDepth + 2 {
		want = append(want, add(fmt.Sprint("t", i), fmt.Sprint("o", i), fmt.Sprint("o", i+1)).ID)
	}
	add("sibling", "o0", "x")
	add("elsewhere", "o1", "x").Hub = "us"
	add("living", "o1", "x").Gone = nil
	add("rehearsal", "o1", "x").DryRun = true

	tasks, err := Follow([]*Task{known["t0"]}, all, func(id string) (*Task, error) { return known[id], nil })
	var got []string
	for _, task := range tasks {
		got = append(got, task.ID)
	}
	if err != nil || !slices.Equal(got, want[:maxDepth+1]) || !slices.Equal(tasks[maxDepth].Unfollowed, want[maxDepth+1:]) {
		t.Errorf("got %v, %v", got, err)
	}
	refusal := errors.New("forbidden")
	if _, err := Follow(tasks[:1], all, func(string) (*Task, error) { return nil, refusal }); !errors.Is(err, refusal) {
		t.Errorf("a task that may not be fetched was passed over: %v", err)
	}
}
