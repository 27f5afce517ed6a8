package api

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/lru"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	// maxInFlight bounds one caller's open requests, streams among them.
	maxInFlight   = 256
	maxPersonName = 400
)

var (
	errUnknownCaller = apiv1.Errorf(http.StatusUnauthorized, "the bearer token is missing or wrong")
	errRightsChanged = apiv1.Errorf(http.StatusForbidden, "your rights have changed; ask again to go on with those that you have now")
)

// role is what a caller may do. Each role includes those before it.
type role int

const (
	viewer role = iota
	maintainer
	admin
)

var roleNames = []string{viewer: "viewer", maintainer: "maintenance", admin: "admin"}

func (r role) String() string { return roleNames[r] }

// UnmarshalText reads a role's name.
func (r *role) UnmarshalText(name []byte) error {
	i := slices.Index(roleNames, string(name))
	if i < 0 {
		return fmt.Errorf("unknown role; %s", text.Suggest(string(name), roleNames))
	}
	*r = role(i)
	return nil
}

// tokenKey is a token's hash, which is all that is kept of it.
type tokenKey [sha256.Size]byte

func keyOf(token string) tokenKey { return sha256.Sum256([]byte(strings.TrimSpace(token))) }

// caller is the holder of a static token, or a person.
type caller struct {
	name   string
	person bool
	grants grants
	// role is the one that the request needs, and hubs are those on which the caller has it. Empty
	// is every hub. Both are set by caller.as.
	role role
	hubs []string
	// states limits what the caller may request. Empty is every state.
	states []string
	// key finds the caller again in tokens.lookup, for as long as the token is valid.
	key tokenKey
	// near holds the nearKeys of a static token, unless only its hash is known.
	near []tokenKey
	*usage
}

// String names the caller in a message.
func (c caller) String() string {
	if c.person {
		return fmt.Sprintf("the user %q", c.name)
	}
	return fmt.Sprintf("the token %q", c.name)
}

// usage is what all requests of one caller share.
type usage struct {
	limiter  *rate.Limiter
	inFlight chan struct{}
	// revoke ends the token's streams, and whenRevoked signs one up for that.
	revoke      func()
	whenRevoked func(end func()) (cancel func() bool)
}

func newUsage(perSecond int) *usage {
	valid, revoke := context.WithCancel(context.Background())
	return &usage{
		limiter: rate.NewLimiter(rate.Limit(perSecond), 2*perSecond), inFlight: make(chan struct{}, maxInFlight),
		revoke: revoke, whenRevoked: func(end func()) func() bool { return context.AfterFunc(valid, end) },
	}
}

func (c caller) sees(hubName string) bool {
	return len(c.hubs) == 0 || slices.Contains(c.hubs, hubName)
}

// admit refuses a flood. The limits are a caller's own, so one client starves no other.
func (c caller) admit() (leave func(), _ error) {
	if !c.limiter.Allow() {
		return nil, apiv1.Errorf(http.StatusTooManyRequests, "%s may send %v requests a second", c, c.limiter.Limit())
	}
	select {
	case c.inFlight <- struct{}{}:
		return func() { <-c.inFlight }, nil
	default:
		return nil, apiv1.Errorf(http.StatusTooManyRequests, "%s has %d requests open", c, maxInFlight)
	}
}

// bearerToken returns the request's token, or "" if it has none.
func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// identify names the caller. Static tokens come first, so they depend on no hub.
func (a *api) identify(r *http.Request) (caller, error) {
	if r.Header.Get("Authorization") == "" {
		return a.identifySession(r)
	}
	token := bearerToken(r)
	if who, known := a.tokens.lookup(keyOf(token)); known {
		return who, nil
	}
	return a.identifyOnHub(r.Context(), token)
}

// people holds the usage of those who were here last, by name.
type people struct {
	mu     sync.Mutex
	usages *lru.Cache
}

// person returns a caller whom a hub or the provider has vouched for. The name must start with a word
// and a colon, which no static token's name has. All of a person's tokens and sessions share one limit.
func (a *api) person(name string, held grants) caller {
	name = text.Clip(text.Printable(name), maxPersonName)
	a.people.mu.Lock()
	defer a.people.mu.Unlock()
	shared, known := a.people.usages.Get(name)
	if !known {
		shared = newUsage(a.Flags.RateLimit)
		a.people.usages.Add(name, shared)
	}
	return caller{name: name, person: true, grants: held, usage: shared.(*usage)}
}

// whileUnchanged waits until the request would no longer be let in with the same grants, or has ended, and says why.
// Nobody tells Sexton when a person's rights change, so it has to look.
func (a *api) whileUnchanged(r *http.Request, who caller) error {
	return wait.PollUntilContextCancel(r.Context(), time.Second, false, func(context.Context) (bool, error) {
		again, err := a.identify(r)
		switch {
		case errors.Is(err, errUnknownCaller):
			err = apiv1.Errorf(http.StatusUnauthorized, "your token or session is no longer valid")
		case err == nil && !again.grants.equal(who.grants):
			err = errRightsChanged
		}
		return false, err
	})
}
