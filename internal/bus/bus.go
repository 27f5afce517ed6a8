// Package bus is everything that Sexton keeps in NATS JetStream: the event log,
// the task queue, the dead letters and the key-value tables.
package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
)

// requestTimeout bounds each request to the server.
const requestTimeout = 5 * time.Second

// Bus is a connection to JetStream with Sexton's streams in place.
type Bus struct {
	// Retention is how long the log keeps an event.
	Retention time.Duration

	settings Settings
	conn     *nats.Conn
	js       jetstream.JetStream
	embedded *embedded
	streams  map[string]jetstream.Stream

	// marks holds the highest sequence that each stream is known to have reached.
	mu    sync.Mutex
	marks map[string]uint64
	usage map[string]usage
	// writing is the size of the events that are on their way into the log.
	writing atomic.Int64

	// replyLength is that of the subjects on which this connection gets its answers.
	replyLength int
	// scanning is for the work's reads of whole buckets, and the other two are for viewers.
	scanning, viewing, bulkReads turns
	following                    rate.Sometimes
	pinging                      singleflight.Group

	// abandoned is closed once loss is set.
	loss      atomic.Pointer[error]
	abandoned chan struct{}

	published   *prometheus.CounterVec
	deadLetters *prometheus.CounterVec
	lag         *prometheus.GaugeVec
}

// ErrUnavailable marks a failure of the bus that may pass.
var ErrUnavailable = errors.New("the bus is unavailable")

// Opener opens one process's bus, as often as it has to.
type Opener struct {
	Settings Settings
	// DataDir is where the embedded server keeps its files.
	DataDir string
	// Hubs, if set, are the only hubs that the process serves.
	Hubs []string

	opened bool
}

// Open connects to the configured server, or starts the embedded one, and creates
// what is missing. An error that wraps ErrUnavailable may pass.
//
// Only the first opening changes the limits of existing streams, so processes that
// disagree do not take turns. And only the first fails for good: settings that have
// worked are no mistake.
func (o *Opener) Open(ctx context.Context, metrics prometheus.Registerer) (_ *Bus, err error) {
	b := &Bus{
		Retention: o.Settings.Retention.Duration, settings: o.Settings,
		streams: map[string]jetstream.Stream{}, marks: map[string]uint64{}, abandoned: make(chan struct{}),
		usage: map[string]usage{}, following: rate.Sometimes{Interval: followEvery},
	}
	if o.Settings.URL == "" {
		err = b.connectEmbedded(o.DataDir)
	} else {
		err = b.connectOutside(o.Hubs)
	}
	if err == nil {
		b.replyLength = len(b.conn.NewRespInbox())
		b.scanning, b.viewing, b.bulkReads = b.newTurns(scanningBytes), b.newTurns(viewingBytes), b.newTurns(viewingBytes)
		b.js, err = jetstream.New(b.conn, jetstream.WithDefaultTimeout(requestTimeout))
	}
	if err == nil {
		err = b.provision(ctx, !o.opened)
	}
	if err == nil && b.IsEmbedded() {
		b.embedded.folder.renew(false)
	}
	if err != nil {
		if o.opened && !errors.Is(err, ErrUnavailable) {
			err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		err = errors.Join(b.embedded.failure(), err)
		b.Close()
		return nil, err
	}
	o.opened = true
	b.register(metrics)
	return b, nil
}

func (b *Bus) register(metrics prometheus.Registerer) {
	factory := promauto.With(metrics)
	b.registerUsage(factory)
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

// IsEmbedded reports whether the bus is in this process's data folder.
func (b *Bus) IsEmbedded() bool { return b.embedded != nil }

// processID tells this process from the others on an outside bus.
var processID = rand.Text()

// ProcessID returns the name under which this process holds leases and reports. Only
// one process at a time can open a data folder, so each takes over from the one before.
func (b *Bus) ProcessID() string {
	if b.IsEmbedded() {
		return "embedded"
	}
	return processID
}

// Handover returns how long to wait for another process to finish work that it may have begun.
func (b *Bus) Handover() time.Duration {
	if b.IsEmbedded() {
		return 0
	}
	return 5 * time.Second
}

// Connected returns an error while the connection is down, and for good once
// Monitor has found a loss.
func (b *Bus) Connected() error {
	if loss := b.loss.Load(); loss != nil {
		return *loss
	}
	if !b.conn.IsConnected() {
		return fmt.Errorf("%w: reconnecting", ErrUnavailable)
	}
	return nil
}

// pingTimeout is below the five seconds that the chart's probe waits.
const pingTimeout = 4 * time.Second

// Alive makes a round trip through the embedded server's JetStream. An outside bus
// always passes, since a restart of this process would not mend it.
func (b *Bus) Alive() error {
	if !b.IsEmbedded() {
		return nil
	}
	_, err, _ := b.pinging.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
		defer cancel()
		return b.js.AccountInfo(ctx)
	})
	if err != nil {
		return fmt.Errorf("the embedded bus does not answer: %w", err)
	}
	return nil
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
	if err := cmp.Or(b.Connected(), b.checkSubject(msg.Subject, anyRequest)); err != nil {
		return nil, err
	}
	ack, err := b.js.PublishMsg(ctx, msg, options...)
	if err == nil {
		b.reached(ack.Stream, ack.Sequence)
	}
	return ack, err
}
