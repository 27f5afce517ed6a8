package console

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"os"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/sexton-hq/sexton/test/lab"
)

const (
	admin    = "admin-0123456789"
	euViewer = "viewer-0123456789"
	session  = "/console/api/session"
)

// prepare returns an api, and its tokens file. Nothing here reads a hub.
func prepare(t *testing.T, bus *lab.NATS, flags ...string) (*lab.Sexton, string) {
	tokens := lab.WriteFile(t, "tokens.yaml", fmt.Sprintf(
		"tokens: [{name: ops, role: admin, token: %s}, {name: wall, role: viewer, token: %s, hubs: [eu]}]", admin, euViewer))
	config := bus.Config() + "hubs: [{name: eu, kubeconfig: none}, {name: us, kubeconfig: none}]\nrules: [{preset: ocm}]"
	return lab.NewSexton(t, config, append([]string{"api", "--tokens-file", tokens}, flags...)...), tokens
}

func start(t *testing.T, bus *lab.NATS) (*lab.Sexton, string) {
	s, tokens := prepare(t, bus)
	s.Start()
	return s, tokens
}

func cookieOf(t *testing.T, header http.Header) *http.Cookie {
	t.Helper()
	cookie, err := http.ParseSetCookie(header.Get("Set-Cookie"))
	lab.Check(t, err)
	return cookie
}

func signIn(t *testing.T, s *lab.Sexton, token string) string {
	cookie := cookieOf(t, s.Call(token, "POST", session, "").Expect(200).Header)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure || cookie.MaxAge <= 0 || strings.Contains(cookie.Value, token) {
		t.Errorf("the cookie: %s", cookie)
	}
	return cookie.Name + "=" + cookie.Value
}

func TestASessionWorksOnEveryReplicaUntilItsTokenIsRevoked(t *testing.T) {
	bus := lab.StartNATS(t)
	first, _ := start(t, bus)
	first.Call("", "POST", session, "").Expect(401)
	first.Call(admin+"x", "POST", session, "").Expect(401)
	cookie := signIn(t, first, admin)
	first.Stop()

	s, tokens := start(t, bus)
	s.Call("", "GET", session, "", "Cookie", cookie).Expect(200, `"ops"`, `"admin"`)
	s.Call("", "GET", "/v1/tasks", "", "Cookie", cookie[:len(cookie)-4]).Expect(401)
	s.Call("", "POST", session, "", "Cookie", cookie).Expect(400, "cannot renew")
	if cleared := cookieOf(t, s.Call("", "DELETE", session, "", "Cookie", cookie).Expect(200).Header); cleared.Value != "" || cleared.MaxAge >= 0 {
		t.Errorf("signing out sets %s", cleared)
	}

	lab.Check(t, os.WriteFile(tokens, []byte("tokens: []"), 0o600))
	lab.Eventually(t, "the session to end", func() bool {
		return s.Call("", "GET", "/v1/tasks", "", "Cookie", cookie).Status == http.StatusUnauthorized
	})
}

func TestASessionChangesOnlyWhatItsTokenMayAndOnlyFromItsOwnOrigin(t *testing.T) {
	s, _ := start(t, lab.StartNATS(t))
	cookie, viewing := signIn(t, s, admin), signIn(t, s, euViewer)
	s.Call("", "POST", "/v1/pause", "", "Cookie", viewing).Expect(403, "needs admin")
	s.Call("", "GET", "/v1/tasks?hub=us", "", "Cookie", viewing).Expect(403)
	for _, from := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "null"}} {
		s.Call("", "POST", "/v1/pause", "", "Cookie", cookie, from[0], from[1]).Expect(403, "own origin")
	}
	s.Call("", "POST", "/v1/pause", `{"hub": "eu"}`, "Cookie", cookie, "Origin", s.URL, "Sec-Fetch-Site", "same-origin").Expect(200)
	if pauses := s.Events("type=operator.pause"); len(pauses) != 1 || pauses[0].Data.Actor != "ops" {
		t.Errorf("want one pause, by ops: %+v", pauses)
	}
}

func TestTheCookieIsSecureUnderTLS(t *testing.T) {
	bus := lab.StartNATS(t)
	proxied, _ := start(t, bus)
	if !cookieOf(t, proxied.Call(admin, "POST", session, "", "Origin", "https://sexton.example.com").Expect(200).Header).Secure {
		t.Error("behind a proxy that ends TLS, the cookie is not Secure")
	}

	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	lab.Check(t, err)
	s, _ := prepare(t, bus, "--tls-cert", lab.WriteFile(t, "tls.crt", string(chain)), "--tls-key", lab.WriteFile(t, "tls.key", string(key)))
	s.Launch()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, s.URL+session, nil)
	lab.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+admin)
	lab.Eventually(t, "a Secure cookie", func() bool {
		response, err := client.Do(request)
		lab.Check(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK && cookieOf(t, response.Header).Secure
	})
}

func TestPagesNeedNoTokenAndHaveAStrictPolicy(t *testing.T) {
	s, _ := start(t, lab.StartNATS(t))
	paths := []string{"/", "/console", "/console/tasks?state=held", "/console/tasks/k3vq", "/console/events"}
	for _, match := range regexp.MustCompile(`(?:src|href)="([^"]+)"`).FindAllStringSubmatch(s.Call("", "GET", "/", "").Expect(200, "<script").Body, -1) {
		paths = append(paths, match[1])
	}
	for _, path := range paths {
		header := s.Call("", "GET", path, "").Expect(200).Header
		policy := header.Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") ||
			header.Get("X-Content-Type-Options") != "nosniff" || header.Get("Content-Type") == "" {
			t.Errorf("%s: %v", path, header)
		}
		s.Call("", "GET", path, "", "If-None-Match", header.Get("ETag")).Expect(304)
	}
	if status, _ := s.Fetch("/console/assets/missing.js"); status != http.StatusNotFound {
		t.Errorf("a missing file answers %d", status)
	}
	for _, path := range []string{session, "/console/api/activity", "/console/api/log"} {
		s.Call("", "GET", path, "").Expect(401)
	}
}

func TestTwoSextonsOnOneHostKeepTheirOwnSessions(t *testing.T) {
	first, _ := start(t, lab.StartNATS(t))
	second, _ := start(t, lab.StartNATS(t))
	jar, err := cookiejar.New(nil) // Like a browser's, it does not tell ports apart.
	lab.Check(t, err)
	expect := func(s *lab.Sexton, method, token string, status int) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, s.URL+session, nil)
		lab.Check(t, err)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := (&http.Client{Jar: jar}).Do(request)
		lab.Check(t, err)
		defer response.Body.Close()
		if response.StatusCode != status {
			t.Errorf("%s: got %d, want %d", method, response.StatusCode, status)
		}
	}
	expect(first, "POST", admin, 200)
	expect(second, "GET", "", 401)
	expect(second, "POST", euViewer, 200)
	expect(first, "GET", "", 200)
	expect(first, "DELETE", "", 200)
	expect(first, "GET", "", 401)
	expect(second, "GET", "", 200)
}
