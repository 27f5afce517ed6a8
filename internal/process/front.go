package process

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/process/health"
	"github.com/sexton-hq/sexton/internal/service"
)

const (
	// sendTimeout is how long a client has for its headers, and again for its body.
	sendTimeout    = 5 * time.Second
	maxConnections = 4096
)

// front is the HTTP server. It is up before the bus is, and outlasts it.
type front struct {
	url    string
	server *http.Server
	routes atomic.Pointer[http.HandlerFunc]
	bus    health.Board
}

func listen(ctx context.Context, flags service.Flags) (*front, error) {
	secure, err := newTLSConfig(flags)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", flags.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the address %s is in use; stop what listens there, or pass another --listen", flags.Listen)
	}
	if err != nil {
		return nil, fmt.Errorf("--listen %s: %w", flags.Listen, err)
	}
	address := listener.Addr().(*net.TCPAddr)
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if secure != nil {
		scheme = "https://"
	}
	f := &front{url: scheme + net.JoinHostPort(host, strconv.Itoa(address.Port))}
	f.unavailable(health.ErrStarting)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { (*f.routes.Load())(w, r) })
	f.server = &http.Server{
		Handler: hurry(mux), ReadHeaderTimeout: sendTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	if listener = netutil.LimitListener(listener, maxConnections); secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	go func() { _ = f.server.Serve(listener) }() // It returns when it is closed.
	return f, nil
}

// hurry bounds the time that a client may take to send a body. The server lifts
// the deadline once the body has been read, so it does not bound the answer.
func hurry(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(sendTimeout))
		}
		next.ServeHTTP(w, r)
	}
}

// unavailable answers every request with the reason why there is no bus.
func (f *front) unavailable(cause error) {
	f.bus.Set("bus", cause)
	f.routes.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		apiv1.Errorf(http.StatusServiceUnavailable, "bus: %v", cause).Write(w)
	})))
}

// serve hands requests to the services. Their requests end when ctx does.
func (f *front) serve(ctx context.Context, env *service.Env, registry *prometheus.Registry) {
	f.bus.Set("bus", nil)
	problems := func() []string {
		env.Health.Set("bus", env.Bus.Connected())
		return env.Health.Problems()
	}
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sexton_problems", Help: "Things that keep this process from being ready; /readyz names them.",
	}, func() float64 { return float64(len(problems())) }))
	env.Mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	env.Mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if found := problems(); len(found) > 0 {
			http.Error(w, strings.Join(found, "\n"), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	f.routes.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		env.Mux.ServeHTTP(w, r.WithContext(request))
	})))
}

func (f *front) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if f.server.Shutdown(ctx) != nil {
		_ = f.server.Close()
	}
}
