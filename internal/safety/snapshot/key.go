package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"github.com/sexton-hq/sexton/internal/process/datadir"
)

// KeyFile holds the private key of a server that was given no recipients. It is in the data folder.
const KeyFile = "snapshots.key"

// ReadKeys reads the private keys in a file as age-keygen writes it. An error never
// quotes the file.
func ReadKeys(path string) ([]age.Identity, error) {
	content, err := datadir.ReadLine(path)
	if err != nil {
		return nil, err
	}
	var trimmed strings.Builder
	for line := range strings.Lines(content) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	keys, err := age.ParseIdentities(strings.NewReader(trimmed.String()))
	if err != nil {
		return nil, fmt.Errorf("%s is not a file of age private keys, which start with AGE-SECRET-KEY-", path)
	}
	return keys, nil
}

// ownRecipient returns the public half of the data folder's key, and makes a key on the first
// call. A damaged one is never replaced: a repair may still open the copies that it encrypted.
func ownRecipient(dataDir string) (age.Recipient, error) {
	path := filepath.Join(dataDir, KeyFile)
	keys, err := ReadKeys(path)
	if errors.Is(err, fs.ErrNotExist) {
		return makeKey(dataDir)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; put the key back, or remove the file to have a new one made", err)
	}
	key, ok := keys[0].(*age.X25519Identity)
	if !ok {
		return nil, fmt.Errorf("%s holds a key that Sexton did not make; name it in snapshots.recipients", path)
	}
	return key.Recipient(), nil
}

func makeKey(dataDir string) (age.Recipient, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	if err := datadir.Write(dataDir, KeyFile, fmt.Sprintf("# public key: %s\n%s", key.Recipient(), key)); err != nil {
		return nil, err
	}
	slog.Info("made a key for snapshots", "file", filepath.Join(dataDir, KeyFile),
		"recipient", key.Recipient().String())
	return key.Recipient(), nil
}
