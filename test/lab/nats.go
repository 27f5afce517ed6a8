package lab

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
)

// NATS is an outside bus of one node, which a test can write to as well.
type NATS struct {
	URL string
	JS  jetstream.JetStream

	t      T
	server *server.Server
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
	return &NATS{URL: started.ClientURL(), JS: js, t: t, server: started}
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

// Replica stands in for a node of a cluster that trails the others. It knows one key of a bucket.
type Replica struct {
	nats   *NATS
	read   string
	answer *nats.Msg
}

// Replica returns one that has the key as it is now, and hears of no later write.
func (n *NATS) Replica(bucket bus.Bucket, key string) Replica {
	n.t.Helper()
	read := fmt.Sprintf("$JS.API.DIRECT.GET.KV_%s.$KV.%[1]s.%s", bucket, key)
	answer, err := n.JS.Conn().Request(read, nil, Patience)
	Check(n.t, err)
	return Replica{nats: n, read: read, answer: answer}
}

// Serve has the replica answer every read of its key, until catchUp is called. That waits until it has answered one.
func (r Replica) Serve() (catchUp func()) {
	t, conn, account := r.nats.t, r.nats.JS.Conn(), r.nats.server.GlobalAccount()
	t.Helper()
	var asked atomic.Bool
	reads, err := conn.Subscribe(nats.NewInbox(), func(read *nats.Msg) {
		if read.RespondMsg(&nats.Msg{Header: r.answer.Header, Data: r.answer.Data}) == nil {
			asked.Store(true)
		}
	})
	Check(t, err)
	Check(t, conn.Flush())
	Check(t, account.AddMapping(r.read, reads.Subject))
	return func() {
		t.Helper()
		Eventually(t, "a read from the trailing replica", asked.Load)
		account.RemoveMapping(r.read)
	}
}
