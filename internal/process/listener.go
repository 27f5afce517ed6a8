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
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/process/health"
)

const (
	// sendTimeout is how long a client has for its headers, and again for its body.
	sendTimeout    = 5 * time.Second
	maxConnections = 4096
)

// listener is the HTTP server. It is up before the bus is, and outlasts it.
type listener struct {
	url    string
	server *http.Server
	routes atomic.Pointer[http.HandlerFunc]
	bus    health.Board
	// latest is the bus that was opened last, even if it has been closed since.
	latest atomic.Pointer[bus.Bus]
	// certificate says whether the TLS certificate can be read again.
	certificate health.Board
}

func listen(ctx context.Context, flags Flags) (*listener, error) {
	l := &listener{}
	secure, err := newTLSConfig(flags, &l.certificate)
	if err != nil {
		return nil, err
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", flags.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the address %s is in use; stop what listens there, or pass another --listen",
			flags.Listen)
	}
	if err != nil {
		return nil, fmt.Errorf("--listen %s: %w", flags.Listen, err)
	}
	address := socket.Addr().(*net.TCPAddr)
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if secure != nil {
		scheme = "https://"
	}
	l.url = scheme + net.JoinHostPort(host, strconv.Itoa(address.Port))
	l.unavailable(health.ErrStarting)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", l.liveness)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { (*l.routes.Load())(w, r) })
	l.server = &http.Server{
		Handler:           withBodyDeadline(mux),
		ReadHeaderTimeout: sendTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	socket = netutil.LimitListener(socket, maxConnections)
	if secure != nil {
		socket = tls.NewListener(socket, secure)
	}
	go func() { _ = l.server.Serve(socket) }() // It returns when it is closed.
	return l, nil
}

// liveness passes until there is a bus, since a large data folder takes a while to open.
func (l *listener) liveness(w http.ResponseWriter, _ *http.Request) {
	if b := l.latest.Load(); b != nil {
		if err := b.Alive(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}

// withBodyDeadline bounds the time that a client may take to send a body. The server lifts
// the deadline once the body has been read, so it does not bound the answer.
func withBodyDeadline(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(sendTimeout))
		}
		next.ServeHTTP(w, r)
	}
}

// unavailable answers every request with the reason why there is no bus.
func (l *listener) unavailable(cause error) {
	l.bus.Set("bus", cause)
	l.routes.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		apiv1.Errorf(http.StatusServiceUnavailable, "bus: %v", cause).Write(w)
	})))
}

// serve hands requests to the parts. Their requests end when ctx does.
func (l *listener) serve(
	ctx context.Context, mux *http.ServeMux, registry *prometheus.Registry, problems func() []string,
) {
	l.bus.Set("bus", nil)
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sexton_problems", Help: "Things that keep this process from being ready; /readyz names them.",
	}, func() float64 { return float64(len(problems())) }))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if found := problems(); len(found) > 0 {
			http.Error(w, strings.Join(found, "\n"), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	l.routes.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		mux.ServeHTTP(w, r.WithContext(request))
	})))
}

func (l *listener) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if l.server.Shutdown(ctx) != nil {
		_ = l.server.Close()
	}
}
