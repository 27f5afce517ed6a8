package bus

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func TestAFailureToConnectNamesTheSetting(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // Only for its certificate.
	issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	trusting := nats.Secure(&tls.Config{RootCAs: roots})
	serving := func(clientAuth tls.ClientAuthType) *server.Options {
		config := &tls.Config{Certificates: issuer.TLS.Certificates, ClientAuth: clientAuth}
		return &server.Options{TLSConfig: config, TLSTimeout: 10}
	}
	for name, c := range map[string]struct {
		server *server.Options
		client nats.Option
		want   string
	}{
		"no credentials":        {&server.Options{Username: "a", Password: "b"}, nil, "bus.credentials"},
		"an unknown CA":         {serving(tls.NoClientCert), nil, "a name from the server's certificate"},
		"no client certificate": {serving(tls.RequireAnyClientCert), trusting, "bus.tls"},
		"a server without TLS":  {&server.Options{}, trusting, "bus.tls"},
	} {
		t.Run(name, func(t *testing.T) {
			c.server.Host, c.server.Port, c.server.NoSigs = "127.0.0.1", server.RANDOM_PORT, true
			started, err := server.NewServer(c.server)
			if err != nil {
				t.Fatal(err)
			}
			started.Start()
			defer started.Shutdown()
			if !started.ReadyForConnections(time.Minute) {
				t.Fatal("the server did not start")
			}
			_, err = nats.Connect("nats://"+started.Addr().String(), c.client, nats.Timeout(10*time.Second))
			if advice := connectAdvice(err); !strings.HasSuffix(advice, c.want) {
				t.Errorf("got %q for %v", advice, err)
			}
		})
	}
	if advice := connectAdvice(errors.New("lookup tls.authentication.example: no such host")); advice != "" {
		t.Errorf("a host's name led to %q", advice)
	}
}

func TestAFailureToProvisionSaysWhatToDo(t *testing.T) {
	noPeers := func(reasons string) *server.ApiError {
		return server.NewJSClusterNoPeersError(errors.New("no suitable peers for placement, " + reasons))
	}
	for _, c := range []struct {
		refusal *server.ApiError
		want    string
		mayPass bool
	}{
		{server.NewJSClusterNotAvailError(), "more than half", true},
		{noPeers("insufficient storage"), "Sexton reserves", false},
		{noPeers("peer offline, insufficient storage"), "must be up and have room", true},
	} {
		b := &Bus{conn: &nats.Conn{}}
		code := jetstream.ErrorCode(c.refusal.ErrCode)
		err := b.explain(Log, &jetstream.APIError{ErrorCode: code, Description: c.refusal.Description})
		if !strings.Contains(err.Error(), c.want) || errors.Is(err, ErrUnavailable) != c.mayPass {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}
