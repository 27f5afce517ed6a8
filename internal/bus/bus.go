// Package bus is everything that Sexton keeps in NATS JetStream: the event log,
// the task queue, the dead letters and the key-value tables.
package bus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-hq/sexton/internal/config"
)

// requestTimeout bounds each request to the server.
const requestTimeout = 5 * time.Second

// Bus is a connection to JetStream with Sexton's streams in place.
type Bus struct {
	// Retention is how long the log keeps an event.
	Retention time.Duration

	conn     *nats.Conn
	js       jetstream.JetStream
	embedded *embedded
	streams  map[string]jetstream.Stream

	published   *prometheus.CounterVec
	deadLetters *prometheus.CounterVec
	lag         *prometheus.GaugeVec
}

// Open connects to the configured server, or starts the embedded one in dataDir,
// and creates what is missing. An error that wraps ErrUnavailable may pass.
func Open(ctx context.Context, settings config.Bus, dataDir string, metrics prometheus.Registerer) (*Bus, error) {
	b := &Bus{Retention: settings.Retention.Duration, streams: map[string]jetstream.Stream{}}
	err := b.connect(settings, dataDir)
	if err == nil {
		b.js, err = jetstream.New(b.conn, jetstream.WithDefaultTimeout(requestTimeout))
	}
	if err == nil {
		err = b.provision(ctx, settings)
	}
	if err != nil {
		err = errors.Join(b.embedded.failure(), err)
		b.Close()
		return nil, err
	}
	b.register(metrics)
	return b, nil
}

// ErrUnavailable marks a failure to reach an outside bus.
var ErrUnavailable = errors.New("the bus is unavailable")

func (b *Bus) connect(settings config.Bus, dataDir string) (err error) {
	options := []nats.Option{
		nats.Name("sexton"), nats.MaxReconnects(-1), nats.ReconnectWait(500 * time.Millisecond),
		nats.PingInterval(3 * time.Second), nats.IgnoreAuthErrorAbort(),
		// With a buffer, a write that was reported as failed could arrive much later.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("bus error", "error", err) }),
	}
	if settings.URL == "" {
		if b.embedded, err = startEmbedded(dataDir); err != nil {
			return err
		}
		if b.conn, err = nats.Connect("", nats.InProcessServer(b.embedded.server), nats.NoReconnect()); err != nil {
			return fmt.Errorf("connecting to the embedded bus: %w", err)
		}
		return nil
	}
	if settings.Credentials != "" {
		options = append(options, nats.UserCredentials(string(settings.Credentials)))
	}
	if settings.TLS.CA != "" {
		options = append(options, nats.RootCAs(string(settings.TLS.CA)))
	}
	if settings.TLS.Cert != "" {
		options = append(options, nats.ClientCert(string(settings.TLS.Cert), string(settings.TLS.Key)))
	}
	if b.conn, err = nats.Connect(settings.URL, options...); err != nil {
		return fmt.Errorf("%w: connecting to %s: %w", ErrUnavailable, config.Redact(settings.URL), err)
	}
	return nil
}

func (b *Bus) register(metrics prometheus.Registerer) {
	factory := promauto.With(metrics)
	b.published = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_events_published_total", Help: "Events that this process added to the log.",
	}, []string{"hub", "type"})
	b.deadLetters = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "sexton_dead_letters_total", Help: "Unreadable messages that this process set aside.",
	}, []string{"hub"})
	b.lag = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sexton_consumer_lag", Help: "Messages that a worker has not been handed yet.",
	}, []string{"hub", "worker", "stream"})
}

// Embedded reports whether this process is the bus's only user.
func (b *Bus) Embedded() bool { return b.embedded != nil }

// Connected returns an error while the connection is down.
func (b *Bus) Connected() error {
	if !b.conn.IsConnected() {
		return fmt.Errorf("%w: reconnecting", ErrUnavailable)
	}
	return nil
}

// Monitor blocks until ctx ends or the bus can no longer be used.
func (b *Bus) Monitor(ctx context.Context) error {
	if b.embedded == nil {
		<-ctx.Done()
		return nil
	}
	return b.embedded.monitor(ctx)
}

// Close disconnects, and stops the embedded server.
func (b *Bus) Close() {
	if b.conn != nil {
		_ = b.conn.FlushTimeout(time.Second) // Unsent acks only cause a redelivery.
		b.conn.Close()
	}
	if b.embedded != nil {
		b.embedded.stop()
	}
}

func (b *Bus) publish(ctx context.Context, msg *nats.Msg, options ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := b.Connected(); err != nil {
		return nil, err
	}
	return b.js.PublishMsg(ctx, msg, options...)
}
