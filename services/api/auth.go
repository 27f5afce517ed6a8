package api

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/time/rate"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxInFlight bounds one token's open requests, streams among them.
const maxInFlight = 256

var errUnknownCaller = apiv1.Errorf(http.StatusUnauthorized, "the bearer token is missing or wrong")

// role is what a token may do. Each role includes those before it.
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

// caller is the holder of a token.
type caller struct {
	name string
	role role
	// hubs limits the caller. Empty is every hub.
	hubs []string
	// states limits what the caller may request. Empty is every state.
	states []string
	// key finds the caller again in tokens.lookup, for as long as the token is valid.
	key tokenKey
	*usage
}

// usage is what all requests with one token share.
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

// admit refuses a flood. The limits are a token's own, so one client starves no other.
func (c caller) admit() (leave func(), _ error) {
	if !c.limiter.Allow() {
		return nil, apiv1.Errorf(http.StatusTooManyRequests, "the token %q may send %v requests a second",
			c.name, c.limiter.Limit())
	}
	select {
	case c.inFlight <- struct{}{}:
		return func() { <-c.inFlight }, nil
	default:
		return nil, apiv1.Errorf(http.StatusTooManyRequests, "the token %q has %d requests open", c.name, maxInFlight)
	}
}

func (a *api) identify(r *http.Request) (caller, error) {
	header := r.Header.Get("Authorization")
	if header == "" && a.identifyOther != nil {
		return a.identifyOther(r)
	}
	scheme, token, _ := strings.Cut(header, " ")
	if who, known := a.tokens.lookup(keyOf(token)); known && strings.EqualFold(scheme, "Bearer") {
		return who, nil
	}
	return caller{}, errUnknownCaller
}
