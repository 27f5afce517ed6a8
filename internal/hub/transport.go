package hub

import (
	"context"
	"io"
	"maps"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sexton-hq/sexton/internal/remote"
)

const (
	requestTimeout = 30 * time.Second
	// maxPause bounds a hub's Retry-After. client-go sleeps for that long, up to ten times for one request.
	maxPause = time.Minute
)

// transport bounds the requests in flight and their time, and learns the
// server's clock from the Date header.
type transport struct {
	next  http.RoundTripper
	slots slots
	// refusals counts the answers that were 403.
	refusals atomic.Int64

	mu       sync.Mutex
	date     time.Time
	received time.Time
	sent     map[string]int
	// dated is when the latest request was sent whose answer had a date.
	dated time.Time
}

func newTransport(maxInFlight int) *transport {
	return &transport{slots: slots{limit: maxInFlight}, sent: map[string]int{}}
}

func (t *transport) wrap(next http.RoundTripper) http.RoundTripper {
	t.next = next
	return t
}

type lastCheckKey struct{}

type lastCheck struct {
	check func() error
	// begun is set once a request may have had an effect.
	begun atomic.Bool
}

// WithLastCheck has check asked when the first request under ctx has got its turn, which in a
// burst may be long after it was made, and again if the hub puts that request off with Retry-After.
// An error keeps the request from being sent.
func WithLastCheck(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, lastCheckKey{}, &lastCheck{check: check})
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	freeSlot, err := t.slots.take(request)
	if err != nil {
		return nil, err
	}
	last, _ := request.Context().Value(lastCheckKey{}).(*lastCheck)
	first := last != nil && !last.begun.Load()
	if first {
		if err := last.check(); err != nil {
			freeSlot(false)
			return nil, err
		}
		last.begun.Store(true)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(requestTimeout, func() { cancel(context.DeadlineExceeded) })
	release := func(answered bool) {
		timer.Stop()
		freeSlot(answered)
	}
	finish := func(answered bool) {
		release(answered)
		cancel(nil)
	}
	verb := strings.ToLower(request.Method)
	if request.URL.Query().Get("watch") == "true" {
		verb = "watch"
	}
	t.mu.Lock()
	t.sent[verb]++
	t.mu.Unlock()
	sentAt := time.Now()
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		finish(false)
		return nil, err
	}
	status := response.StatusCode
	if status == http.StatusForbidden {
		t.refusals.Add(1)
	}
	answered := status != http.StatusTooManyRequests && status < http.StatusInternalServerError
	if verb == "watch" {
		release(answered)
	}
	if pause := min(remote.Pause(status, response.Header), maxPause); pause > 0 {
		// client-go reads only seconds.
		response.Header.Set("Retry-After", strconv.Itoa(int(math.Ceil(pause.Seconds()))))
		remote.Stalled(ctx)
		if first {
			last.begun.Store(false)
		}
	}
	t.observe(response.Header.Get("Date"), sentAt)
	response.Body = body{ReadCloser: response.Body, closed: func() { finish(answered) }}
	return response, nil
}

type body struct {
	io.ReadCloser
	closed func()
}

func (b body) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}

// observe takes a Date, which is rounded down, as a lower bound on the server's
// clock. A better bound is kept, unless the clock has clearly been set back.
func (t *transport) observe(header string, sentAt time.Time) {
	date, err := http.ParseTime(header)
	if err != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if sentAt.After(t.dated) {
		t.dated = sentAt
	}
	ahead := t.date.Add(time.Since(t.received)).Sub(date)
	if t.date.IsZero() || ahead < 0 || ahead > 2*time.Second {
		t.date, t.received = date, time.Now()
	}
}

func (t *transport) datedSince(at time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dated.After(at)
}

func (t *transport) counts() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.sent)
}

func (t *transport) now() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.date.IsZero() {
		return time.Now().UTC()
	}
	return t.date.Add(time.Since(t.received))
}
