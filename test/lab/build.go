package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// Binary returns the path of sexton, built from this tree. It has the race
// detector if the caller has. SEXTON_TEST_BINARY names another to test instead.
var Binary = sync.OnceValues(func() (string, error) {
	if other := os.Getenv("SEXTON_TEST_BINARY"); other != "" {
		return other, nil
	}
	dir := filepath.Join(Root(), "bin", "test")
	path := filepath.Join(dir, fmt.Sprint("sexton-race-", raceDetector))
	return path, once(dir, "go", buildArgs(path)...)
})

func buildArgs(output string, flags ...string) []string {
	return slices.Concat([]string{"build", fmt.Sprint("-race=", raceDetector), "-ldflags=-s -w", "-o", output}, flags, []string{"./cmd/sexton"})
}

// Edit replaces the one occurrence of Old in a file of the tree. Without Old, it
// adds the file.
type Edit struct{ File, Old, New string }

// Apply returns the file's edited content.
func (e Edit) Apply(t T) string {
	t.Helper()
	if e.Old == "" {
		return e.New
	}
	source, err := os.ReadFile(filepath.Join(Root(), e.File))
	Check(t, err)
	if count := strings.Count(string(source), e.Old); count != 1 {
		t.Fatalf("%s has %q %d times, not once; point the edit at where that code is now", e.File, e.Old, count)
	}
	return strings.Replace(string(source), e.Old, e.New, 1)
}

// BuildWith builds sexton with at most one edit to each file, and leaves the tree alone.
func BuildWith(t T, edits ...Edit) (binary string) {
	t.Helper()
	edited := map[string]string{}
	for _, edit := range edits {
		edited[filepath.Join(Root(), edit.File)] = WriteFile(t, filepath.Base(edit.File), edit.Apply(t))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": edited})
	Check(t, err)
	binary = filepath.Join(t.TempDir(), "sexton")
	Check(t, build("go", buildArgs(binary, "-overlay", WriteFile(t, "overlay.json", string(overlay)))...))
	return binary
}

// UseBinary has the lab run another build of sexton until the test ends. No other
// test may run meanwhile.
func UseBinary(t T, binary string) {
	usual := Binary
	Binary = func() (string, error) { return binary, nil }
	t.Cleanup(func() { Binary = usual })
}

// once runs a build while holding a lock, as several test packages may ask at once.
func once(dir, program string, args ...string) error {
	lock, err := lockFolder(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	return build(program, args...)
}

// lockFolder makes a folder if need be, and waits until no other process has it locked.
func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, ".lock"))
	return lock, lock.Lock()
}

func build(program string, args ...string) error {
	command := exec.CommandContext(context.Background(), program, args...)
	command.Dir, command.Stdout, command.Stderr = Root(), os.Stderr, os.Stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", command, err)
	}
	return nil
}
