// Package lab runs real servers on loopback for the tests, the demo and the
// benchmarks: a Kubernetes control plane, NATS, and the sexton binary itself.
package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/gofrs/flock"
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

// Binary returns the path of sexton, built from this tree. It has the race
// detector if the caller has. SEXTON_TEST_BINARY names another to test instead.
var Binary = sync.OnceValues(func() (string, error) {
	if other := os.Getenv("SEXTON_TEST_BINARY"); other != "" {
		return other, nil
	}
	dir := filepath.Join(Root(), "bin", "test")
	path := filepath.Join(dir, fmt.Sprint("sexton-race-", raceDetector))
	return path, once(dir, "go", "build", fmt.Sprint("-race=", raceDetector), "-ldflags=-s -w", "-o", path, "./cmd/sexton")
})

// once runs a build while holding a lock, as several test packages may ask at once.
func once(dir, program string, args ...string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	build := exec.CommandContext(context.Background(), program, args...)
	build.Dir, build.Stdout, build.Stderr = Root(), os.Stderr, os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("%s: %w", build, err)
	}
	return nil
}
