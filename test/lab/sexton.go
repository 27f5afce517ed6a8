package lab

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Sexton is the real binary as a server process.
type Sexton struct {
	// ConfigFile, DataDir, Args and Env may be changed between starts.
	ConfigFile, DataDir string
	// Args is the command and its flags, less --config, --data-dir and --listen.
	Args []string
	Env  []string
	// Binary, if set, is run in place of this tree's build, by the next start and by CLI.
	Binary string
	// URL is where the running process listens.
	URL string

	t       T
	logFile string
	process *exec.Cmd
	exited  chan struct{}
}

// Run starts "sexton run" on the hub with exactly the roles that "sexton rbac"
// prints, and waits until it is ready. config lacks only its version.
func (h *Hub) Run(config string, flags ...string) *Sexton {
	h.t.Helper()
	s := h.Prepare(config, flags...)
	h.Grant(Roles(h.t, append([]string{"--config", s.ConfigFile}, flags...)...)...)
	s.Start()
	return s
}

// Prepare is Run without the roles and the start.
func (h *Hub) Prepare(config string, flags ...string) *Sexton {
	h.t.Helper()
	s := NewSexton(h.t, config, append([]string{"run"}, flags...)...)
	s.Env = append(s.Env, "KUBECONFIG="+h.Gateway.Kubeconfig)
	return s
}

// NewSexton prepares a process of any part. It knows only the hubs in its config.
func NewSexton(t T, config string, args ...string) *Sexton {
	t.Helper()
	dir := t.TempDir()
	s := &Sexton{
		t: t, Args: args, Env: []string{"XDG_STATE_HOME=" + dir},
		ConfigFile: filepath.Join(dir, "sexton.yaml"), DataDir: filepath.Join(dir, "data"), logFile: filepath.Join(dir, "log"),
	}
	s.Configure(config)
	t.Cleanup(func() {
		s.Kill()
		log := s.Log()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("sexton raced or panicked")
		}
		if t.Failed() {
			t.Logf("the log of sexton %s:\n%s", strings.Join(s.Args, " "), log[max(0, len(log)-20_000):])
		}
	})
	return s
}

// Configure replaces the configuration file.
func (s *Sexton) Configure(config string) {
	s.t.Helper()
	Check(s.t, os.WriteFile(s.ConfigFile, []byte("version: 1\n"+config), 0o600))
}

// Reload replaces the running process's configuration, and waits until that is in force.
func (s *Sexton) Reload(config string) {
	s.t.Helper()
	const reloaded = "reloaded the configuration"
	before := strings.Count(s.Log(), reloaded)
	s.Configure(config)
	s.Signal(syscall.SIGHUP)
	Eventually(s.t, "sexton to reload", func() bool { return strings.Count(s.Log(), reloaded) > before })
}

// environment keeps the user's own clusters, clouds and servers out of reach.
func environment(more []string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + os.DevNull, "GORACE=atexit_sleep_ms=0"}, more...)
}

// Start starts the process, and waits until it is ready.
func (s *Sexton) Start() {
	s.t.Helper()
	s.Launch()
	s.WaitReady()
}

func (s *Sexton) binary() string {
	s.t.Helper()
	if s.Binary != "" {
		return s.Binary
	}
	binary, err := Binary()
	Check(s.t, err)
	return binary
}

var listening = regexp.MustCompile(`listen=(\S+)`)

// Launch starts the process, and waits only until it listens or has exited.
func (s *Sexton) Launch() {
	s.t.Helper()
	binary := s.binary()
	log, err := os.OpenFile(s.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(s.t, err)
	defer log.Close()
	before := len(s.Log())
	args := slices.Concat(s.Args[:1], []string{"--config", s.ConfigFile, "--data-dir", s.DataDir, "--listen", "127.0.0.1:0"}, s.Args[1:])
	process, exited := Command(binary, args...), make(chan struct{})
	process.Env, process.Stdout, process.Stderr = environment(s.Env), log, log
	Check(s.t, process.Start())
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait() // ExitCode reports it.
		close(exited)
	}()
	Eventually(s.t, "sexton to listen", func() bool {
		match := listening.FindStringSubmatch(s.Log()[before:])
		if match != nil {
			s.URL = match[1]
		}
		return match != nil || isClosed(exited)
	})
}

// WaitReady waits until /readyz passes.
func (s *Sexton) WaitReady() {
	s.t.Helper()
	status, problems := 0, ""
	defer func() {
		if status != http.StatusOK {
			s.t.Logf("/readyz of sexton %s at %s: %d %s", s.Args[0], s.URL, status, problems)
		}
	}()
	Eventually(s.t, "sexton to be ready", func() bool {
		if isClosed(s.exited) {
			s.t.Fatalf("sexton exited")
		}
		status, problems = s.Fetch("/readyz")
		return status == http.StatusOK
	})
}

// PID returns the running process's ID.
func (s *Sexton) PID() int { return s.process.Process.Pid }

// Running reports whether the process has been started and has not exited.
func (s *Sexton) Running() bool { return s.process != nil && !isClosed(s.exited) }

// Signal sends the process a signal, if it is running.
func (s *Sexton) Signal(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal) // It has exited.
	}
}

// Kill is kill -9.
func (s *Sexton) Kill() {
	if s.Signal(syscall.SIGKILL); s.process != nil {
		<-s.exited
	}
}

// Stop asks the process to stop, and expects a clean exit.
func (s *Sexton) Stop() {
	s.t.Helper()
	if s.Signal(syscall.SIGTERM); s.ExitCode() != 0 {
		s.t.Fatalf("sexton did not stop cleanly")
	}
}

// ExitCode waits for the process to exit.
func (s *Sexton) ExitCode() int {
	s.t.Helper()
	Eventually(s.t, "sexton to exit", func() bool { return isClosed(s.exited) })
	return s.process.ProcessState.ExitCode()
}

// Log returns what the process has printed, over all its starts.
func (s *Sexton) Log() string {
	content, _ := os.ReadFile(s.logFile)
	return string(content)
}

// Fetch gets a path without a token. The status is 0 if nothing answered.
func (s *Sexton) Fetch(path string) (status int, body string) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+path, nil)
	Check(s.t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}
