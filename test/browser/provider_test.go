//go:build browser

package browser

import (
	"crypto/rand"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/sexton-hq/sexton/test/lab"
)

// provider is an OpenID Connect provider with a page of its own. It speaks plain HTTP, so to a browser
// the way from that page back to a site's HTTPS is one from another site.
type provider struct {
	*mockoidc.MockOIDC

	// mu also guards the mock, which has no lock of its own.
	mu   sync.Mutex
	away bool
	// change, if set, spoils the next sign-in: what the provider keeps of it, or the parameters of the way back.
	change func(kept *mockoidc.Session, back url.Values)
	user   *mockoidc.MockUser
	// callback is the latest way back.
	callback *url.URL
}

func startProvider(t *testing.T) *provider {
	mock, err := mockoidc.NewServer(nil)
	lab.Check(t, err)
	p := &provider{MockOIDC: mock}
	lab.Check(t, mock.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.mu.Lock()
			defer p.mu.Unlock()
			switch {
			case p.away:
				http.Error(w, "away", http.StatusBadGateway)
			case r.URL.Path == mockoidc.AuthorizationEndpoint:
				p.authorize(t, w, r, next)
			default:
				next.ServeHTTP(w, r)
			}
		})
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	lab.Check(t, err)
	lab.Check(t, mock.Start(listener, nil))
	t.Cleanup(func() { _ = mock.Server.Close() })
	return p
}

// authorize shows the mock's redirect as a link.
func (p *provider) authorize(t *testing.T, w http.ResponseWriter, r *http.Request, mock http.Handler) {
	if asked := r.URL.Query(); asked.Get("code_challenge_method") != "S256" || asked.Get("nonce") == "" || r.Header.Get("Sec-Fetch-Site") == "same-site" {
		t.Errorf("want PKCE and a nonce, from another site: %s %v", r.URL, r.Header)
	}
	code, answer := rand.Text(), httptest.NewRecorder()
	p.QueueUser(p.user)
	p.QueueCode(code)
	mock.ServeHTTP(answer, r)
	callback, err := url.Parse(answer.Header().Get("Location"))
	if err != nil || answer.Code != http.StatusFound {
		t.Errorf("the provider refuses: %s", answer.Body)
		return
	}
	back := callback.Query()
	if p.change != nil {
		p.change(p.SessionStore.Store[code], back)
	}
	callback.RawQuery, p.callback, p.change = back.Encode(), callback, nil
	fmt.Fprintf(w, `<!doctype html><div id="provider"><a href="%s">Allow</a></div>`, html.EscapeString(callback.String()))
}

// with changes the provider between requests.
func (p *provider) with(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}
