package runtime

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestRequestsInFlightAreBoundedAcrossTasks(t *testing.T) {
	const bound = 3
	h := cluster.Use(t)
	h.Run("hubs: [{name: default, maxInFlight: 3}]\n" + ocm)
	owners := []lab.Object{h.Managed(), h.Managed()}
	for _, owner := range owners {
		h.Fill(owner.Name, 1)
	}
	var mu sync.Mutex
	open, most, full := 0, 0, make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	t.Cleanup(fill)
	h.Gateway.Intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
		if r.Method == http.MethodDelete {
			mu.Lock()
			open++
			if most = max(most, open); open == bound {
				fill()
			}
			mu.Unlock()
			<-full
			// The server is slow, which gives further requests the time to show.
			time.Sleep(20 * time.Millisecond)
			mu.Lock()
			open--
			mu.Unlock()
		}
		forward()
	})
	for _, owner := range owners {
		owner.Delete()
	}
	for _, owner := range owners {
		owner.WaitGone()
	}
	mu.Lock()
	defer mu.Unlock()
	if most != bound {
		t.Errorf("%d deletes were in flight, not %d", most, bound)
	}
}

func TestA429IsWaitedOutAndCostsNoAttempt(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work")
	asked := make(chan time.Time, 2)
	h.Gateway.Intercept(func(w http.ResponseWriter, r lab.Request, forward func()) {
		if r.Is(http.MethodDelete, "/work") && len(asked) < cap(asked) {
			if asked <- time.Now(); len(asked) == 1 {
				w.Header().Set("Retry-After", "2")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
		}
		forward()
	})
	owner.Delete()
	done := s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(work)
	if first, second := <-asked, <-asked; second.Sub(first) < 2*time.Second || done.Attempts != 1 || done.LastError != "" {
		t.Errorf("asked again after %s: %+v", second.Sub(first), done.TaskStatus)
	}
}
