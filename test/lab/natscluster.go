package lab

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/internal/bus"
)

// NATSProgram returns the path of a nats-server, and builds it if need be.
type NATSProgram func() (string, error)

// CurrentNATS is the release that Sexton embeds.
var CurrentNATS NATSProgram = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(Root(), "bin", "test")
	path := filepath.Join(dir, "nats-server")
	return path, once(dir, "go", "build", "-o", path, "github.com/nats-io/nats-server/v2")
})

// OldestNATS is the oldest release that Sexton accepts. It is installed once, into
// the user's cache folder.
var OldestNATS NATSProgram = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "sexton", "nats-server-v"+bus.OldestServer)
	path := filepath.Join(dir, "nats-server")
	if _, err = os.Stat(path); err != nil {
		err = once(dir, "env", "GOBIN="+dir, "go", "install", "github.com/nats-io/nats-server/v2@v"+bus.OldestServer)
	}
	return path, err
})

// NATSCluster is an outside bus as in production: real processes that sync every
// write, and ask for credentials and a client certificate.
type NATSCluster struct {
	Nodes []*NATSNode
	// Credentials is the path of a user's who may do everything in Sexton's account.
	Credentials string
	// MaxStore is each node's max_file_store from its next start.
	MaxStore string

	t       T
	program string
	*natsTrust
}

// NATSNode is one server.
type NATSNode struct {
	// Store is the folder of its files.
	Store string

	cluster          *NATSCluster
	name, dir        string
	address, routing string
	process          *exec.Cmd
}

// NewNATSCluster prepares this many nodes, and starts none. One node is no cluster.
func NewNATSCluster(t T, program NATSProgram, nodes int) *NATSCluster {
	t.Helper()
	path, err := program()
	Check(t, err)
	c := &NATSCluster{t: t, program: path, MaxStore: "1TB", natsTrust: newNATSTrust(t)}
	c.Credentials = c.User(nil, nil)
	for i := range nodes {
		dir := t.TempDir()
		n := &NATSNode{cluster: c, name: fmt.Sprint("n", i), dir: dir, Store: filepath.Join(dir, "store"), address: UnusedAddress(), routing: UnusedAddress()}
		c.Nodes = append(c.Nodes, n)
		t.Cleanup(func() {
			if n.Kill(); t.Failed() {
				log, _ := os.ReadFile(filepath.Join(dir, "log"))
				t.Logf("the log of NATS node %s:\n%s", n.name, log[max(0, len(log)-2_000):])
			}
		})
	}
	return c
}

var triedPorts sync.Map

// UnusedAddress picks a port below those that the system hands out, so that no
// connection takes it while its node is down.
func UnusedAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 20_000+rand.IntN(12_000))
		if _, tried := triedPorts.LoadOrStore(address, true); tried {
			continue
		}
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

// URL returns the addresses of all nodes.
func (c *NATSCluster) URL() string {
	var urls []string
	for _, n := range c.Nodes {
		urls = append(urls, "tls://"+n.address)
	}
	return strings.Join(urls, ",")
}

// Config returns the line of a configuration that names this bus. more are further
// settings, such as "retention: 1h".
func (c *NATSCluster) Config(credentials string, more ...string) string {
	return fmt.Sprintf("bus: {url: %q, credentials: %s, tls: {ca: %s, cert: %[3]s, key: %s}, replicas: %d, %s}\n",
		c.URL(), credentials, c.Certificate, c.Key, len(c.Nodes), strings.Join(more, ", "))
}

// Connect returns a client that lasts as long as the test, through any outage.
func (c *NATSCluster) Connect(credentials string, options ...nats.Option) jetstream.JetStream {
	c.t.Helper()
	var conn *nats.Conn
	Eventually(c.t, "a connection to NATS", func() bool {
		var err error
		conn, err = nats.Connect(c.URL(), append([]nats.Option{
			nats.UserCredentials(credentials), nats.Secure(&tls.Config{}), nats.RootCAs(c.Certificate), nats.ClientCert(c.Certificate, c.Key),
			nats.MaxReconnects(-1), nats.ReconnectWait(200 * time.Millisecond), nats.ReconnectBufSize(-1), nats.IgnoreAuthErrorAbort(),
			nats.PingInterval(2 * time.Second), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
		}, options...)...)
		return err == nil
	})
	c.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(3*time.Second))
	Check(c.t, err)
	return js
}

// Streams are Sexton's, in the order in which to back them up.
var Streams = []string{"KV_sexton-state", "KV_sexton-inventory", "SEXTON_LOG", "KV_sexton-tasks", "SEXTON_QUEUE", "SEXTON_DEAD"}

// Replicated reports whether each of Sexton's streams has a leader, and a current
// copy on every node.
func (c *NATSCluster) Replicated(js jetstream.JetStream, more ...string) bool {
	return !slices.ContainsFunc(slices.Concat(Streams, more), func(name string) bool {
		stream, err := js.Stream(context.Background(), name)
		if err != nil {
			return true
		}
		group := stream.CachedInfo().Cluster
		return group == nil || group.Leader == "" || len(group.Replicas) != len(c.Nodes)-1 ||
			slices.ContainsFunc(group.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Offline })
	})
}

// Start starts every node.
func (c *NATSCluster) Start() {
	c.t.Helper()
	for _, n := range c.Nodes {
		n.Start()
	}
}

// Kill is kill -9 of every node.
func (c *NATSCluster) Kill() {
	for _, n := range c.Nodes {
		n.Kill()
	}
}

// Start starts the node, and does not wait for it.
func (n *NATSNode) Start() {
	c := n.cluster
	c.t.Helper()
	secure := fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 10}", c.Certificate, c.Key)
	config := fmt.Sprintf("server_name: %s\nlisten: %s\nlog_file: %q\n%s\n%s\njetstream {store_dir: %q, max_file_store: %s, sync_interval: always}\n",
		n.name, n.address, filepath.Join(n.dir, "log"), secure, c.accounts, n.Store, c.MaxStore)
	if len(c.Nodes) > 1 {
		var routes []string
		for _, peer := range c.Nodes {
			routes = append(routes, fmt.Sprintf("%q", "nats://"+peer.routing))
		}
		config += fmt.Sprintf("cluster {name: lab, listen: %s, routes: [%s], %s}\n", n.routing, strings.Join(routes, ", "), secure)
	}
	path := filepath.Join(n.dir, "nats.conf")
	Check(c.t, os.WriteFile(path, []byte(config), 0o600))
	n.process = Command(c.program, "-c", path)
	n.process.Stderr = os.Stderr
	Check(c.t, n.process.Start())
}

// Signal sends the node a signal, if it is running.
func (n *NATSNode) Signal(signal syscall.Signal) {
	if n.process != nil {
		_ = n.process.Process.Signal(signal) // It has exited.
	}
}

// Kill is kill -9.
func (n *NATSNode) Kill() {
	if n.Signal(syscall.SIGKILL); n.process != nil {
		_ = n.process.Wait() // It reports the signal.
		n.process = nil
	}
}

// Wipe kills the node and removes its files.
func (n *NATSNode) Wipe() {
	n.cluster.t.Helper()
	n.Kill()
	Check(n.cluster.t, os.RemoveAll(n.Store))
}

// TurnAway stands in for a node that is down, until a client has tried to reach it.
func (n *NATSNode) TurnAway() {
	t := n.cluster.t
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", n.address)
	Check(t, err)
	defer listener.Close()
	Check(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(Patience)))
	conn, err := listener.Accept()
	Check(t, err)
	Check(t, conn.Close())
}
