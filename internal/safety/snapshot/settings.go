package snapshot

import (
	"errors"
	"io"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

// minSize leaves room for several snapshots, even of the largest objects.
const minSize = 16 << 20

// Settings are the file's key "snapshots".
type Settings struct {
	Retention  yamlfile.Duration `yaml:"retention" doc:"How long a copy is kept. An undo also needs the task, which is kept for bus.retention. Default: 7d."`
	MaxSize    yamlfile.Size     `yaml:"maxSize" doc:"The size of all copies together, at least 16Mi. When it is reached, the oldest copies go first. Default: 2Gi."`
	Recipients []string          `yaml:"recipients" doc:"The age public keys for which copies are encrypted. Without any, the built-in bus uses a key in the data folder, and an outside bus takes no copies."`
	// None is set by "snapshots: none".
	None bool
}

// UnmarshalText accepts the word "none".
func (s *Settings) UnmarshalText(source []byte) error {
	if string(source) != "none" {
		return errors.New("write none, or keys like {retention: 7d, maxSize: 2Gi, recipients: [age1...]}")
	}
	*s = Settings{None: true}
	return nil
}

// Check reports what is wrong with the settings. It never quotes a recipient, which
// may be a private key that was pasted by mistake.
func (s Settings) Check(at yamlfile.Place) {
	if s.None {
		return
	}
	if s.Retention.Duration < time.Second {
		at.Key("retention").Errorf("must be at least 1s")
	}
	if s.MaxSize < minSize {
		at.Key("maxSize").Errorf("must be at least 16Mi")
	}
	var all []age.Recipient
	for i, recipient := range s.Recipients {
		parsed, err := parseRecipients(recipient)
		switch {
		case strings.Contains(strings.ToUpper(recipient), "AGE-SECRET-KEY-"):
			at.Key("recipients").Index(i).Errorf(`is a private key; write its public key, which "age-keygen -y" prints`)
		case err != nil:
			at.Key("recipients").Index(i).Errorf("is not an age public key like age1...")
		}
		all = append(all, parsed...)
	}
	if len(all) > 0 {
		if _, err := age.Encrypt(io.Discard, all...); err != nil {
			at.Key("recipients").Errorf("%w", err)
		}
	}
}

func parseRecipients(keys ...string) ([]age.Recipient, error) {
	return age.ParseRecipients(strings.NewReader(strings.Join(strings.Fields(strings.Join(keys, " ")), "\n")))
}

// Off returns why no snapshots are taken on this bus, or "" if they are.
func (s Settings) Off(on bus.Settings) string {
	switch {
	case s.None:
		return `the configuration says "snapshots: none"`
	case on.URL != "" && len(s.Recipients) == 0:
		return "an outside bus needs snapshots.recipients"
	}
	return ""
}

// Limits returns the bounds of the stream, or the zero value if snapshots are off.
func (s Settings) Limits(on bus.Settings) bus.SnapshotLimits {
	if s.Off(on) != "" {
		return bus.SnapshotLimits{}
	}
	return bus.SnapshotLimits{MaxAge: s.Retention.Duration, MaxBytes: int64(s.MaxSize)}
}
