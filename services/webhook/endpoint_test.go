package webhook

import (
	"net/http"
	"testing"
	"time"
)

func TestRetryAfterIsHonouredWithinBounds(t *testing.T) {
	date := func(in time.Duration) string { return time.Now().Add(in).UTC().Format(http.TimeFormat) }
	for header, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "0": time.Second, "4000000000": maxPause, "": defaultPause, "-5": defaultPause, "soon": defaultPause,
		date(-time.Hour): time.Second, date(48 * time.Hour): maxPause,
	} {
		if got := pause(http.Header{"Retry-After": {header}}); got != want {
			t.Errorf("%q gives %s, not %s", header, got, want)
		}
	}
}
