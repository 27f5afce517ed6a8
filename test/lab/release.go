package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Build is one version of Sexton: the folder of its source, and the binary made from that.
type Build struct{ Source, Binary string }

// ErrNotInHistory says that git cannot find a commit, as in a shallow clone or a source archive.
var ErrNotInHistory = errors.New("the commit is not in this copy's history")

// BuildRelease returns the build of a commit, given by its full hash. It is made once, in the
// user's cache folder.
func BuildRelease(commit string) (Build, error) {
	if _, err := Output(Root(), "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		return Build{}, fmt.Errorf("%w: %w", ErrNotInHistory, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return Build{}, err
	}
	dir := filepath.Join(cache, "sexton", "release-"+commit)
	lock, err := lockFolder(dir)
	if err != nil {
		return Build{}, err
	}
	defer lock.Close()

	build := Build{Source: filepath.Join(dir, "source"), Binary: filepath.Join(dir, "sexton")}
	if _, err := os.Stat(build.Binary); err == nil {
		return build, nil
	}
	if err := exportCommit(commit, build.Source); err != nil {
		return Build{}, err
	}
	// The binary gets its name last, so an interrupted build is never taken for a finished one.
	partial := build.Binary + ".partial"
	_, err = Output(build.Source, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", partial, "./cmd/sexton")
	if err != nil {
		return Build{}, err
	}
	return build, os.Rename(partial, build.Binary)
}

// exportCommit replaces a folder with the files of a commit.
func exportCommit(commit, dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o750); err != nil {
		return err
	}
	archive := dir + ".tar"
	defer os.Remove(archive)
	if _, err := Output(Root(), "git", "archive", "--output", archive, commit); err != nil {
		return err
	}
	_, err := Output(dir, "tar", "-xf", archive)
	return err
}

// Output runs a tool such as git or go in a folder, and returns what it prints. An error holds its
// complaints. Go workspaces are turned off, so that the folder's own go.mod applies.
func Output(dir, program string, args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(context.Background(), program, args...)
	command.Dir, command.Stderr = dir, &complaints
	command.Env = append(command.Environ(), "GOWORK=off")
	printed, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, complaints.String())
	}
	return string(printed), nil
}
