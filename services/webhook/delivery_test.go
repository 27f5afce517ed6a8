package webhook

import (
	"context"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhenANotificationGivesWay(t *testing.T) {
	const notFound, down, never = refusal(http.StatusNotFound), refusal(http.StatusBadGateway), -1
	for name, c := range map[string]struct {
		age time.Duration
		// There is a try each minute, and these results repeat.
		results    []error
		givesWayAt int
	}{
		"a bad request":                {0, []error{refusal(http.StatusBadRequest)}, 0},
		"a new event, and only 404":    {0, []error{notFound}, 15},
		"an old event, and only 404":   {time.Hour, []error{notFound}, 2},
		"an old event, and a redirect": {time.Hour, []error{refusal(http.StatusFound)}, 2},
		"a 404 after a long outage":    {0, append(slices.Repeat([]error{down}, 30), notFound), never},
		"no answer":                    {0, []error{io.EOF}, never},
		"a wrong credential":           {0, []error{refusal(http.StatusForbidden)}, never},
	} {
		start, got := time.Now(), never
		tries := delivery{made: start.Add(-c.age)}
		for minute := 0; minute < 100 && got == never; minute++ {
			if tries.hopeless(c.results[minute%len(c.results)], start.Add(time.Duration(minute)*time.Minute)) {
				got = minute
			}
		}
		if got != c.givesWayAt {
			t.Errorf("%s: it gives way in minute %d, not %d", name, got, c.givesWayAt)
		}
	}
}

func TestCallersOfOneURLShareItsPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		start, turns := time.Now(), make(chan time.Duration, 3)
		call := func(url string) {
			if err := p.await(t.Context(), url, slackSpacing); err != nil {
				t.Error(err)
			}
			turns <- time.Since(start)
		}
		for range 3 {
			go call("a")
		}
		if got := []time.Duration{<-turns, <-turns, <-turns}; !slices.Equal(got, []time.Duration{0, time.Second, 2 * time.Second}) {
			t.Errorf("the calls were made after %v", got)
		}

		p.pause("a", time.Minute)
		p.pause("a", time.Second)
		start = time.Now()
		call("b")
		call("a")
		if other, paused := <-turns, <-turns; other != 0 || paused != time.Minute {
			t.Errorf("the paused URL waited for %s, and another for %s", paused, other)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if p.await(ended, "a", 0) == nil {
			t.Error("a caller that had given up got a turn")
		}
	})
}
