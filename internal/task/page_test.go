package task

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

func TestPagesAddUpToTheSelection(t *testing.T) {
	tasks := map[string]*apiv1.Task{}
	for i := range 500 {
		id := fmt.Sprint(i)
		tasks[id] = &apiv1.Task{ID: id, DryRun: i%3 == 0, CreatedAt: time.Unix(int64(i*i%40), 0)}
	}
	index, pass := &Index{hubs: map[string]map[string]*apiv1.Task{"eu": tasks}}, func(t *apiv1.Task) bool { return !t.DryRun }
	want := index.Select(pass)
	for _, limit := range []int{1, 7, 1000} {
		var after *apiv1.Task
		for part := range slices.Chunk(want, limit) {
			page, total := index.Page(pass, after, limit)
			if total != len(want) || !slices.Equal(page, part) {
				t.Fatalf("the page of %d after %v is wrong, or its total of %d", limit, after, total)
			}
			after = page[len(page)-1]
		}
	}
}
