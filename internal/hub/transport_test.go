package hub

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

// busyServer answers every request with a 503 that names a time 20 s ahead.
type busyServer struct {
	asked []time.Duration
	since time.Time
}

func (s *busyServer) RoundTrip(*http.Request) (*http.Response, error) {
	s.asked = append(s.asked, time.Since(s.since))
	header := http.Header{"Retry-After": {time.Now().Add(20 * time.Second).UTC().Format(http.TimeFormat)}}
	return &http.Response{StatusCode: http.StatusServiceUnavailable, Header: header, Body: http.NoBody}, nil
}

func TestARequestThatIsPutOffWaitsAndMeetsItsLastCheckAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, h := &busyServer{since: time.Now()}, &Hub{Name: "eu", transport: newTransport(4)}
		if err := h.connect(&rest.Config{Host: "http://127.0.0.1", Transport: server}); err != nil {
			t.Fatal(err)
		}
		paused := errors.New("paused")
		_, err := h.Identity(WithLastCheck(t.Context(), func() error {
			if time.Since(server.since) > 30*time.Second {
				return paused
			}
			return nil
		}))
		if !errors.Is(err, paused) || !slices.Equal(server.asked, []time.Duration{0, 20 * time.Second}) {
			t.Errorf("after requests at %v: %v", server.asked, err)
		}
	})
}
