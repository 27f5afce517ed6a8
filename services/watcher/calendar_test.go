package watcher

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
)

func TestTheCalendarRingsWhenANoticeIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var skew atomic.Int64
		var mu sync.Mutex
		rung := map[string][]time.Duration{}
		c := newCalendar(func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }, func(cause task.Cause) {
			mu.Lock()
			defer mu.Unlock()
			rung[cause.Owner.UID] = append(rung[cause.Owner.UID], time.Since(start))
		})
		set := func(uid string, date policy.Expiry) {
			c.set(task.Subject{Owner: events.Object{Ref: events.Ref{UID: uid}}}, date)
		}
		in := func(d time.Duration) policy.Expiry {
			return policy.Expiry{NoticeAt: start.Add(d), At: start.Add(d + time.Hour)}
		}

		set("unreadable", policy.Expiry{Problem: "why"})
		set("moved", in(time.Minute))
		set("cancelled", in(time.Minute))
		set("far", in(72*time.Hour))
		time.Sleep(time.Second)
		set("unreadable", policy.Expiry{Problem: "why"})
		set("moved", in(5*time.Minute))
		set("cancelled", policy.Expiry{})
		time.Sleep(5*time.Minute + time.Second)
		set("unreadable", policy.Expiry{})
		set("moved", policy.Expiry{})
		skew.Store(int64(10 * time.Minute)) // The hub's clock is set forward.
		time.Sleep(time.Until(start.Add(72*time.Hour - 10*time.Minute + time.Second)))
		c.clear()
		time.Sleep(time.Hour)

		mu.Lock()
		defer mu.Unlock()
		if got, want := fmt.Sprint(rung), "map[far:[71h50m0s] moved:[5m0s] unreadable:[0s 1m0s 3m0s]]"; got != want {
			t.Errorf("it rang at %s, want %s", got, want)
		}
	})
}
