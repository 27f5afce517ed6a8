//go:build browser

package browser

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/sexton-hq/sexton/test/lab"
)

// arrive waits for a page on which this selector matches. It bears with the pages on the way there.
func (b *tab) arrive(selector string) {
	b.t.Helper()
	lab.Eventually(b.t, "a page with "+selector, func() bool {
		ctx, cancel := context.WithTimeout(b.ctx, lab.Patience)
		defer cancel()
		there, err := chromedp.Run(ctx, chromedp.Evaluate[bool](fmt.Sprintf("Boolean(document.querySelector(%q))", selector)))
		return err == nil && there
	})
}

// leaveBy presses a link or button that loads another page, and waits for that one.
func (b *tab) leaveBy(within, text, awaited string) {
	b.t.Helper()
	eval[bool](b, `document.documentElement.classList.toggle("left", true)`)
	b.press(within, text)
	b.arrive("html:not(.left) " + awaited)
}

func (b *tab) throughProvider() {
	b.t.Helper()
	b.leaveBy(".sign-in", "Sign in with", "#provider a")
	b.leaveBy("#provider", "Allow", "main")
}

// cookies returns the Cookie header that the browser would send to the console.
func (b *tab) cookies() (header string) {
	found, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	lab.Check(b.t, err)
	for _, cookie := range found.Cookies {
		if !cookie.HTTPOnly || !cookie.Secure || cookie.SameSite != network.CookieSameSiteStrict {
			b.t.Errorf("the cookie is not guarded: %+v", cookie)
		}
		header += cookie.Name + "=" + cookie.Value + "; "
	}
	return header
}

func TestSignInThroughAProvider(t *testing.T) {
	s, p := newSite(t), startProvider(t)
	secret := lab.WriteFile(t, "oidc.secret", p.ClientSecret+"\n")
	config := func(roles string) string {
		return fmt.Sprintf("rules: [{preset: ocm}]\nauth: {oidc: {issuer: %q, clientID: %q, clientSecretFile: %s, redirectURL: %q, roles: [%s]}}",
			p.Issuer(), p.ClientID, secret, s.front+"/auth/callback", roles)
	}
	ada := &mockoidc.MockUser{Subject: "7", Email: "ada@example.com", EmailVerified: true, Groups: []string{"staff", "eu-ops"}}
	for range 500 { // Far more than a cookie holds.
		ada.Groups = append(ada.Groups, rand.Text())
	}
	p.with(func() { p.away, p.user = true, ada })
	s.start(config("{group: staff, role: viewer}, {group: eu-ops, role: admin, hubs: [eu]}"))
	lab.Says(t, s.replicas[0].Log(), "console="+s.front+"/console/", "through "+p.Issuer())

	b := s.open()
	b.leaveBy(".sign-in", "Sign in with", ".sign-in")
	b.see(".sign-in .error", "cannot be used right now")
	b.signIn(viewer).press("header", "Sign out")
	p.with(func() { p.away = false })
	for _, replica := range s.replicas {
		lab.Eventually(t, "the provider to be found", func() bool {
			response, err := s.direct.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, replica.URL+"/auth/login", nil))
			return err == nil && response.Body.Close() == nil && strings.HasPrefix(response.Header.Get("Location"), p.Issuer())
		})
	}

	refused := func(says string, change func(kept *mockoidc.Session, back url.Values)) {
		t.Helper()
		p.with(func() { p.change = change })
		b.throughProvider()
		b.see(".sign-in .error", says)
	}
	const badCode = "refused the code"
	refused(badCode, func(_ *mockoidc.Session, back url.Values) { back.Set("code", "wrong") })
	// A provider forgets a code that has expired.
	refused(badCode, func(kept *mockoidc.Session, _ url.Values) { delete(p.SessionStore.Store, kept.SessionID) })
	refused(badCode, func(kept *mockoidc.Session, _ url.Values) { kept.CodeChallenge = "another browser's" })
	refused("not started in this browser", func(_ *mockoidc.Session, back url.Values) { back.Set("state", "wrong") })
	refused("not valid for this sign-in", func(kept *mockoidc.Session, _ url.Values) { kept.OIDCNonce = "wrong" })
	refused("has expired", func(*mockoidc.Session, url.Values) { p.FastForward(-time.Hour) })
	p.with(func() { p.FastForward(time.Hour) })
	refused("access_denied: <b>Ask</b> first", func(_ *mockoidc.Session, back url.Values) {
		back.Set("error", "access_denied")
		back.Set("error_description", "<b>Ask</b> first.")
	})
	refused(`The user "oidc:guest (8)" has no role here`, func(kept *mockoidc.Session, _ url.Values) {
		kept.User = &mockoidc.MockUser{Subject: "8", PreferredUsername: "guest", Groups: []string{"sales"}}
	})
	b.look("sign-in-provider")
	refused("the provider names no groups", func(kept *mockoidc.Session, _ url.Values) { kept.User = &mockoidc.MockUser{Subject: "9"} })
	refused("lists none of their groups: told-later", func(kept *mockoidc.Session, _ url.Values) {
		kept.User = groupsInUserInfo{&mockoidc.MockUser{Subject: "9"}}
	})

	b.visit("/console/tasks?state=held")
	b.throughProvider()
	b.see(".user", "oidc:ada@example.com", "admin on eu")
	b.until(`location.pathname + location.search === "/console/tasks?state=held"`)
	if offered := eval[string](b, `import("/console/assets/session.js").then(({maySteer}) => String([maySteer("eu"), maySteer("us"), maySteer()]))`); offered != "true,false,true" {
		t.Errorf("steering is offered on eu, us and any: %s", offered)
	}
	b.look("signed-in-provider")
	cookies := b.cookies()
	s.Call("", "POST", "/v1/pause", `{"hub": "us"}`, "Cookie", cookies).Expect(403, `the user "oidc:ada@example.com" has the role viewer on the hub "us"`)
	s.Call("", "POST", "/v1/pause", `{"hub": "eu"}`, "Cookie", cookies).Expect(200)
	if pauses := s.Events("type=operator.pause"); len(pauses) != 1 || pauses[0].Data.Actor != "oidc:ada@example.com" {
		t.Errorf("want one pause, by ada: %+v", pauses)
	}
	b.press("header", "Sign out")
	b.count(".sign-in", 1)
	s.Call("", "GET", "/v1/tasks", "", "Cookie", cookies).Expect(401)

	var used *url.URL
	p.with(func() { used = p.callback })
	b.visit(used.RequestURI())
	b.see(".sign-in .error", "already over")
	refused(badCode, func(_ *mockoidc.Session, back url.Values) { back.Set("code", used.Query().Get("code")) })

	b.visit("/auth/login?next=" + url.QueryEscape(p.Addr()+"/console/"))
	b.leaveBy("#provider", "Allow", ".user")
	b.until("location.href === %q", s.front+"/console/")
	s.reload(config("{group: staff, role: maintenance}"))
	b.see(".user", "maintenance")
	s.reload(config("{group: others, role: admin}"))
	b.see(".sign-in .error", "lists none of their groups")

	cookies = b.cookies()
	s.Reload(s.head + config("{group: staff, role: viewer}"))
	s.Call("", "GET", "/v1/tasks", "", "Cookie", cookies).Expect(200)
	lab.Check(t, os.WriteFile(secret, []byte("another secret"), 0o600))
	s.Call("", "GET", "/v1/tasks", "", "Cookie", cookies).Expect(401)
	refused("refused Sexton's client ID or secret", nil)
	for _, replica := range s.replicas {
		if log := replica.Log(); strings.Contains(log, "another secret") || strings.Contains(log, used.Query().Get("code")) {
			t.Error("the log has the client's secret, or a code")
		}
	}

	signInWithTheHubsToken(s, b)
}

// groupsInUserInfo is a user whose ID token has no groups.
type groupsInUserInfo struct{ *mockoidc.MockUser }

func (u groupsInUserInfo) Userinfo([]string) ([]byte, error) {
	return fmt.Appendf(nil, `{"sub": %q, "groups": ["told-later"]}`, u.Subject), nil
}

// signInWithTheHubsToken also shows that such a session is no trap while the hub is away.
func signInWithTheHubsToken(s *site, b *tab) {
	const config = "rules: [{preset: ocm}]\nauth: {kubernetes: {hub: eu%s}}"
	s.reload(fmt.Sprintf(config, ""))
	user := s.eu.NewAccount("view us")
	s.eu.Grant(lab.Roles(s.t, "--config", s.ConfigFile, "--hub", "eu")...)
	b.visit("/")
	b.see(".sign-in", "a token that the hub accepts")
	eval[bool](b, `Boolean(document.getElementById("token").value = %q)`, user.Token())
	b.press(".sign-in", "Sign in")
	b.see(".user", user.Actor, "viewer")

	loadWhileAway := func(more string) {
		s.eu.Gateway.Fail(http.StatusServiceUnavailable, lab.Match(http.MethodPost, "/tokenreviews"))
		s.reload(fmt.Sprintf(config, more)) // The replicas then forget what the hub has said.
		b.visit("/")
		b.see(".sign-in .error", "only static tokens work", "Trying your session again")
	}
	loadWhileAway(", audiences: [sexton]")
	s.reload(fmt.Sprintf(config, ""))
	s.eu.Gateway.Intercept(nil)
	b.see(".user", user.Actor)
	b.count(".sign-in", 0)

	loadWhileAway(", audiences: [other]")
	b.signIn(admin).see(".user", "on-call")
}
