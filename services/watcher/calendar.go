package watcher

import (
	"slices"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
)

// An alarm that has rung rings again, less and less often, in case a worker with an older version
// of the rule has ended its task. None sleeps longer than longestSleep, as the hub's clock may be set meanwhile.
const (
	firstRepeat  = time.Minute
	longestSleep = time.Hour
)

// calendar opens the task of each owner that expires, when its notice is due. Until then an owner
// costs a timer: nothing is stored, and the hub is not asked. Every list fills it anew.
type calendar struct {
	// now is the hub's clock.
	now  func() time.Time
	open func(task.Cause)

	mu     sync.Mutex
	alarms map[alarmKey]*alarm
}

type alarmKey struct{ rule, uid string }

type alarm struct {
	cause  task.Cause
	at     time.Time
	repeat time.Duration
	timer  *time.Timer
}

func newCalendar(now func() time.Time, open func(task.Cause)) *calendar {
	return &calendar{now: now, open: open, alarms: map[alarmKey]*alarm{}}
}

// schedule brings the calendar up to date with an object.
func (t *tracker) schedule(object *hub.Object, seen sighting) {
	for _, r := range t.rules().Where((*rule.Rule).Expires) {
		var date policy.Expiry
		if !seen.deleted && !seen.unnamed && !r.Deleted() && slices.Contains(seen.rules, r.Name) {
			date = r.Expiry(object)
		}
		owner := events.Object{Ref: seen.object.Ref, CreatedAt: seen.object.CreatedAt}
		t.calendar.set(task.Subject{Hub: t.hub.Name, Rule: r.Ref(), Owner: owner}, date)
	}
}

// set replaces the alarm of a task, unless its date is the same.
func (c *calendar) set(subject task.Subject, date policy.Expiry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key, change := alarmKey{subject.Rule.Name, subject.Owner.UID}, date.At.Format(time.RFC3339)+date.Problem
	if before := c.alarms[key]; before != nil {
		if before.cause.Change == change {
			return
		}
		before.timer.Stop()
		delete(c.alarms, key)
	}
	if !date.IsSet() {
		return
	}
	a := &alarm{at: date.NoticeAt, repeat: firstRepeat}
	a.cause = task.Cause{Subject: subject, Starts: true, Listed: true, Expires: true, Change: change}
	a.timer = time.AfterFunc(c.sleep(a), func() { c.ring(key, a) })
	c.alarms[key] = a
}

func (c *calendar) sleep(a *alarm) time.Duration { return min(max(a.at.Sub(c.now()), 0), longestSleep) }

func (c *calendar) ring(key alarmKey, a *alarm) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alarms[key] != a {
		return
	}
	if now := c.now(); !now.Before(a.at) {
		c.open(a.cause)
		a.at, a.repeat = now.Add(a.repeat), min(2*a.repeat, longestSleep)
	}
	a.timer.Reset(c.sleep(a))
}

func (c *calendar) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.alarms {
		a.timer.Stop()
	}
	clear(c.alarms)
}
