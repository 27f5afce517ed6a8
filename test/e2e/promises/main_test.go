// Package promises holds today's build to what each release promised: that a program or a
// configuration written against it keeps working, and that what it stored opens whole.
//
// The tests know Sexton only as its users do, so they import nothing from internal.
package promises

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// releases has the full commit hash of every release, oldest first.
var releases = []string{
	"2c2487b17e0f63538b3979051e787beee7724a7a",
}

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Main(m, &cluster, slices.Concat(lab.OCM, lab.Fleet, []lab.Kind{lab.Tenant, lab.Hypervisor})...)
}

// forEachRelease runs a subtest for each release, and gives it that release's build and today's.
func forEachRelease(t *testing.T, test func(t *testing.T, released, today lab.Build)) {
	binary, err := lab.Binary()
	lab.Check(t, err)
	today := lab.Build{Source: lab.Root(), Binary: binary}
	for _, commit := range releases {
		t.Run(commit[:7], func(t *testing.T) { test(t, buildRelease(t, commit), today) })
	}
}

// buildRelease skips the test if the release's source is not at hand. In CI that is a failure, or
// a shallow checkout would turn every promise off unnoticed.
func buildRelease(t *testing.T, commit string) lab.Build {
	build, err := lab.BuildRelease(commit)
	if errors.Is(err, lab.ErrNotInHistory) {
		stop := t.Skipf
		if os.Getenv("CI") == "true" {
			stop = t.Fatalf
		}
		stop("This test builds the release %s. Run \"git fetch --unshallow\" in a shallow clone, "+
			"or use a full clone in place of a source archive.\n%v", commit, err)
	}
	lab.Check(t, err)
	return build
}

// run runs a command that needs no server, and returns its output.
func run(t *testing.T, build lab.Build, args ...string) string {
	t.Helper()
	printed, err := lab.RunBinary(build.Binary, []string{"XDG_STATE_HOME=" + stateHome}, args...)
	lab.Check(t, err)
	return printed
}

// stateHome gives --data-dir the same default in every build. Nothing is written there.
const stateHome = "/nonexistent/state"

// sourceFile returns a file of a build's source.
func sourceFile(t *testing.T, build lab.Build, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(build.Source, path))
	lab.Check(t, err)
	return content
}

// testdata returns an absolute path, as commands run in other folders.
func testdata(name string) string {
	return filepath.Join(lab.Root(), "test", "e2e", "promises", "testdata", name)
}
