package production

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/test/lab"
)

// launchAPI starts the one part that needs no hub.
func launchAPI(t *testing.T, bus string) *lab.Sexton {
	s := lab.NewSexton(t, bus+rules, "api")
	s.Launch()
	return s
}

func wantRefusal(t *testing.T, bus, says string) {
	t.Helper()
	if s := launchAPI(t, bus); s.ExitCode() == 0 || !strings.Contains(s.Log(), says) {
		t.Errorf("want an exit that says %q, got:\n%s", says, s.Log())
	}
}

func TestUnusableFilesAreRefusedBeforeAServerAnswers(t *testing.T) {
	t.Parallel()
	down, junk := lab.NewNATSCluster(t, lab.CurrentNATS, 1), lab.WriteFile(t, "junk", "junk")
	for setting, says := range map[string]string{
		"credentials: missing.creds":          "missing.creds: no such file",
		"credentials: " + junk:                "bus.credentials: cannot use " + junk,
		"tls: {ca: " + junk + "}":             "bus.tls.ca: cannot use " + junk,
		"tls: {cert: gone.pem, key: any.pem}": "bus.tls.cert: cannot use ",
	} {
		wantRefusal(t, fmt.Sprintf("bus: {url: %s, %s}", down.URL(), setting), says)
	}
}

func TestAnOlderServerIsRefused(t *testing.T) {
	t.Parallel()
	// The version is in a server's greeting, so a greeting is all that it takes.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	lab.Check(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprint(conn, `INFO {"version": "2.12.2", "headers": true, "max_payload": 1048576}`+"\r\n")
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if lines.Text() == "PING" {
					fmt.Fprint(conn, "PONG\r\n")
				}
			}
			conn.Close()
		}
	}()
	wantRefusal(t, fmt.Sprintf("bus: {url: nats://%s}", listener.Addr()), "the bus runs NATS 2.12.2, and Sexton needs "+bus.OldestServer+" or later")
}

func TestMistakesOnOneServer(t *testing.T) {
	t.Parallel()
	server, stranger := lab.NewNATSCluster(t, lab.CurrentNATS, 1), lab.NewNATSCluster(t, lab.CurrentNATS, 1)
	server.MaxStore = "8GB"
	server.Start()
	config := server.Config(server.Credentials)
	wantRefusal(t, config, "Sexton reserves 16.1 GiB for each replica")
	wantRefusal(t, strings.Replace(config, "replicas: 1", "replicas: 3", 1), "bus.replicas is 3, but the server is not part of a cluster")
	waitNotReady(t, launchAPI(t, server.Config(stranger.Credentials)), "check bus.credentials")
	waitNotReady(t, launchAPI(t, strings.Replace(config, "ca: "+server.Certificate, "ca: "+stranger.Certificate, 1)), "check bus.tls.ca")
	// The advice works.
	launchAPI(t, server.Config(server.Credentials, "maxLogSize: 1Gi")).WaitReady()
}

func TestMistakesOnACluster(t *testing.T) {
	t.Parallel()
	servers := lab.NewNATSCluster(t, lab.OldestNATS, 3)
	servers.MaxStore = "8GB"
	servers.Start()
	config := servers.Config(servers.Credentials)
	waitNotReady(t, launchAPI(t, strings.Replace(config, "replicas: 3", "replicas: 5, maxLogSize: 1Gi", 1)), "bus.replicas is 5, so that many JetStream servers must be up")
	wantRefusal(t, config, "Sexton reserves 16.1 GiB for each replica")
}

func TestTheLastReplicaToStartDecidesTheSettings(t *testing.T) {
	t.Parallel()
	server := lab.NewNATSCluster(t, lab.CurrentNATS, 1)
	server.Start()
	first := launchAPI(t, server.Config(server.Credentials, "retention: 1h"))
	first.WaitReady()
	second := launchAPI(t, server.Config(server.Credentials, "retention: 2h"))
	second.WaitReady()
	lab.Eventually(t, "the first to warn", func() bool { return strings.Contains(first.Log(), "other bus settings") })
	if strings.Contains(first.Log(), "afresh") {
		t.Error("a change of settings was taken for a loss")
	}

	// Opening the bus again is no new start.
	second.Stop()
	js := server.Connect(server.Credentials)
	lab.Check(t, js.DeleteStream(t.Context(), "SEXTON_DEAD"))
	lab.Eventually(t, "the first to start afresh", func() bool { return strings.Contains(first.Log(), "afresh") })
	first.WaitReady()
	log, err := js.Stream(t.Context(), events.Stream)
	if lab.Check(t, err); log.CachedInfo().Config.MaxAge != 2*time.Hour {
		t.Errorf("the retention went back to %s", log.CachedInfo().Config.MaxAge)
	}
}
