package task

import (
	"slices"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// Page is a part of a list of tasks, newest first.
type Page struct {
	Tasks []*apiv1.Task
	// Total counts the whole list, and Offset the tasks before this page.
	Total, Offset int
	// Previous is the task after which the page before this one starts. It is nil if that page is the first.
	Previous *apiv1.Task
}

// Page returns the newest tasks that pass and come after a task in the order, at
// most limit of them. after may be nil. It sorts only what could still be on this
// page or the one before, where Select sorts everything.
func (x *Index) Page(pass func(*apiv1.Task) bool, after *apiv1.Task, limit int) (page Page) {
	following := leaders{order: NewestFirst, limit: limit, tasks: []*apiv1.Task{}}
	preceding := leaders{order: func(a, b *apiv1.Task) int { return NewestFirst(b, a) }, limit: limit}
	x.Each(func(t *apiv1.Task) {
		if !pass(t) {
			return
		}
		page.Total++
		if after != nil && NewestFirst(t, after) <= 0 {
			page.Offset++
			preceding.offer(t)
		} else {
			following.offer(t)
		}
	})
	following.trim()
	preceding.trim()
	page.Tasks, page.Previous = following.tasks, preceding.next
	return page
}

// leaders keeps the first few of the tasks that it is offered.
type leaders struct {
	order func(a, b *apiv1.Task) int
	limit int
	tasks []*apiv1.Task
	// next is the first task that was dropped from tasks.
	next *apiv1.Task
}

func (l *leaders) offer(t *apiv1.Task) {
	if l.next != nil && l.order(t, l.next) > 0 {
		return
	}
	if l.tasks = append(l.tasks, t); len(l.tasks)/2 > l.limit {
		l.trim()
	}
}

func (l *leaders) trim() {
	slices.SortFunc(l.tasks, l.order)
	if len(l.tasks) > l.limit {
		l.tasks, l.next = l.tasks[:l.limit], l.tasks[l.limit]
	}
}
