package lab

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// maxRecorded bounds the requests that a gateway remembers.
const maxRecorded = 1_000_000

// Gateway stands between Sexton and a real API server. It records requests, can
// hold or fail them, and sends them on as a user who has only the granted roles.
type Gateway struct {
	// Kubeconfig is the path of a kubeconfig for the gateway.
	Kubeconfig string
	// User is who the cluster takes the requests to be from.
	User string

	t      T
	server *httptest.Server

	skew              atomic.Int64
	forgetful, posing atomic.Bool
	frost             atomic.Pointer[frost]

	mu          sync.Mutex
	backend     http.Handler
	interceptor Interceptor
	requests    []Request
}

// Request is one request through a gateway.
type Request struct {
	Method, Path string
	Query        url.Values
	Accept       string
}

// Is reports whether the request has this method, and a path with this ending.
// The methods include WATCH.
func (r Request) Is(method, pathSuffix string) bool {
	return r.Method == method && strings.HasSuffix(r.Path, pathSuffix)
}

// Interceptor is given each request. It answers through w, or calls forward.
type Interceptor func(w http.ResponseWriter, r Request, forward func())

func newGateway(t T, cluster *Cluster) *Gateway {
	t.Helper()
	g := &Gateway{t: t, User: Name("sexton")}
	g.PointAt(cluster)
	g.server = httptest.NewUnstartedServer(http.HandlerFunc(g.serve))
	g.server.EnableHTTP2, g.server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	g.server.StartTLS()
	t.Cleanup(func() {
		g.Cut()
		g.server.Close()
	})
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: g.server.Certificate().Raw})
	g.Kubeconfig = writeKubeconfig(t, &clientcmdapi.Cluster{Server: g.server.URL, CertificateAuthorityData: authority}, &clientcmdapi.AuthInfo{})
	return g
}

// DirectKubeconfig returns the path of a kubeconfig for the gateway's user that
// goes straight to the cluster, for measurements.
func (h *Hub) DirectKubeconfig() string {
	h.t.Helper()
	user, err := h.Env.AddUser(envtest.User{Name: h.Gateway.User}, nil)
	Check(h.t, err)
	return writeKubeconfig(h.t, &clientcmdapi.Cluster{Server: h.Config.Host, CertificateAuthorityData: h.Config.CAData},
		&clientcmdapi.AuthInfo{ClientCertificateData: user.Config().CertData, ClientKeyData: user.Config().KeyData})
}

func writeKubeconfig(t T, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": user},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, path))
	return path
}

// PointAt sends further requests to this cluster.
func (g *Gateway) PointAt(cluster *Cluster) {
	g.t.Helper()
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = g.User
	transport, err := rest.TransportFor(config)
	Check(g.t, err)
	target, err := url.Parse(config.Host)
	Check(g.t, err)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.backend = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(r *http.Response) error {
			if skew := time.Duration(g.skew.Load()); skew != 0 {
				r.Header.Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
			}
			return nil
		},
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) {
	request := Request{Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Accept: r.Header.Get("Accept")}
	if request.Query.Get("watch") == "true" {
		request.Method = "WATCH"
		answer := g.freezable(r.Context(), w)
		defer answer.wait()
		w = answer
	}
	// A client that hears a refusal stops sending its body, and the proxy would wait for the rest for ever.
	body, _ := io.ReadAll(r.Body) // The server refuses one that is cut short.
	r.Body = io.NopCloser(bytes.NewReader(body))
	g.mu.Lock()
	if len(g.requests) < maxRecorded {
		g.requests = append(g.requests, request)
	}
	backend, interceptor := g.backend, g.interceptor
	g.mu.Unlock()
	if g.forgetful.Load() && request.Method == "WATCH" && request.Query.Get("timeoutSeconds") == "1" {
		refuse(w, http.StatusGone)
		return
	}
	if g.posing.Load() && request.Is(http.MethodGet, "/api/v1/namespaces/kube-system") {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"name": "kube-system", "uid": %q}}`, g.User)
		return
	}
	if interceptor == nil {
		backend.ServeHTTP(w, r)
		return
	}
	interceptor(w, request, func() { backend.ServeHTTP(w, r) })
}

// Intercept puts an interceptor in place of the one before. nil removes it.
func (g *Gateway) Intercept(interceptor Interceptor) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.interceptor = interceptor
}

// Fail answers the matching requests with this status, until the next Intercept.
func (g *Gateway) Fail(status int, matches func(Request) bool) {
	g.Intercept(func(w http.ResponseWriter, r Request, forward func()) {
		if !matches(r) {
			forward()
			return
		}
		refuse(w, status)
	})
}

func refuse(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(status),
		Reason: metav1.StatusReason(strings.ReplaceAll(http.StatusText(status), " ", "")), Message: "injected fault",
	})
}

// PoseAsAnotherCluster gives the cluster an identity of its own behind this gateway, which spares a test a second one.
func (g *Gateway) PoseAsAnotherCluster() { g.posing.Store(true) }

// LoseHistory has the cluster answer as after a long outage: it has no history for a watcher to catch up from.
func (g *Gateway) LoseHistory() { g.forgetful.Store(true) }

// Hold stops the matching requests before they reach the cluster. It returns a
// function that waits for the first of them, and one that lets them all go on.
func (g *Gateway) Hold(matches func(Request) bool) (waitArrived, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	arrive, release := sync.OnceFunc(func() { close(arrived) }), sync.OnceFunc(func() { close(released) })
	g.t.Cleanup(release)
	g.Intercept(func(_ http.ResponseWriter, r Request, forward func()) {
		if matches(r) {
			arrive()
			<-released
		}
		forward()
	})
	return func() {
		g.t.Helper()
		Eventually(g.t, "the request to hold", func() bool { return isClosed(arrived) })
	}, release
}

func isClosed(channel chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// SkewClock shifts the time that the cluster's answers carry.
func (g *Gateway) SkewClock(by time.Duration) { g.skew.Store(int64(by)) }

// Cut drops every open connection, watches included.
func (g *Gateway) Cut() { g.server.CloseClientConnections() }

// Requests returns the requests so far that match.
func (g *Gateway) Requests(matches func(Request) bool) (found []Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, request := range g.requests {
		if matches(request) {
			found = append(found, request)
		}
	}
	return found
}

// Match returns a matcher for Request.Is.
func Match(method, pathSuffix string) func(Request) bool {
	return func(r Request) bool { return r.Is(method, pathSuffix) }
}

// Writes matches every request that could change something.
func Writes(r Request) bool {
	return r.Method != http.MethodGet && r.Method != "WATCH" && !r.Is(http.MethodPost, "/selfsubjectaccessreviews")
}
