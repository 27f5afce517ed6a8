//go:build deploy

// Package deploy checks the chart, the compose file, the alerts and the dashboard.
// It needs no container engine: each container's command runs as a plain process.
// test/deploy/run.sh provides the programs that it calls.
package deploy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

var monitoringKinds = []lab.Kind{
	{Group: "monitoring.coreos.com", Version: "v1", Plural: "servicemonitors", Kind: "ServiceMonitor", Namespaced: true},
	{Group: "monitoring.coreos.com", Version: "v1", Plural: "prometheusrules", Kind: "PrometheusRule", Namespaced: true},
}

func TestMain(m *testing.M) {
	lab.Main(m, &cluster, slices.Concat(lab.OCM, monitoringKinds, []lab.Kind{lab.Tenant})...)
}

// tool runs a program in the repository's root, away from the user's own clusters
// and settings. An error holds what it printed.
func tool(t *testing.T, env []string, program string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("%v; run these tests through test/deploy/run.sh", err)
	}
	// The test's own context has ended by the time its cleanups run.
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	var out, complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}, env...)
	command.Dir, command.Stdout, command.Stderr = lab.Root(), &out, &complaints
	if err := command.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", command, err, &out, &complaints)
	}
	return out.String(), nil
}

func mustRun(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	out, err := tool(t, env, program, args...)
	lab.Check(t, err)
	return out
}

// read returns a file, by its path from the repository's root unless that is absolute.
func read(t *testing.T, path string) string {
	t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(lab.Root(), path)
	}
	content, err := os.ReadFile(path)
	lab.Check(t, err)
	return string(content)
}

// fetch gets a URL. The status is 0 if nothing answered.
func fetch(client *http.Client, url string) (status int, body string) {
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err.Error()
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body) // A short body fails the caller's check.
	return response.StatusCode, string(content)
}

// relocate maps what a container sees to this machine: each mount to its source,
// and the port on every interface to a free one on loopback.
func relocate(mounts map[string]string, values []string) []string {
	pairs := []string{"--listen=:8470", "--listen=127.0.0.1:0"}
	for target, source := range mounts {
		pairs = append(pairs, target, source)
	}
	moved := make([]string, len(values))
	for i, value := range values {
		moved[i] = strings.NewReplacer(pairs...).Replace(value)
	}
	return moved
}

// cleanUpACluster deletes one of two clusters, and expects just its dependents to go.
func cleanUpACluster(h *lab.Hub, api *lab.Sexton) {
	owner, neighbour := h.Create(lab.ManagedCluster, lab.Name("cluster")), h.Create(lab.ManagedCluster, lab.Name("cluster"))
	dependents, others := h.Fill(owner.Name, 2), h.Fill(neighbour.Name, 1)
	owner.WaitFinalizer(lab.OCMFinalizer)
	owner.Delete()
	api.WaitTask(owner, apiv1.Done, "")
	lab.Gone(append(dependents, owner)...)
	lab.Untouched(append(others, neighbour)...)
}
