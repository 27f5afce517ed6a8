package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Daemon is a server from one of Debian's Prometheus packages, on loopback.
type Daemon struct {
	URL string

	t       T
	program string
	args    []string
	logFile string
	process *exec.Cmd
}

// StartDaemon starts a program that takes --web.listen-address and serves /-/ready.
func StartDaemon(t T, program string, args ...string) *Daemon {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("this test needs Debian's package %s: %v", program, err)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	Check(t, err)
	address := listener.Addr().String()
	Check(t, listener.Close())
	d := &Daemon{
		URL: "http://" + address, t: t, program: program, args: append(args, "--web.listen-address="+address),
		logFile: filepath.Join(t.TempDir(), "log"),
	}
	t.Cleanup(func() {
		if d.Stop(); t.Failed() {
			log, _ := os.ReadFile(d.logFile)
			t.Logf("the log of %s:\n%s", program, log)
		}
	})
	d.Start()
	return d
}

// Start starts the server again after Stop, at the same address.
func (d *Daemon) Start() {
	d.t.Helper()
	log, err := os.OpenFile(d.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(d.t, err)
	defer log.Close()
	process := Command(d.program, d.args...)
	process.Env, process.Stdout, process.Stderr = environment(nil), log, log
	Check(d.t, process.Start())
	d.process = process
	Eventually(d.t, d.program+" to be ready", func() bool {
		_, err := d.ask(http.MethodGet, "/-/ready", "")
		return err == nil
	})
}

// Stop ends the server cleanly, so that it saves what it has.
func (d *Daemon) Stop() {
	if d.process != nil {
		_ = d.process.Process.Signal(syscall.SIGTERM) // It may have exited.
		_ = d.process.Wait()
		d.process = nil
	}
}

func (d *Daemon) ask(method, path, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, d.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// Prometheus is a real one.
type Prometheus struct{ *Daemon }

// StartPrometheus starts one with this configuration and any further flags.
func StartPrometheus(t T, config string, flags ...string) Prometheus {
	t.Helper()
	return Prometheus{StartDaemon(t, "prometheus",
		append(flags, "--config.file="+WriteFile(t, "prometheus.yaml", config), "--storage.tsdb.path="+t.TempDir())...)}
}

// Sample is one series of an instant query's result.
type Sample struct {
	Labels map[string]string `json:"metric"`
	// Value is the query's time and the value.
	Value [2]json.Number `json:"value"`
}

// Query evaluates PromQL for now.
func (p Prometheus) Query(query string) []Sample {
	p.t.Helper()
	answer, err := p.ask(http.MethodGet, "/api/v1/query?query="+url.QueryEscape(query), "")
	Check(p.t, err)
	var decoded struct{ Data struct{ Result []Sample } }
	Check(p.t, json.Unmarshal(answer, &decoded))
	return decoded.Data.Result
}

// Pushgateway is a real one. Its groups outlast Stop and Start.
type Pushgateway struct{ *Daemon }

// StartPushgateway starts an empty one.
func StartPushgateway(t T) Pushgateway {
	t.Helper()
	return Pushgateway{StartDaemon(t, "prometheus-pushgateway", "--persistence.file="+filepath.Join(t.TempDir(), "groups"))}
}

// Push replaces the group with a key such as "job/a/name/b" by these lines.
func (p Pushgateway) Push(key, lines string) {
	p.t.Helper()
	_, err := p.ask(http.MethodPut, "/metrics/"+key, lines+"\n")
	Check(p.t, err)
}

// Scrape returns the gateway's metrics as text.
func (p Pushgateway) Scrape() string {
	p.t.Helper()
	answer, err := p.ask(http.MethodGet, "/metrics", "")
	Check(p.t, err)
	return string(answer)
}
