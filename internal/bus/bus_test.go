package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	poll := func(context.Context) (bool, error) { return condition(), nil }
	if wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 90*time.Second, true, poll) != nil {
		t.Fatalf("gave up waiting for %s", what)
	}
}

// startServer starts an outside bus with the server's default limits.
func startServer(t *testing.T) *server.Server {
	started, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: math.MaxInt64 / 4, JetStreamMaxMemory: 64 << 20,
	})
	check(t, err)
	started.Start()
	t.Cleanup(func() {
		started.Shutdown()
		started.WaitForShutdown()
	})
	if !started.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return started
}

func open(t *testing.T, settings Settings) *Bus {
	settings.Replicas, settings.Retention = 1, yamlfile.Duration{Duration: time.Hour}
	settings.MaxLogSize = cmp.Or(settings.MaxLogSize, 1<<30)
	b, err := (&Opener{Settings: settings, DataDir: t.TempDir(), Hubs: []string{"eu", "us"}}).Open(t.Context(), nil)
	check(t, err)
	t.Cleanup(b.Close)
	return b
}

// onBoth runs a test on the embedded bus, and on an outside one.
func onBoth(t *testing.T, test func(*testing.T, *Bus)) {
	t.Run("embedded", func(t *testing.T) { test(t, open(t, Settings{})) })
	t.Run("outside", func(t *testing.T) { test(t, open(t, Settings{URL: startServer(t).ClientURL()})) })
}

// newEvent returns an event about a name, with so many bytes of detail.
func newEvent(kind events.Type, name string, size int) events.Event {
	owner := &events.Object{Ref: events.Ref{Resource: "rolebindings", Namespace: "a", Name: name, UID: "uid"}}
	return events.New(kind, events.Data{Hub: "eu", Object: owner, Detail: strings.Repeat("x", size)}, rand.Text())
}

func readAll(t *testing.T, b *Bus, reading Reading) (read []events.Event) {
	t.Helper()
	check(t, b.Read(t.Context(), reading, func(event events.Event) error {
		read = append(read, event)
		return nil
	}))
	return read
}

func TestAClosedConnectionEndsTheMonitor(t *testing.T) {
	onBoth(t, func(t *testing.T, b *Bus) {
		check(t, b.Alive())
		// The server answers this by closing the connection, which no client reopens.
		check(t, b.conn.Publish(strings.Repeat("x", 5000), nil))
		err := b.Monitor(t.Context())
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "the connection was closed") {
			t.Errorf("got %v", err)
		}
		if err := b.Alive(); (err != nil) != b.IsEmbedded() {
			t.Errorf("liveness says %v", err)
		}
	})
}

func TestLivenessNeedsJetStream(t *testing.T) {
	b := open(t, Settings{})
	check(t, b.embedded.server.DisableJetStream())
	if b.Alive() == nil || !b.conn.IsConnected() {
		t.Error("a server that stores nothing passes, or has closed the connection")
	}
}

func TestTheEmbeddedBusHasConsumersForAnyNumberOfHubs(t *testing.T) {
	b := open(t, Settings{})
	for range server.JSDefaultMaxConsumersPerStream + 1 {
		_, err := b.temporaryConsumer(t.Context(), scan{stream: State.stream(), subject: State.subject("eu.brakes")})
		check(t, err)
	}
}
