package process

import (
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/internal/process/health"
)

// newTLSConfig returns nil if the flags ask for plain HTTP. The files are read
// again at most once a second. While they do not make a pair, as in the middle of
// a renewal, the last good certificate is served.
func newTLSConfig(flags Flags, board *health.Board) (*tls.Config, error) {
	if flags.TLSCert == "" && flags.TLSKey == "" {
		return nil, nil
	}
	current, err := tls.LoadX509KeyPair(flags.TLSCert, flags.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	var (
		mu     sync.Mutex
		readAt time.Time
	)
	getCertificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) > time.Second {
			renewed, err := tls.LoadX509KeyPair(flags.TLSCert, flags.TLSKey)
			board.Note("reloading the certificate", err)
			if err == nil {
				current = renewed
			}
			readAt = time.Now()
		}
		return new(current), nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: getCertificate}, nil
}
