// Package datadir is a server's folder: the embedded bus's files, the admin token,
// and the address at which commands on this machine find the server.
package datadir

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const (
	// TokenFile holds the admin token.
	TokenFile   = "admin.token"
	addressFile = "server.url"
	// pointerFile, in the state folder, names the data folder of the latest server.
	pointerFile = "last-run"
)

// Default returns the data folder to use when no flag names one.
func Default() string { return cmp.Or(os.Getenv("SEXTON_DATA_DIR"), stateDir()) }

func stateDir() string {
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "sexton")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "state", "sexton")
}

func create(dir string) error {
	if dir == "" {
		return errors.New("there is no home folder to keep data in; pass --data-dir")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("creating the data folder: %w", err)
	}
	return nil
}

// Lock takes the folder for this process alone. The lock ends with the process,
// however that ends.
func Lock(dir string) (unlock func(), err error) {
	if err := create(dir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking the data folder %s: %w", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another sexton; "+
			"stop that one, or pass another --data-dir", dir)
	}
	return func() { _ = lock.Unlock() }, nil
}

// AdminToken returns the folder's token, and makes one on the first call.
func AdminToken(dir string) (string, error) {
	if err := create(dir); err != nil {
		return "", err
	}
	token, err := ReadLine(filepath.Join(dir, TokenFile))
	if token == "" && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		token = rand.Text() + rand.Text()
		err = Write(dir, TokenFile, token)
	}
	if err != nil {
		return "", fmt.Errorf("preparing the admin token: %w", err)
	}
	return token, nil
}

// Advertise lets commands on this machine find the server.
func Advertise(dir, url string) error {
	absolute, err := filepath.Abs(dir)
	if err == nil {
		err = Write(dir, addressFile, url)
	}
	if err != nil {
		return fmt.Errorf("writing to the data folder: %w", err)
	}
	if state := stateDir(); create(state) == nil {
		_ = Write(state, pointerFile, absolute) // A convenience; a pod's home is often read-only.
	}
	return nil
}

// Locate returns dir, or with none the data folder of the server that this user started last.
func Locate(dir string) string {
	latest, _ := ReadLine(filepath.Join(stateDir(), pointerFile))
	return cmp.Or(dir, os.Getenv("SEXTON_DATA_DIR"), latest, stateDir())
}

// Find returns the address and token of the server whose folder Locate returns.
func Find(dir string) (url, token string, err error) {
	dir = Locate(dir)
	url, err = ReadLine(filepath.Join(dir, addressFile))
	if err == nil {
		token, err = ReadLine(filepath.Join(dir, TokenFile))
	}
	return url, token, err
}

// ReadLine returns a small file's content without the space around it.
func ReadLine(path string) (string, error) {
	content, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	return strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff")), err
}

// Write replaces a file in one step, with mode 0600.
func Write(dir, name, line string) error {
	file, err := os.CreateTemp(dir, name+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(line + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(dir, name))
}
