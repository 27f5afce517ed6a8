//go:build browser

package browser

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

var (
	kinds   = slices.Concat(lab.OCM, []lab.Kind{lab.CleanupRule, lab.Tenant, lab.App})
	cluster *lab.Cluster
	// second is the other hub's API server, once a test has asked for it.
	second      *lab.Cluster
	startSecond = sync.OnceValue(func() (err error) {
		second, err = lab.StartCluster(kinds)
		return err
	})
)

func TestMain(m *testing.M) { lab.Main(stoppingSecond{m}, &cluster, kinds...) }

type stoppingSecond struct{ *testing.M }

func (m stoppingSecond) Run() int {
	code := m.M.Run()
	if second != nil {
		_ = second.Stop() // The tests have had their say.
	}
	return code
}

// The tokens of a site, besides admin and viewer.
const (
	colleague = "colleague-0123456789"
	euAdmin   = "eu-admin-0123456789"
)

// site is Sexton as a team runs it: the hubs eu and us, an outside bus, and two api replicas with
// TLS behind a proxy that takes them in turn. The embedded Sexton does the work, and is for the test's own calls.
type site struct {
	*lab.Sexton
	eu, us   *lab.Hub
	bus      *lab.NATS
	replicas []*lab.Sexton
	// front is the proxy's address, which browsers use.
	front string
	// head is the start of every process's configuration, and tokens is their tokens file.
	head, tokens string

	t *testing.T
	// direct trusts the replicas' certificate, and ready holds the addresses that the proxy uses.
	direct *http.Transport
	ready  atomic.Pointer[[]*url.URL]
}

// startSite returns a running site. config lacks only the version, the bus and the hubs.
func startSite(t *testing.T, config string) *site {
	s := newSite(t)
	s.start(config)
	return s
}

// newSite is for a test whose configuration needs the proxy's address.
func newSite(t *testing.T) *site {
	lab.Check(t, startSecond())
	s := &site{t: t, eu: cluster.Use(t), us: second.Use(t), bus: lab.StartNATS(t)}
	s.head = s.bus.Config() + fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}, {name: us, kubeconfig: %s}]\n", s.eu.Gateway.Kubeconfig, s.us.Gateway.Kubeconfig)
	s.tokens = lab.WriteFile(t, "tokens.yaml", fmt.Sprintf(`tokens:
  - {name: on-call, role: admin, token: %s}
  - {name: wall, role: viewer, token: %s}
  - {name: colleague, role: admin, token: %s}
  - {name: eu-ops, role: admin, hubs: [eu], token: %s}
`, admin, viewer, colleague, euAdmin))

	certificate, key := lab.SelfSigned(t)
	pem, err := os.ReadFile(certificate)
	lab.Check(t, err)
	s.direct = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: x509.NewCertPool()}}
	s.direct.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem)
	s.Sexton = lab.NewSexton(t, "", "run", "--tokens-file", s.tokens)
	for range 2 {
		s.replicas = append(s.replicas, lab.NewSexton(t, "", "api", "--tokens-file", s.tokens, "--tls-cert", certificate, "--tls-key", key))
	}

	var turn atomic.Int64
	quiet := log.New(io.Discard, "", 0)
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: s.direct, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			ready := *s.ready.Load()
			r.SetURL(ready[turn.Add(1)%int64(len(ready))])
			r.SetXForwarded()
		},
	})
	proxy.Config.ErrorLog = quiet
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	s.front = proxy.URL
	return s
}

func (s *site) start(config string) {
	s.t.Helper()
	s.Configure(s.head + config)
	s.eu.Grant(lab.Roles(s.t, "--config", s.ConfigFile, "--hub", "eu")...)
	s.us.Grant(lab.Roles(s.t, "--config", s.ConfigFile, "--hub", "us")...)
	s.Launch()
	for _, replica := range s.replicas {
		replica.Configure(s.head + config)
		replica.Launch()
	}
	s.WaitReady()
	s.waitForReplicas()
}

// waitForReplicas points the proxy at the replicas, once they are ready. Call it after restarting one.
func (s *site) waitForReplicas() {
	s.t.Helper()
	s.pointProxy()
	for _, replica := range s.replicas {
		lab.Eventually(s.t, "a replica to be ready", func() bool {
			response, err := s.direct.RoundTrip(httptest.NewRequestWithContext(s.t.Context(), http.MethodGet, replica.URL+"/readyz", nil))
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
}

func (s *site) pointProxy() {
	var addresses []*url.URL
	for _, replica := range s.replicas {
		address, err := url.Parse(replica.URL)
		lab.Check(s.t, err)
		addresses = append(addresses, address)
	}
	s.ready.Store(&addresses)
}

// reload gives every process new rules.
func (s *site) reload(config string) {
	s.t.Helper()
	for _, process := range append([]*lab.Sexton{s.Sexton}, s.replicas...) {
		process.Reload(s.head + config)
	}
}

// open starts a browser at the proxy.
func (s *site) open() *tab { return open(s.t, s.front) }
