package api

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

const (
	sessionPath = "/console/api/session"
	signInPath  = "/console/api/sign-in"
	// sessionCookie starts the cookie's name. Replicas of release 2c2487b know the cookie by this alone.
	sessionCookie   = "sexton_session"
	sessionLifetime = 12 * time.Hour
)

var errOtherOrigin = apiv1.Errorf(http.StatusForbidden, "a session may make changes only from the console's own origin")

// session is a static token's session. The cookie holds it, sealed under a key made from the token's hash.
// So every replica that knows the token can open it, none can once the token is
// revoked, and nothing is stored. The token is inside because a hash is no secret:
// whoever has only read the tokens file must not be able to make a session.
type session struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
	// Cookie is the name of its own cookie, which keeps it from another Sexton that has the same token.
	Cookie string `json:"cookie,omitempty"`
}

func sessionCipher(key tokenKey) (cipher.AEAD, error) {
	derived, err := hkdf.Key(sha256.New, key[:], nil, "sexton console session", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (s session) seal() (string, error) {
	sealed, err := seal(keyOf(s.Token), s)
	return base64.RawURLEncoding.EncodeToString(sealed), err
}

// validSession reports whether a cookie's value is a session of this token and this Sexton, and still lasts.
func validSession(value, ownCookie string, key tokenKey, now time.Time) bool {
	var s session
	sealed, err := base64.RawURLEncoding.DecodeString(value)
	return err == nil && unseal(key, sealed, &s) && keyOf(s.Token) == key && now.Before(s.Expires) &&
		(s.Cookie == "" || s.Cookie == ownCookie)
}

// cookieName returns a name that all replicas share, and no other Sexton does. A browser
// keeps one set of cookies for all the ports of a host.
func (a *api) cookieName(prefix string) string {
	return fmt.Sprintf("%s_%.6x", prefix, keyOf(a.Bus.Installation()))
}

// sessionOf returns the value of a request's session cookie, or "".
func (a *api) sessionOf(r *http.Request) string {
	for _, name := range []string{a.cookieName(sessionCookie), sessionCookie} {
		if cookie, err := r.Cookie(name); err == nil {
			return cookie.Value
		}
	}
	return ""
}

// identifySession also refuses changes from other origins. SameSite alone would
// let through another port of this host, or another host of its domain.
func (a *api) identifySession(r *http.Request) (caller, error) {
	value := a.sessionOf(r)
	if value == "" {
		return caller{}, errUnknownCaller
	}
	if new(http.CrossOriginProtection).Check(r) != nil {
		return caller{}, errOtherOrigin
	}
	if t, personal := parseTicket(value); personal {
		stored, err := a.sessions.open(r.Context(), t)
		if err != nil {
			return caller{}, err
		}
		if t.kind == viaHub {
			return a.identifyOnHub(r.Context(), stored.Token)
		}
		return a.identifyByGroups(stored)
	}
	own := a.cookieName(sessionCookie)
	for _, who := range *a.tokens.callers.Load() {
		if validSession(value, own, who.key, time.Now()) {
			return who, nil
		}
	}
	return caller{}, errUnknownCaller
}

// signedIn tells the console whom it acts for.
type signedIn struct {
	Name string `json:"name"`
	// Role is the highest on any hub, and Roles has the one on each.
	Role  string            `json:"role"`
	Roles map[string]string `json:"roles"`
	// Limited says that the highest role is for named hubs, and not for every hub.
	Limited bool `json:"limited,omitempty"`
	// Person is false for a static token.
	Person bool `json:"person"`
}

func (a *api) sessionRoutes() []route {
	whoAmI := get(route{path: sessionPath}, func(r *request) (signedIn, error) {
		who := r.caller
		answer := signedIn{Name: who.name, Role: who.grants.highest().String(), Roles: map[string]string{}, Person: who.person}
		if highest, err := who.as(who.grants.highest()); err == nil {
			answer.Limited = len(highest.hubs) > 0
		}
		for _, name := range a.state().Served {
			if held, found := who.grants.on(name); found {
				answer.Roles[name] = held.String()
			}
		}
		return answer, nil
	})
	signIn := func(w http.ResponseWriter, r *request) error {
		if err := a.startSession(w, r); err != nil {
			return err
		}
		return whoAmI.serve(w, r)
	}
	return []route{
		whoAmI,
		{method: http.MethodPost, path: sessionPath, serve: signIn},
		// Whoever has lost their role, or whose hub is away, can still sign out.
		{method: http.MethodDelete, path: sessionPath, public: true, serve: a.signOut},
		{method: http.MethodGet, path: signInPath, public: true, serve: a.signInPage},
		{method: http.MethodGet, path: loginPath, public: true, serve: a.login},
		{method: http.MethodGet, path: callbackPath, public: true, serve: a.callback},
	}
}

// startSession turns the request's bearer token into a session.
func (a *api) startSession(w http.ResponseWriter, r *request) error {
	token := bearerToken(r.Request)
	if token == "" {
		return apiv1.Errorf(http.StatusBadRequest, "signing in takes a bearer token; a session cannot renew itself")
	}
	if r.caller.person {
		t, err := a.sessions.start(r.Context(), viaHub, personalSession{Name: r.caller.name, Token: token})
		if err == nil {
			a.setSession(w, overTLS(r.Request), t.String(), "")
		}
		return err
	}
	sealed, err := session{Token: token, Expires: time.Now().Add(sessionLifetime), Cookie: a.cookieName(sessionCookie)}.seal()
	if err == nil {
		a.setSession(w, overTLS(r.Request), sealed, sealed)
	}
	return err
}

func (a *api) signOut(w http.ResponseWriter, r *request) error {
	if new(http.CrossOriginProtection).Check(r.Request) != nil {
		return errOtherOrigin
	}
	if t, personal := parseTicket(a.sessionOf(r.Request)); personal {
		if err := a.sessions.end(r.Context(), t); err != nil {
			return err
		}
	}
	a.setSession(w, overTLS(r.Request), "", "")
	writeJSON(w, http.StatusOK, apiv1.None{})
	return nil
}

// setSession sets the session's cookie, and the one for older replicas.
func (a *api) setSession(w http.ResponseWriter, secure bool, value, forOlder string) {
	cookie := browserCookie{name: a.cookieName(sessionCookie), path: "/", lifetime: sessionLifetime, secure: secure}
	cookie.set(w, value)
	cookie.name = sessionCookie
	cookie.set(w, forOlder)
}

// overTLS goes by the origin too, which shows TLS that a proxy has ended.
func overTLS(r *http.Request) bool {
	return r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://")
}

// browserCookie describes a cookie that no script can read.
type browserCookie struct {
	name, path string
	lifetime   time.Duration
	secure     bool
	// lax has the browser also send it when a link on another site leads here.
	lax bool
}

// set stores a value, or with "" removes the cookie.
func (c browserCookie) set(w http.ResponseWriter, value string) {
	maxAge, sameSite := int(c.lifetime.Seconds()), http.SameSiteStrictMode
	if value == "" {
		maxAge = -1
	}
	if c.lax {
		sameSite = http.SameSiteLaxMode
	}
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // Secure would keep a browser from sending it over plain HTTP.
		Name: c.name, Value: value, Path: c.path, MaxAge: maxAge, HttpOnly: true, Secure: c.secure, SameSite: sameSite,
	})
}
