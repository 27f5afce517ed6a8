package hub

import (
	"context"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/remote"
)

const (
	// A request hangs once it has had no answer for this long, and for several times the hub's
	// fastest answer. A read gets longer, as it may be a large list.
	writePatience = 250 * time.Millisecond
	readPatience  = time.Second
	// With those that hang, up to this many times the limit may be in flight.
	overflow = 8
)

// slots bounds the requests in flight, and keeps those that hang, such as in an admission webhook,
// from taking all the room.
//
// A flow gets half of the slots for writes that are not known to work, and only one once requests
// that hang hold more than half. Those beyond that half are then excused: they stop counting. Each
// excuse is paid for by an earlier prompt answer, so a hub that is slow as a whole gets no more load.
type slots struct {
	limit int

	mu      sync.Mutex
	waiting []*ticket
	// inFlight includes the hung, and hung includes the excused.
	inFlight, hung, excused int
	credit                  int
	fastest                 time.Duration
}

// flow is the writes of one piece of work. The lock of its slots guards it.
type flow struct {
	inFlight, hung int
	// working holds the kinds of write whose latest answer was prompt.
	working sets.Set[string]
}

type flowsKey struct{}

// WithFlow marks the requests under ctx as one piece of work, which shares each hub fairly with others.
func WithFlow(ctx context.Context) context.Context {
	return context.WithValue(ctx, flowsKey{}, &sync.Map{})
}

// ticket is one request's claim on a slot.
type ticket struct {
	// flow is nil for a read, and for a request that belongs to none.
	flow *flow
	// kind is the method and the resource, which is what admission goes by.
	kind       string
	patience   time.Duration
	admitted   chan struct{}
	hung, over bool
}

func (s *slots) newTicket(request *http.Request) *ticket {
	t := &ticket{patience: readPatience, admitted: make(chan struct{})}
	if request.Method == http.MethodGet {
		return t
	}
	t.patience, t.kind = writePatience, request.Method+" "+path.Base(path.Dir(request.URL.Path))
	if flows, ok := request.Context().Value(flowsKey{}).(*sync.Map); ok {
		ours, _ := flows.LoadOrStore(s, &flow{working: sets.New[string]()})
		t.flow = ours.(*flow)
	}
	return t
}

// take waits for a request's turn. release is told whether the server has answered it.
func (s *slots) take(request *http.Request) (release func(answered bool), _ error) {
	ctx, t := request.Context(), s.newTicket(request)
	if err := s.await(ctx, t); err != nil {
		return nil, err
	}
	sent := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	timer := time.AfterFunc(max(t.patience, 4*s.fastest), func() {
		if s.noteHung(t) {
			remote.Stalled(ctx)
		}
	})
	return func(answered bool) {
		timer.Stop()
		s.release(t, answered, time.Since(sent))
	}, nil
}

func (s *slots) await(ctx context.Context, t *ticket) error {
	s.mu.Lock()
	s.waiting = append(s.waiting, t)
	s.admit()
	s.mu.Unlock()
	for recheck := time.After(0); ; {
		select {
		case <-t.admitted:
			return nil
		case <-ctx.Done():
			s.withdraw(t)
			return ctx.Err()
		case <-recheck:
		}
		// A queue that moves is no stall.
		if s.stuckBehindHung(t) {
			remote.Stalled(ctx)
		} else {
			recheck = time.After(writePatience)
		}
	}
}

func (s *slots) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inFlight > s.hung
}

func (s *slots) half() int { return (s.limit + 1) / 2 }

func (s *slots) stuckBehindHung(t *ticket) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hung-s.excused > s.half() && slices.Contains(s.waiting, t)
}

// admit gives the free slots to the oldest tickets that may have one.
func (s *slots) admit() {
	for {
		full := s.inFlight-s.excused >= s.limit
		if full && (s.hung-s.excused <= s.half() || s.credit == 0 || s.inFlight >= overflow*s.limit) {
			return
		}
		i := slices.IndexFunc(s.waiting, s.withinShare)
		if i < 0 {
			return
		}
		if full {
			s.excused++
			s.credit--
		}
		t := s.waiting[i]
		s.waiting = slices.Delete(s.waiting, i, i+1)
		s.inFlight++
		if t.flow != nil {
			t.flow.inFlight++
		}
		close(t.admitted)
	}
}

func (s *slots) withinShare(t *ticket) bool {
	f := t.flow
	switch {
	case f == nil || f.inFlight == 0 || f.hung == 0 && f.working.Has(t.kind):
		return true
	case s.hung > s.half():
		return false
	}
	return f.inFlight < s.half()
}

// noteHung returns false for a request that has ended meanwhile.
func (s *slots) noteHung(t *ticket) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.over {
		return false
	}
	t.hung = true
	s.hung++
	if t.flow != nil {
		t.flow.hung++
		t.flow.working.Delete(t.kind)
	}
	s.admit()
	return true
}

// withdraw takes a ticket out of the queue, or gives back the slot that it has just got.
func (s *slots) withdraw(t *ticket) {
	s.mu.Lock()
	i := slices.Index(s.waiting, t)
	if i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
	s.mu.Unlock()
	if i < 0 {
		s.release(t, false, 0)
	}
}

// release does nothing the second time.
func (s *slots) release(t *ticket, answered bool, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.over {
		return
	}
	t.over = true
	s.inFlight--
	prompt := answered && !t.hung
	if prompt {
		s.credit = min(s.credit+1, overflow*s.limit/2)
	}
	if prompt && (s.fastest == 0 || took < s.fastest) {
		s.fastest = took
	}
	if t.hung {
		s.hung--
		s.excused = max(s.excused-1, 0)
	}
	if f := t.flow; f != nil {
		f.inFlight--
		if t.hung {
			f.hung--
		} else if prompt {
			f.working.Insert(t.kind)
		}
	}
	s.admit()
}
