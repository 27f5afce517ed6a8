// Package lab runs real servers on loopback for the tests, the demo and the
// benchmarks: a Kubernetes control plane, NATS, and the sexton binary itself.
package lab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// T is the part of testing.TB that the lab needs, so the demo can use it too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Errorf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Patience bounds every wait. It is only ever used up by a test that fails.
const Patience = 90 * time.Second

// Eventually waits until the condition holds.
func Eventually(t T, what string, condition func() bool) {
	t.Helper()
	EventuallyWithin(t, Patience, what, condition)
}

// EventuallyWithin is Eventually for what may rightly take longer than Patience.
func EventuallyWithin(t T, patience time.Duration, what string, condition func() bool) {
	t.Helper()
	for started := time.Now(); !condition(); time.Sleep(min(5*time.Millisecond+time.Since(started)/10, 250*time.Millisecond)) {
		if time.Since(started) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Check stops the test on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Root returns the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// WriteFile writes a file in a new temporary folder, and returns its path.
func WriteFile(t T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// tether is shell that becomes the program in "$@", and kills it if the process
// that started it dies first. So even a test that panics leaves no server behind.
const tether = `parent=$PPID self=$$
(while kill -0 $self; do kill -0 $parent || kill -9 $self; sleep 1; done) </dev/null >/dev/null 2>&1 &
exec "$@"`

// Command returns a command for a server that cannot outlive this process.
func Command(program string, args ...string) *exec.Cmd {
	return exec.CommandContext(context.Background(), "sh", append([]string{"-c", tether, "sh", program}, args...)...)
}

// Says fails the test unless the output has each part, in this order.
func Says(t T, output string, parts ...string) {
	t.Helper()
	rest := output
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing, or out of order, in:\n%s", part, output)
		}
	}
}
