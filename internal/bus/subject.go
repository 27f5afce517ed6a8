package bus

import (
	"fmt"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/text"
)

// longToken is the length up to which a token is never shortened.
const longToken = 1024

// What a request's first line holds besides its subject and its reply subject: spaces, and sizes.
const (
	emptyRequest = len("  0")
	anyRequest   = len("   65535 8388608")
)

// lineRoom returns how long a subject may be in a request whose first line has so much else.
// A server closes the connection of a client that sends more.
func (b *Bus) lineRoom(besides int) int {
	return server.MAX_CONTROL_LINE_SIZE - b.replyLength - besides
}

// checkSubject refuses what would close the connection.
func (b *Bus) checkSubject(subject string, besides int) error {
	if len(subject) > b.lineRoom(besides) {
		return fmt.Errorf("the subject %s is too long for NATS, with %d bytes", text.Clip(subject, 100), len(subject))
	}
	return nil
}

// fit shortens the last token of a subject that lacks room. That is where an object's name
// stands, and some types allow names of any length.
func (b *Bus) fit(subject string, besides int) string {
	last := strings.LastIndexByte(subject, '.') + 1
	if len(subject) <= b.lineRoom(besides) || len(subject)-last <= longToken {
		return subject
	}
	return subject[:last] + events.ShortenToken(subject[last:])
}

// logFilter returns the subject to read for a filter, and the test that an event must pass too.
// A long name may be stored either way, so only the event itself tells whether it is the one.
func logFilter(filter events.Filter) (subject string, passes func(events.Event) bool) {
	name := filter.Name
	if len(events.EncodeToken(name)) <= longToken {
		return filter.Subject(), func(events.Event) bool { return true }
	}
	filter.Name = ""
	return filter.Subject(), func(event events.Event) bool {
		return event.Data.Object != nil && event.Data.Object.Name == name
	}
}
