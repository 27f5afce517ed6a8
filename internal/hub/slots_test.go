package hub

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sexton-hq/sexton/internal/remote"
)

// server counts what is in flight through some slots.
type server struct {
	slots
	open, done atomic.Int32
}

// send makes requests at once, each of which is answered after took, or never with 0.
func (s *server) send(ctx context.Context, method string, count int, took time.Duration) {
	for range count {
		go func() {
			release, err := s.take(httptest.NewRequestWithContext(ctx, method, "/api/v1/configmaps/a", nil))
			if err != nil {
				return
			}
			s.open.Add(1)
			if took == 0 {
				<-ctx.Done()
			}
			time.Sleep(took)
			s.open.Add(-1)
			s.done.Add(1)
			release(took > 0)
		}()
	}
	synctest.Wait()
}

func after(wait time.Duration) {
	time.Sleep(wait)
	synctest.Wait()
}

func TestOneFlowThatHangsLeavesHalfOfTheSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{slots: slots{limit: 32}}
		var stalled atomic.Bool
		s.send(t.Context(), http.MethodGet, 32, time.Millisecond)
		after(time.Millisecond)
		s.send(WithFlow(remote.OnStall(t.Context(), func() { stalled.Store(true) })), http.MethodDelete, 200, 0)
		after(time.Minute)
		if s.open.Load() != 16 || !stalled.Load() {
			t.Fatalf("%d requests hang; stalled is %t", s.open.Load(), stalled.Load())
		}
		s.send(WithFlow(t.Context()), http.MethodDelete, 100, time.Millisecond)
		if s.open.Load() != 32 {
			t.Errorf("%d requests are in flight", s.open.Load())
		}
		after(7 * time.Millisecond)
		if s.done.Load() != 132 {
			t.Errorf("%d requests are done", s.done.Load())
		}
	})
}

func TestAFlowThatWorksGetsEverySlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{slots: slots{limit: 32}}
		s.send(WithFlow(t.Context()), http.MethodDelete, 80, time.Millisecond)
		after(time.Millisecond)
		if s.open.Load() != 32 {
			t.Errorf("%d requests are in flight", s.open.Load())
		}
		after(time.Second)
	})
}

func TestManyFlowsThatHangLeaveRoomWithinABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{slots: slots{limit: 32}}
		hang := func(flows int) {
			for range flows {
				s.send(t.Context(), http.MethodGet, 2, time.Millisecond) // The owner, and the list.
				s.send(WithFlow(t.Context()), http.MethodDelete, 10, 0)
				after(time.Second)
			}
		}
		hang(100)
		before := s.done.Load()
		s.send(WithFlow(t.Context()), http.MethodDelete, 33, time.Millisecond)
		after(3 * time.Millisecond)
		if done := s.done.Load() - before; done != 33 {
			t.Errorf("%d healthy requests are done beside %d that hang", done, s.open.Load())
		}
		hang(300)
		if s.open.Load() != overflow*32 {
			t.Errorf("%d requests are in flight", s.open.Load())
		}
	})
}

func TestAHubThatAnswersNothingPromptlyGetsNoMoreLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{slots: slots{limit: 4}}
		ctx, cancel := context.WithCancel(t.Context())
		s.send(ctx, http.MethodGet, 20, 0)
		after(time.Minute)
		var stalled atomic.Bool
		s.send(remote.OnStall(ctx, func() { stalled.Store(true) }), http.MethodGet, 1, 0)
		if s.open.Load() != 4 || !stalled.Load() {
			t.Errorf("%d requests are in flight; stalled is %t", s.open.Load(), stalled.Load())
		}
		cancel()
		synctest.Wait()
		if s.inFlight != 0 || s.hung != 0 || len(s.waiting) != 0 {
			t.Errorf("left over: %d in flight, %d hung, %d waiting", s.inFlight, s.hung, len(s.waiting))
		}
	})
}
