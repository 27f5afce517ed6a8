package bus

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

// Settings say where JetStream is. Without a URL, the server is embedded.
type Settings struct {
	URL         string            `yaml:"url" doc:"The addresses of the NATS servers, with commas between them. Default: the server that is built into Sexton."`
	Credentials yamlfile.Path     `yaml:"credentials" doc:"A NATS .creds file, with which Sexton logs in."`
	TLS         TLS               `yaml:"tls" doc:"The certificates for a TLS connection to the servers."`
	Replicas    int               `yaml:"replicas" doc:"How many copies NATS keeps of each stream. Default: 1."`
	Retention   yamlfile.Duration `yaml:"retention" doc:"How long Sexton keeps events, ended tasks, and its records of owners that are gone. Default: 30d."`
	MaxLogSize  yamlfile.Size     `yaml:"maxLogSize" doc:"The largest size of the event log. Work stops while the log is full. Default: 10Gi."`
	// Snapshots comes from the file's own key for them.
	Snapshots SnapshotLimits
}

// TLS holds the CA that signs the bus, and our own certificate if the bus
// asks for one.
type TLS struct {
	CA   yamlfile.Path `yaml:"ca" doc:"A PEM file with the authority that signs the servers' certificates."`
	Cert yamlfile.Path `yaml:"cert" doc:"A PEM file with Sexton's client certificate."`
	Key  yamlfile.Path `yaml:"key" doc:"A PEM file with the client certificate's key."`
}

// Check reports what is wrong with the settings, contacting nothing.
func (b Settings) Check(at yamlfile.Place) {
	if b.URL == "" && (b.Credentials != "" || b.TLS != TLS{} || b.Replicas > 1) {
		at.Errorf("credentials, tls and replicas need a url: the embedded server is one node and opens no port")
	}
	for server := range strings.SplitSeq(b.URL, ",") {
		parsed, err := url.Parse(strings.TrimSpace(server))
		valid := err == nil && parsed.Host != "" && slices.Contains([]string{"nats", "tls", "ws", "wss"}, parsed.Scheme)
		if b.URL != "" && !valid {
			at.Key("url").Errorf("must be URLs like nats://host:4222, with commas between them")
		}
	}
	if b.Replicas < 1 || b.Replicas > 5 {
		at.Key("replicas").Errorf("must be from 1 to 5")
	}
	if (b.TLS.Cert == "") != (b.TLS.Key == "") {
		at.Key("tls").Errorf("cert and key go together")
	}
	if b.Retention.Duration < time.Second {
		at.Key("retention").Errorf("must be at least 1s")
	}
	if b.MaxLogSize < 1<<10 {
		at.Key("maxLogSize").Errorf("must be at least 1Ki")
	}
}
