package api

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

const (
	loginPath    = "/auth/login"
	callbackPath = "/auth/callback"
	consolePath  = "/console/"
	// loginPatience is how long a person may take at the provider.
	loginPatience = 10 * time.Minute
	// codesPerSecond bounds what made-up codes can ask of the provider.
	codesPerSecond = 10
	maxReturnPath  = 2000
	maxNotice      = 500
)

var errNoProvider = signInRefused("this server has no auth.oidc in its configuration")

// signInRefused returns an error whose words the sign-in page may show.
func signInRefused(format string, args ...any) error {
	return apiv1.Errorf(http.StatusForbidden, format, args...)
}

// loginAttempt is a sign-in that is under way. The browser keeps it, so any replica can finish it.
// It needs no seal: whoever changes it spoils only their own sign-in.
type loginAttempt struct {
	// Verifier is PKCE's secret, from which the state and the nonce follow.
	Verifier string    `json:"verifier"`
	Next     string    `json:"next"`
	Started  time.Time `json:"started"`
}

func (l loginAttempt) derive(purpose string) string {
	return fmt.Sprintf("%x", keyOf(purpose+" "+l.Verifier))
}

// awaits reports whether an answer with this state belongs to the attempt, and comes in time.
func (l loginAttempt) awaits(state string, now time.Time) bool {
	return l.Verifier != "" && state == l.derive("state") && now.Sub(l.Started) <= loginPatience
}

func (a *api) loginCookie(settings *oidcSettings) browserCookie {
	return browserCookie{
		name: a.cookieName("sexton_login"), path: callbackPath, lifetime: loginPatience, lax: true,
		secure: strings.HasPrefix(settings.RedirectURL, "https://"),
	}
}

// noticeCookie carries a failure to the sign-in page. In the address, any link could put words there.
func (a *api) noticeCookie() browserCookie {
	return browserCookie{name: a.cookieName("sexton_notice"), path: signInPath, lifetime: time.Minute}
}

func setJSON[T any](w http.ResponseWriter, cookie browserCookie, value T) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // A cookie has little room.
	_ = encoder.Encode(value)    // These are strings and times.
	cookie.set(w, base64.RawURLEncoding.EncodeToString([]byte(encoded.String())))
}

// readJSONCookie returns the zero value for a cookie that is missing or spoilt.
func readJSONCookie[T any](r *request, cookie browserCookie) (value T) {
	if sent, err := r.Cookie(cookie.name); err == nil {
		encoded, _ := base64.RawURLEncoding.DecodeString(sent.Value)
		_ = json.Unmarshal(encoded, &value)
	}
	return value
}

// returnPath returns the page of the console that was asked for, and for any other address the first page.
func returnPath(asked string) string {
	address, err := url.Parse(asked)
	if err != nil || !strings.HasPrefix(asked, consolePath) || strings.Contains(address.Path, `\`) ||
		path.Clean(address.Path) != strings.TrimSuffix(address.Path, "/") || len(address.RequestURI()) > maxReturnPath {
		return consolePath
	}
	return address.RequestURI()
}

// login sends the browser to the provider.
func (a *api) login(w http.ResponseWriter, r *request) error {
	attempt := loginAttempt{Verifier: oauth2.GenerateVerifier(), Next: returnPath(r.param("next")), Started: time.Now()}
	settings := a.auth().OIDC
	if settings == nil {
		return a.backToConsole(w, r, attempt.Next, errNoProvider)
	}
	party, err := a.relyingParty(r.Context(), settings)
	if err != nil {
		return a.backToConsole(w, r, attempt.Next, err)
	}
	setJSON(w, a.loginCookie(settings), attempt)
	page := party.AuthCodeURL(attempt.derive("state"), oauth2.S256ChallengeOption(attempt.Verifier), oidc.Nonce(attempt.derive("nonce")))
	http.Redirect(w, r.Request, page, http.StatusSeeOther)
	return nil
}

// callback takes the browser back from the provider.
func (a *api) callback(w http.ResponseWriter, r *request) error {
	settings := a.auth().OIDC
	if settings == nil {
		return a.backToConsole(w, r, "", errNoProvider)
	}
	cookie := a.loginCookie(settings)
	attempt := readJSONCookie[loginAttempt](r, cookie)
	// The cookie stays: it may be that of a later attempt, in another tab.
	if !attempt.awaits(r.param("state"), time.Now()) {
		return a.backToConsole(w, r, "",
			signInRefused("this sign-in is already over, took too long, or was not started in this browser; try again"))
	}
	cookie.set(w, "")
	t, err := a.finishLogin(r, settings, attempt)
	if err == nil {
		a.setSession(w, cookie.secure, t.String(), "")
		a.noticeCookie().set(w, "")
	}
	return a.backToConsole(w, r, attempt.Next, err)
}

func (a *api) finishLogin(r *request, settings *oidcSettings, attempt loginAttempt) (ticket, error) {
	if refusal := r.param("error"); refusal != "" {
		return ticket{}, signInRefused("the provider refused the sign-in: %s",
			strings.TrimRight(refusal+": "+r.param("error_description"), ":. "))
	}
	if !a.codes.Allow() {
		return ticket{}, signInRefused("too many sign-ins are under way; try again")
	}
	party, err := a.relyingParty(r.Context(), settings)
	if err != nil {
		return ticket{}, err
	}
	said, err := party.redeem(r.Context(), r.param("code"), attempt)
	if err != nil {
		return ticket{}, err
	}
	session := personalSession{Name: said.name(), Groups: said.Groups, Client: settings.fingerprint(party.ClientSecret)}
	who, err := a.identifyByGroups(session)
	if err != nil {
		return ticket{}, err
	}
	t, err := a.sessions.start(r.Context(), viaProvider, session)
	if err == nil {
		slog.Info("signed in", "actor", who.name)
	}
	return t, err
}

// backToConsole ends a sign-in. A browser that comes from the provider's site sends no session cookie
// with this redirect, but the page needs none, and its own requests have it.
func (a *api) backToConsole(w http.ResponseWriter, r *request, next string, failure error) error {
	if failure != nil {
		notice := "the provider or the bus cannot be used right now, and the server's log names the cause; try again"
		if problem, explained := errors.AsType[*apiv1.Problem](failure); explained {
			notice = problem.Detail
		}
		if a.failedLogins.Allow() {
			slog.Warn("a sign-in failed", "error", text.Clip(failure.Error(), 2*maxNotice))
		}
		setJSON(w, a.noticeCookie(), text.Clip(text.Printable(notice), maxNotice))
	}
	w.Header().Set("Referrer-Policy", "no-referrer")
	http.Redirect(w, r.Request, returnPath(next), http.StatusSeeOther)
	return nil
}

// identifyByGroups maps the groups anew each time, so a changed mapping applies to existing sessions.
func (a *api) identifyByGroups(session personalSession) (caller, error) {
	settings := a.auth().OIDC
	if settings == nil {
		return caller{}, errUnknownCaller
	}
	secret, err := settings.secret()
	if err != nil {
		return caller{}, err
	}
	if session.Client != settings.fingerprint(secret) {
		return caller{}, errUnknownCaller
	}
	who := a.person(session.Name, settings.grantsOf(session.Groups))
	switch {
	case len(session.Groups) == 0:
		return caller{}, signInRefused("%s has no role here, since the provider names no groups", who)
	case len(who.grants) == 0:
		return caller{}, signInRefused("%s has no role here, since auth.oidc.roles lists none of their groups: %s",
			who, text.List(session.Groups, 5))
	}
	return who, nil
}

// signInWays is what the sign-in page needs to know. Anyone may read it.
type signInWays struct {
	// Login is at the origin of the redirectURL, since only that gets the cookie back. Provider is the issuer's host.
	Login    string `json:"login,omitempty"`
	Provider string `json:"provider,omitempty"`
	// Kubernetes says that a hub's tokens are taken, and HubSession that this browser's session rests on one.
	Kubernetes bool `json:"kubernetes"`
	HubSession bool `json:"hubSession"`
	// Notice is why this browser's latest sign-in failed. It is told once.
	Notice string `json:"notice,omitempty"`
}

func (a *api) signInPage(w http.ResponseWriter, r *request) error {
	auth := a.auth()
	t, _ := parseTicket(a.sessionOf(r.Request))
	ways := signInWays{
		Kubernetes: auth.Kubernetes != nil, HubSession: t.kind == viaHub, Notice: readJSONCookie[string](r, a.noticeCookie()),
	}
	if auth.OIDC != nil {
		issuer, err := url.Parse(auth.OIDC.Issuer)
		if err != nil {
			return err
		}
		ways.Login, ways.Provider = auth.OIDC.origin()+loginPath, issuer.Host
	}
	if ways.Notice != "" {
		a.noticeCookie().set(w, "")
	}
	writeJSON(w, http.StatusOK, ways)
	return nil
}
