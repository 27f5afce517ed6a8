package bus

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/text"
)

// OldestServer is the oldest release of nats-server that Sexton is tested on.
const OldestServer = "2.12.15"

func (b *Bus) connectEmbedded(dataDir string) (err error) {
	var streams []string
	for _, config := range streamConfigs(b.settings) {
		streams = append(streams, config.Name)
	}
	b.embedded, err = startEmbedded(dataDir, streams)
	if err != nil {
		return err
	}
	b.conn, err = nats.Connect("",
		nats.InProcessServer(b.embedded.server), nats.NoReconnect(), nats.ClosedHandler(b.closed))
	if err != nil {
		return fmt.Errorf("connecting to the embedded bus: %w", err)
	}
	return nil
}

func (b *Bus) connectOutside(hubs []string) error {
	options, err := secretOptions(b.settings)
	if err != nil {
		return err
	}
	refusals := 0 // The client calls its handlers one at a time.
	options = append(options,
		nats.Name("sexton"), nats.MaxReconnects(-1), nats.ReconnectWait(500*time.Millisecond),
		nats.PingInterval(2*time.Second), nats.IgnoreAuthErrorAbort(), nats.ClosedHandler(b.closed),
		// With a buffer, a write that was reported as failed could arrive much later.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("bus error", "error", err) }),
		nats.ReconnectErrHandler(func(*nats.Conn, error) { refusals++ }),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			// Files put back from a copy, or cut short by a power failure, can look
			// exactly like those that we left.
			if refusals >= len(conn.Servers()) {
				b.abandon(errors.New("all of its servers were away, and may have come back with less"))
			}
			refusals = 0
		}),
	)
	if len(hubs) > 0 {
		// Replies carry a hub's records, so permissions must be able to tell whose they are.
		names := strings.Join(slices.Sorted(slices.Values(hubs)), ",")
		options = append(options, nats.CustomInboxPrefix("_INBOX.sexton."+events.EncodeToken(names)))
	}
	b.conn, err = nats.Connect(b.settings.URL, options...)
	if err != nil {
		return fmt.Errorf("%w: connecting to %s: %w%s",
			ErrUnavailable, text.Redact(b.settings.URL), err, connectAdvice(err))
	}
	return b.checkVersion()
}

// closed has the bus opened afresh. The client gives a connection up for good after
// most errors that a server reports, however it is told to reconnect.
func (b *Bus) closed(conn *nats.Conn) {
	b.abandon(fmt.Errorf("the connection was closed: %w", cmp.Or(conn.LastError(), nats.ErrConnectionClosed)))
}

// secretOptions also tries the files, which the client would read only once a
// server answers. It reads them again for each connection, so they can be rotated.
func secretOptions(settings Settings) ([]nats.Option, error) {
	var options []nats.Option
	for _, secret := range []struct {
		key    string
		path   yamlfile.Path
		option nats.Option
	}{
		{"credentials", settings.Credentials, nats.UserCredentials(string(settings.Credentials))},
		{"tls.ca", settings.TLS.CA, nats.RootCAs(string(settings.TLS.CA))},
		{"tls.cert", settings.TLS.Cert, nats.ClientCert(string(settings.TLS.Cert), string(settings.TLS.Key))},
	} {
		if secret.path == "" {
			continue
		}
		var trial nats.Options
		err := secret.option(&trial)
		if err == nil && trial.SignatureCB != nil {
			_, err = trial.SignatureCB(nil)
		}
		if err != nil {
			return nil, fmt.Errorf("bus.%s: cannot use %s: %w", secret.key, secret.path, err)
		}
		options = append(options, secret.option)
	}
	return options, nil
}

// connectAdvice names the setting to look at. These failures are tried again,
// since the cure may as well be on the server's side.
func connectAdvice(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	// crypto/tls reports the server's alert, such as for a missing certificate, under this operation.
	netErr, isNetErr := errors.AsType[*net.OpError](err)
	tlsAlert := isNetErr && netErr.Op == "remote error"
	switch {
	case untrusted:
		return "; check bus.tls.ca, and that bus.url has a name from the server's certificate"
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAccountAuthExpired):
		return "; check bus.credentials"
	case tlsAlert, errors.Is(err, nats.ErrTLS), errors.Is(err, nats.ErrSecureConnWanted):
		return "; check bus.tls"
	}
	return ""
}

// checkVersion can speak only for the server that we are connected to.
func (b *Bus) checkVersion() error {
	have, err := version.ParseGeneric(b.conn.ConnectedServerVersion())
	if err == nil && have.LessThan(version.MustParseGeneric(OldestServer)) {
		return fmt.Errorf("the bus runs NATS %s, and Sexton needs %s or later; upgrade every server",
			have, OldestServer)
	}
	return nil
}
