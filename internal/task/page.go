package task

import (
	"slices"
	"unique"
)

// Page returns the newest tasks that pass and come after a task in the order, at
// most limit of them, and counts all that pass. after may be nil. It sorts only
// what could still be on the page, where Select sorts everything.
func (x *Index) Page(pass func(*Task) bool, after *Task, limit int) (page []*Task, total int) {
	page = []*Task{}
	var oldest *Task
	trim := func() {
		if slices.SortFunc(page, NewestFirst); len(page) > limit {
			page, oldest = page[:limit], page[limit]
		}
	}
	x.Each(func(t *Task) {
		if !pass(t) {
			return
		}
		if total++; after != nil && NewestFirst(t, after) <= 0 || oldest != nil && NewestFirst(t, oldest) > 0 {
			return
		}
		if page = append(page, t); len(page)/2 > limit {
			trim()
		}
	})
	trim()
	return page, total
}

// Intern has the task share the words that every pass over an index reads. With a
// copy in each task, most of a pass is spent waiting for memory.
func (t *Task) Intern() {
	t.Hub, t.Rule, t.State = unique.Make(t.Hub).Value(), unique.Make(t.Rule).Value(), unique.Make(t.State).Value()
}
