package lab

import (
	"context"
	"math"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
)

// NATS is an outside bus of one node, which a test can write to as well.
type NATS struct {
	URL string
	JS  jetstream.JetStream

	t T
}

// StartNATS starts a server that lasts as long as the test.
func StartNATS(t T) *NATS {
	t.Helper()
	started, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: math.MaxInt64 / 4, JetStreamMaxMemory: 64 << 20,
	})
	Check(t, err)
	started.Start()
	t.Cleanup(func() {
		started.Shutdown()
		started.WaitForShutdown()
	})
	if !started.ReadyForConnections(Patience) {
		t.Fatalf("NATS did not start")
	}
	conn, err := nats.Connect(started.ClientURL())
	Check(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	Check(t, err)
	return &NATS{URL: started.ClientURL(), JS: js, t: t}
}

// Config returns the line of a configuration that names this bus.
func (n *NATS) Config() string { return "bus: {url: " + n.URL + "}\n" }

// Publish adds an event to the log with no de-duplication, as a late repeat would be.
func (n *NATS) Publish(event events.Event) {
	n.t.Helper()
	encoded, err := event.MarshalJSON()
	Check(n.t, err)
	_, err = n.JS.Publish(context.Background(), event.Subject(), encoded)
	Check(n.t, err)
}
