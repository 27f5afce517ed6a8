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
		var after, previous *apiv1.Task
		offset := 0
		for part := range slices.Chunk(want, limit) {
			page := index.Page(pass, after, limit)
			if page.Total != len(want) || page.Offset != offset || page.Previous != previous || !slices.Equal(page.Tasks, part) {
				t.Fatalf("the page of %d at %d is wrong: %+v", limit, offset, page)
			}
			previous, after, offset = after, part[len(part)-1], offset+len(part)
		}
	}
}
