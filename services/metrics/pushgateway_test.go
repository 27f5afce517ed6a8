package metrics

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/remote"
)

func TestAGatewaysRefusalKeepsItsRetryAfter(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "90")
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()
	var gateway Endpoint
	if err := gateway.UnmarshalText([]byte(server.URL)); err != nil {
		t.Fatal(err)
	}
	var s Spec
	s.Timeout.Duration = time.Minute
	_, _, listing := s.listGroups(t.Context(), gateway, nil)
	for _, err := range []error{listing, s.deleteGroup(t.Context(), gateway, groupKey{"job": "a"})} {
		if got := remote.PauseOf(err); got != 90*time.Second {
			t.Errorf("%v asks for %s", err, got)
		}
	}
}
