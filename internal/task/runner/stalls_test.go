package runner

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/task"
)

func TestEachRuleHasBoundedRoomForAttemptsThatStall(t *testing.T) {
	var s stalls
	var leaves []func()
	freed, now := 0, time.Now()
	// hang makes attempts that stall, and returns the wait of the last.
	hang := func(count int, record task.Record) (wait time.Duration) {
		for range count {
			record.ID = fmt.Sprint(len(leaves))
			stall, leave := s.enter(record.ID, func() { freed++ })
			if wait = s.admit(&record, now); wait > 0 {
				leave()
				continue
			}
			stall()
			stall()
			leaves = append(leaves, leave)
		}
		return wait
	}
	var fresh, suspect task.Record
	fresh.Rule, suspect.Rule, suspect.State, suspect.Took = "a", "a", apiv1.Retrying, 10*time.Second
	if wait := hang(maxSuspects+100, suspect); freed != maxSuspects || wait != time.Second+100*comebackSpacing {
		t.Errorf("%d tasks that have hung before run, and the last comes back in %s", freed, wait)
	}
	suspect.Reopened++
	if hang(1, suspect) > 0 {
		t.Error("a task with news was turned away")
	}
	if hang(1000, fresh); freed != maxStalled {
		t.Errorf("%d attempts have stalled", freed)
	}
	fresh.Rule = "b"
	if hang(1, fresh) > 0 {
		t.Error("another rule's task was turned away")
	}
	for _, leave := range leaves {
		leave()
	}
	if len(s.rooms)+len(s.attempts) > 0 {
		t.Errorf("left over: %v %v", s.rooms, s.attempts)
	}
}

func TestAMessageHoldsNoSlotBehindAnAttemptThatStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order turns
		var freed, runs atomic.Int32
		stall, end, replies := make(chan struct{}), make(chan struct{}), make(chan bus.Reply, 3)
		handle := order.inTurn(func(_ context.Context, _ string, freeSlot func()) bus.Reply {
			runs.Add(1)
			<-stall
			freeSlot()
			<-end
			return bus.Ack()
		})
		for range 3 {
			go func() { replies <- handle(t.Context(), "a", func() { freed.Add(1) }) }()
			synctest.Wait()
		}
		if <-replies != bus.Superseded() || freed.Load() != 0 {
			t.Error("the third message did not take the second one's place")
		}
		close(stall)
		synctest.Wait()
		if freed.Load() != 2 {
			t.Errorf("%d slots are free", freed.Load())
		}
		close(end)
		got := map[bus.Reply]bool{<-replies: true, <-replies: true}
		if !got[bus.Ack()] || !got[bus.Delay(0)] || runs.Load() != 1 {
			t.Errorf("%d runs, and the replies %v", runs.Load(), got)
		}
	})
}
