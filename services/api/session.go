package api

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

const (
	sessionPath     = "/console/api/session"
	sessionCookie   = "sexton_session"
	sessionLifetime = 12 * time.Hour
)

// session is what the cookie holds, sealed under a key made from its token's hash.
// So every replica that knows the token can open it, none can once the token is
// revoked, and nothing is stored. The token is inside because a hash is no secret:
// whoever has only read the tokens file must not be able to make a session.
type session struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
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
	box, err := sessionCipher(keyOf(s.Token))
	if err != nil {
		return "", err
	}
	plain, err := json.Marshal(s)
	// The cipher makes its own random nonce.
	return base64.RawURLEncoding.EncodeToString(box.Seal(nil, nil, plain, nil)), err
}

// validSession reports whether a cookie is a session of this token, and still lasts.
func validSession(cookie string, key tokenKey, now time.Time) bool {
	sealed, err := base64.RawURLEncoding.DecodeString(cookie)
	if err != nil {
		return false
	}
	box, err := sessionCipher(key)
	if err != nil {
		return false
	}
	var s session
	plain, err := box.Open(nil, nil, sealed, nil)
	return err == nil && json.Unmarshal(plain, &s) == nil && keyOf(s.Token) == key && now.Before(s.Expires)
}

// identifySession also refuses changes from other origins. SameSite alone would
// let through another port of this host, or another host of its domain.
func (a *api) identifySession(r *http.Request) (caller, error) {
	cookie, err := r.Cookie(sessionCookie)
	if err != nil {
		return caller{}, errUnknownCaller
	}
	if new(http.CrossOriginProtection).Check(r) != nil {
		return caller{}, apiv1.Errorf(http.StatusForbidden,
			"a session may make changes only from the console's own origin")
	}
	for _, who := range *a.tokens.callers.Load() {
		if validSession(cookie.Value, who.key, time.Now()) {
			return who, nil
		}
	}
	return caller{}, errUnknownCaller
}

// signedIn tells the console whom it acts for.
type signedIn struct {
	Name string `json:"name"`
	Role string `json:"role"`
}

func (a *api) sessionRoutes() []route {
	whoAmI := get(route{path: sessionPath}, func(r *request) (signedIn, error) {
		return signedIn{Name: r.caller.name, Role: r.caller.role.String()}, nil
	})
	signIn := func(w http.ResponseWriter, r *request) error {
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if keyOf(token) != r.caller.key {
			return apiv1.Errorf(http.StatusBadRequest, "signing in takes a bearer token; a session cannot renew itself")
		}
		sealed, err := session{Token: token, Expires: time.Now().Add(sessionLifetime)}.seal()
		if err != nil {
			return err
		}
		setSessionCookie(w, r, sealed, int(sessionLifetime.Seconds()))
		return whoAmI.serve(w, r)
	}
	signOut := func(w http.ResponseWriter, r *request) error {
		setSessionCookie(w, r, "", -1)
		writeJSON(w, http.StatusOK, apiv1.None{})
		return nil
	}
	return []route{
		whoAmI,
		{method: http.MethodPost, path: sessionPath, serve: signIn},
		{method: http.MethodDelete, path: sessionPath, serve: signOut},
	}
}

func setSessionCookie(w http.ResponseWriter, r *request, value string, maxAge int) {
	// The origin shows TLS that a proxy has ended.
	secure := r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://")
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // Secure would keep a browser from sending it over plain HTTP.
		Name: sessionCookie, Value: value, Path: "/", MaxAge: maxAge,
		HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode,
	})
}
