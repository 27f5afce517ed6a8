package webhook

import (
	"cmp"
	"errors"
	"net/http"
	"time"
)

// A receiver may also mean its 404 for one event alone, so that cannot hold up the rest for ever. An event
// gives way once it has had only such answers for misdirectedFor, and is at least misdirectedAge old.
const (
	misdirectedFor = 2 * time.Minute
	misdirectedAge = 15 * time.Minute
)

// delivery is the tries to send one event.
type delivery struct {
	made time.Time
	// misdirectedSince is zero unless the latest try found nothing at the address.
	misdirectedSince time.Time
}

// hopeless takes a try's result, and reports whether the event should give way to the ones behind it.
func (d *delivery) hopeless(err error, now time.Time) bool {
	refused, answered := errors.AsType[refusal](err)
	if answered && refused.misdirected() {
		d.misdirectedSince = cmp.Or(d.misdirectedSince, now)
		return now.Sub(d.misdirectedSince) >= misdirectedFor && now.Sub(d.made) >= misdirectedAge
	}
	d.misdirectedSince = time.Time{}
	// A wrong credential is the setup's fault and not the event's.
	return answered && refused.permanent() && refused != http.StatusUnauthorized && refused != http.StatusForbidden
}
