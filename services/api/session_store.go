package api

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
)

const (
	// maxSessions bounds one person's sessions. A further one ends the oldest.
	maxSessions = 20
	// maxSessionSize leaves room for some thousands of groups.
	maxSessionSize = 256 << 10
	// sessionReads bounds what made-up cookies can ask of the bus at one time.
	sessionReads = 16
	// replicationLag is how long a server of the bus may be unaware of a new session.
	replicationLag = 5 * time.Second
)

// personalSession is a person's session. It is stored on the bus, so that every replica finds it, signing
// out ends it, and its size is no matter. It is sealed under a secret that only the cookie has.
type personalSession struct {
	// Token is one that the hub accepts. Without it, the provider has vouched for Name and Groups.
	Token  string   `json:"token,omitempty"`
	Name   string   `json:"name"`
	Groups []string `json:"groups,omitempty"`
	// Client is the fingerprint of the provider's client.
	Client  string    `json:"client,omitempty"`
	Expires time.Time `json:"expires"`
}

type sealedSession struct {
	Sealed []byte `json:"sealed"`
}

// ticket is the value of a personal session's cookie.
type ticket struct {
	// kind is viaHub or viaProvider, and person a hash of the name.
	kind, person string
	// issued is in Unix milliseconds.
	issued int64
	secret string
}

const (
	viaHub      = "hub"
	viaProvider = "oidc"
)

var ticketForm = regexp.MustCompile(`^(hub|oidc)\.([0-9a-f]{32})\.([0-9]{13})\.([A-Z2-7]{26,64})$`)

func parseTicket(cookie string) (ticket, bool) {
	parts := ticketForm.FindStringSubmatch(cookie)
	if parts == nil {
		return ticket{}, false
	}
	issued, err := strconv.ParseInt(parts[3], 10, 64)
	return ticket{kind: parts[1], person: parts[2], issued: issued, secret: parts[4]}, err == nil
}

func (t ticket) String() string {
	return fmt.Sprintf("%s.%s.%d.%s", t.kind, t.person, t.issued, t.secret)
}

// personKey starts with no hub's name, so parts that are confined to a hub cannot write there.
func (t ticket) personKey() string { return "=.session." + t.person }

// key sorts a person's sessions by age. The key that seals the session cannot be made from it.
func (t ticket) key() string {
	return fmt.Sprintf("%s.%d-%.16x", t.personKey(), t.issued, keyOf("id "+t.String()))
}

type sessionStore struct {
	table bus.Table[sealedSession]
	reads *semaphore.Weighted
}

func newSessionStore(b *bus.Bus) sessionStore {
	return sessionStore{bus.NewTable[sealedSession](b, bus.State), semaphore.NewWeighted(sessionReads)}
}

func (s sessionStore) start(ctx context.Context, kind string, session personalSession) (ticket, error) {
	now := time.Now()
	t := ticket{kind: kind, person: fmt.Sprintf("%.16x", keyOf(session.Name)), issued: now.UnixMilli(), secret: rand.Text()}
	session.Expires = now.Add(sessionLifetime)
	sealed, err := seal(keyOf(t.secret), session)
	if err != nil {
		return t, err
	}
	if len(sealed) > maxSessionSize {
		return t, apiv1.Errorf(http.StatusForbidden, "%d groups are too many for a session; have the provider send fewer", len(session.Groups))
	}
	earlier, err := s.table.Keys(ctx, t.personKey()+".*")
	for _, key := range earlier[:max(0, len(earlier)+1-maxSessions)] {
		err = errors.Join(err, s.table.Delete(ctx, key))
	}
	if err == nil {
		err = s.table.Put(ctx, &bus.Row[sealedSession]{Key: t.key(), Value: &sealedSession{sealed}, TTL: sessionLifetime})
	}
	if err != nil {
		return t, fmt.Errorf("storing the session: %w", err)
	}
	return t, nil
}

// open returns errUnknownCaller for a session that has ended, or never was.
func (s sessionStore) open(ctx context.Context, t ticket) (session personalSession, _ error) {
	if err := s.reads.Acquire(ctx, 1); err != nil {
		return session, err
	}
	defer s.reads.Release(1)
	row, err := s.table.Get(ctx, t.key())
	switch {
	case err != nil && !errors.Is(err, bus.ErrCorrupt):
		return session, apiv1.Errorf(http.StatusServiceUnavailable, "the session cannot be read from the bus")
	case row.Revision == 0 && time.Since(time.UnixMilli(t.issued)).Abs() < replicationLag:
		return session, apiv1.Errorf(http.StatusServiceUnavailable, "the session has not reached every server of the bus yet")
	case row.Value == nil || !unseal(keyOf(t.secret), row.Value.Sealed, &session) || !time.Now().Before(session.Expires):
		return personalSession{}, errUnknownCaller
	}
	return session, nil
}

func (s sessionStore) end(ctx context.Context, t ticket) error {
	_, err := s.open(ctx, t)
	if errors.Is(err, errUnknownCaller) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.table.Delete(ctx, t.key())
}

func seal[T any](key tokenKey, value T) ([]byte, error) {
	box, err := sessionCipher(key)
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(value)
	// The cipher makes its own random nonce.
	return box.Seal(nil, nil, plain, nil), err
}

func unseal[T any](key tokenKey, sealed []byte, into *T) bool {
	box, err := sessionCipher(key)
	if err != nil {
		return false
	}
	plain, err := box.Open(nil, nil, sealed, nil)
	return err == nil && json.Unmarshal(plain, into) == nil
}
