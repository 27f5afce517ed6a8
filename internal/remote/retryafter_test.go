package remote

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestThePauseThatAnAnswerAsksFor(t *testing.T) {
	const noon = "Mon, 02 Jan 2006 12:00:00 GMT"
	for _, c := range []struct {
		status           int
		retryAfter, date string
		want             time.Duration
	}{
		{429, "120", "", 2 * time.Minute},
		{503, "0", "", time.Second},
		{503, "99999999999999999999999", "", maxPause},
		{429, "Mon, 02 Jan 2006 12:00:30 GMT", noon, 30 * time.Second},
		{429, noon, "", time.Second},
		{503, "Fri, 31 Dec 9999 00:00:00 GMT", "", maxPause},
		{429, "", "", 0},
		{429, "-5", "", 0},
		{429, "soon", "", 0},
		{500, "120", "", 0},
	} {
		if got := Pause(c.status, http.Header{"Retry-After": {c.retryAfter}, "Date": {c.date}}); got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestTheLongestPauseOfSeveralFailuresCounts(t *testing.T) {
	err := errors.Join(WithPause(io.EOF, time.Second), io.ErrClosedPipe, fmt.Errorf("b: %w", WithPause(io.EOF, time.Minute)))
	if got := PauseOf(fmt.Errorf("a: %w", err)); got != time.Minute || !errors.Is(err, io.EOF) || PauseOf(io.EOF) != 0 {
		t.Errorf("%v asks for %s", err, got)
	}
}

func TestAHubsLastRefusalAsksForAPauseToo(t *testing.T) {
	if got := PauseOf(fmt.Errorf("listing: %w", apierrors.NewTooManyRequests("busy", 8))); got != 8*time.Second {
		t.Errorf("it asks for %s", got)
	}
}
