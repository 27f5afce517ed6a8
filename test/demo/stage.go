package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sexton-hq/sexton/test/lab"
)

// stage is what a scene plays on. It is the lab's T, and the narrator.
type stage struct {
	hub      *lab.Hub
	failed   atomic.Bool
	cleanups []func()
}

// perform plays a scene, cleans up after it, and reports whether it went well.
func perform(cluster *lab.Cluster, play func(*stage)) bool {
	s := &stage{}
	apart(func() {
		s.hub = cluster.Use(s)
		play(s)
	})
	for _, cleanup := range slices.Backward(s.cleanups) {
		apart(cleanup)
	}
	return !s.Failed()
}

// apart runs work in a goroutine that Fatalf may end.
func apart(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	<-done
}

// say tells the viewer what happens next.
func (s *stage) say(format string, args ...any) { fmt.Printf("\n# "+format+"\n", args...) }

// command shows a sexton command with its output, and returns that.
func (s *stage) command(sexton *lab.Sexton, args ...string) string {
	fmt.Println("$ sexton", strings.Join(args, " "))
	out := sexton.CLI(args...)
	fmt.Print(out)
	return out
}

// follow shows the log as it grows. The function that it returns waits until all
// that is in the log by then has been shown, and stops.
func (s *stage) follow(sexton *lab.Sexton, args ...string) (stop func()) {
	args = append([]string{"events"}, args...)
	fmt.Println("$ sexton", strings.Join(args, " "), "--follow")
	binary, err := lab.Binary()
	lab.Check(s, err)
	command := lab.Command(binary, append(args, "--follow", "--data-dir", sexton.DataDir)...)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH")}, sexton.Env...)
	out, err := command.StdoutPipe()
	lab.Check(s, err)
	lab.Check(s, command.Start())
	var shown atomic.Int64
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); shown.Add(1) {
			fmt.Println(lines.Text())
		}
	}()
	return func() {
		logged := int64(strings.Count(sexton.CLI(args...), "\n"))
		lab.Eventually(s, "the log to be shown", func() bool { return shown.Load() >= logged })
		_ = command.Process.Kill()
		_ = command.Wait() // It was killed.
	}
}

func (s *stage) Helper()          {}
func (s *stage) Failed() bool     { return s.failed.Load() }
func (s *stage) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *stage) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *stage) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf("FAILED: "+format, args...)
}

func (s *stage) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *stage) TempDir() string {
	dir, err := os.MkdirTemp("", "sexton-demo-")
	lab.Check(s, err)
	s.Cleanup(func() { lab.Check(s, os.RemoveAll(dir)) })
	return dir
}
