package cloudlab

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sexton-hq/sexton/test/lab"
)

// Gateway stands between Sexton and all three services: it puts itself into the
// catalog. It records the changes asked for, and can tamper with any request.
type Gateway struct {
	Server *httptest.Server
	// AuthURL is Keystone's, and CloudsFile has it as the cloud "lab".
	AuthURL, CloudsFile string

	cloud *Cloud

	mu          sync.Mutex
	interceptor Interceptor
	changes     []string
}

// Interceptor is given each request, whose path starts with the Service. It makes up
// an answer, or passes on what forward returns.
type Interceptor func(r *http.Request, forward func() Answer) Answer

// Answer is a whole response.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// NewGateway starts another gateway, on httptest.NewServer or NewTLSServer.
func (c *Cloud) NewGateway(start func(http.Handler) *httptest.Server) *Gateway {
	g := &Gateway{cloud: c}
	g.Server = start(http.HandlerFunc(g.serve))
	c.t.Cleanup(g.Server.Close)
	g.AuthURL = g.url(Keystone)
	g.CloudsFile = lab.WriteFile(c.t, "clouds.yaml", g.Clouds(c.Password))
	return g
}

func (g *Gateway) url(service Service) string {
	if service == Keystone {
		return g.Server.URL + "/identity/v3"
	}
	return g.Server.URL + "/" + string(service)
}

// Clouds returns a clouds.yaml in which the cloud "lab" has this password.
func (g *Gateway) Clouds(password string) string {
	return fmt.Sprintf(`clouds:
  lab:
    region_name: RegionOne
    auth: {auth_url: %q, username: admin, password: %q, project_name: admin, user_domain_name: Default, project_domain_name: Default}
`, g.AuthURL, password)
}

// Section returns a rule's decommission section for this cloud, with more keys
// such as "trimOrphans: true".
func (g *Gateway) Section(more ...string) string {
	recheck := "recheck: 2s"
	if g.cloud.StandIn != nil {
		recheck = "recheck: 200ms"
	}
	return fmt.Sprintf("decommission: {cloud: lab, cloudsFile: %q, %s}", g.CloudsFile, strings.Join(append([]string{recheck}, more...), ", "))
}

// Intercept replaces the interceptor. Nil removes it.
func (g *Gateway) Intercept(interceptor Interceptor) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.interceptor = interceptor
}

// Changes returns the changes that were passed on, each as "METHOD path".
func (g *Gateway) Changes() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.changes)
}

// IsChange reports whether a request would change Nova or Placement.
func IsChange(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasPrefix(r.URL.Path, "/identity/")
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) {
	// Only once the body is read does the server notice a caller that leaves.
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	g.mu.Lock()
	intercept := g.interceptor
	g.mu.Unlock()
	if intercept == nil {
		intercept = func(_ *http.Request, forward func() Answer) Answer { return forward() }
	}
	answer := intercept(r, func() Answer { return g.forward(r) })
	maps.Copy(w.Header(), answer.Header)
	w.Header().Del("Content-Length")
	w.WriteHeader(answer.Status)
	_, _ = w.Write(answer.Body) // The caller has left.
}

func (g *Gateway) forward(r *http.Request) Answer {
	if IsChange(r) {
		g.mu.Lock()
		g.changes = append(g.changes, r.Method+" "+r.URL.Path)
		g.mu.Unlock()
	}
	for service, upstream := range g.cloud.urls {
		path, matches := strings.CutPrefix(g.Server.URL+r.URL.RequestURI(), g.url(service))
		target, err := url.Parse(upstream + path)
		if !matches || err != nil {
			continue
		}
		recorder := httptest.NewRecorder()
		proxy := httputil.ReverseProxy{Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host = target, ""
			p.Out.Header.Del("Accept-Encoding")
		}}
		proxy.ServeHTTP(recorder, r.WithContext(context.WithoutCancel(r.Context())))
		body := recorder.Body.Bytes()
		for listed, address := range g.cloud.urls {
			body = bytes.ReplaceAll(body, []byte(address), []byte(g.url(listed)))
		}
		return Answer{Status: recorder.Code, Header: recorder.Header(), Body: body}
	}
	return Answer{Status: http.StatusNotFound}
}
