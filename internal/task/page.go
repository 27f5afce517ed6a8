package task

import (
	"slices"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// Page returns the newest tasks that pass and come after a task in the order, at
// most limit of them, and counts all that pass. after may be nil. It sorts only
// what could still be on the page, where Select sorts everything.
func (x *Index) Page(pass func(*apiv1.Task) bool, after *apiv1.Task, limit int) (page []*apiv1.Task, total int) {
	page = []*apiv1.Task{}
	var oldest *apiv1.Task
	trim := func() {
		slices.SortFunc(page, NewestFirst)
		if len(page) > limit {
			page, oldest = page[:limit], page[limit]
		}
	}
	x.Each(func(t *apiv1.Task) {
		if !pass(t) {
			return
		}
		total++
		if after != nil && NewestFirst(t, after) <= 0 || oldest != nil && NewestFirst(t, oldest) > 0 {
			return
		}
		page = append(page, t)
		if len(page)/2 > limit {
			trim()
		}
	})
	trim()
	return page, total
}
