package yamlfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, now := filepath.Join(t.TempDir(), "file"), make(chan os.Signal)
		write := func(content string) {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("first")
		var mu sync.Mutex
		var loaded []string
		var problem error
		load := func(content []byte) error {
			mu.Lock()
			defer mu.Unlock()
			if string(content) == "bad" {
				return errors.New("bad")
			}
			loaded = append(loaded, string(content))
			return nil
		}
		go Follow(t.Context(), path, now, load, func(err error) {
			mu.Lock()
			defer mu.Unlock()
			problem = err
		})
		expect := func(what string, polls time.Duration, failing bool, want ...string) {
			t.Helper()
			time.Sleep(polls * pollEvery)
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(loaded, want) || (problem != nil) != failing {
				t.Errorf("%s: loaded %q, and the problem is %v", what, loaded, problem)
			}
			loaded = nil
		}

		expect("the file may have changed since its first reading", 2, false, "first")
		expect("nothing changes", 10, false)
		write("half")
		expect("a file that is being written", 1, false)
		write("half and the rest")
		expect("the whole file", 2, false, "half and the rest")
		write("bad")
		expect("a mistake", 2, true)
		write("signalled")
		now <- syscall.SIGHUP
		expect("a signal", 0, false, "signalled")
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		expect("the file is gone", 2, true)
		write("back")
		expect("the file is back", 2, false, "back")
	})
}

func TestADigestCountsOnlyWhatAFileSays(t *testing.T) {
	digest := func(content string) string { return BuiltIn(content).Digest() }
	const file = "{a: [x, y], b: {c: d}, e: null}"
	if digest(file) != digest("# why\nb:\n  c: 'd'\ne: null\na: [x, y]\n") {
		t.Error("comments, quotes or the order of keys changed the digest")
	}
	for _, other := range []string{
		"{a: [y, x], b: {c: d}, e: null}", "{a: [x, y], b: {d: c}, e: null}",
		"{a: [x y], b: {c: d}, e: null}", "{a: [x, y], b: {c: d}, e: 'null'}",
	} {
		if digest(file) == digest(other) {
			t.Errorf("%s has the digest of %s", other, file)
		}
	}
}
