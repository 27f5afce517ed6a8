package policy

import (
	"testing"
	"time"
)

func TestAnOwnerExpiresOnlyAtItsDateAndAfterANotice(t *testing.T) {
	at := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	date := Expiry{At: at, NoticeAt: at.Add(-time.Hour)}
	for name, c := range map[string]struct {
		facts  ExpiryFacts
		reason string
		until  time.Time
	}{
		"before the notice":    {ExpiryFacts{Expiry: date, Now: at.Add(-2 * time.Hour)}, Postponed, date.NoticeAt},
		"just before the date": {ExpiryFacts{Expiry: date, Now: at.Add(-1), Noticed: true}, Expiring, at},
		"overdue, unannounced": {ExpiryFacts{Expiry: date, Now: at.Add(time.Hour)}, Expiring, at},
		"at the date":          {ExpiryFacts{Expiry: date, Now: at, Noticed: true}, "", time.Time{}},
		"unreadable":           {ExpiryFacts{Expiry: Expiry{Problem: "why"}, Now: at, Noticed: true}, BadExpiry, time.Time{}},
	} {
		if got := Expire(c.facts); got.Reason != c.reason || got.Allows() != (c.reason == "") || !got.Until.Equal(c.until) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
