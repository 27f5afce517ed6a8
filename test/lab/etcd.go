package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

// StartRestorableCluster is StartCluster with an etcd of the same release as etcdutl, which RestoreEtcd needs.
func StartRestorableCluster(kinds []Kind, apiserverFlags ...string) (*Cluster, error) {
	return startCluster(kinds, map[string][]string{"etcd": {"etcdutl"}}, apiserverFlags)
}

// SaveEtcd writes a snapshot of the running etcd, by the call that "etcdctl snapshot save" makes.
func (c *Cluster) SaveEtcd(ctx context.Context, path string) error {
	address := c.Env.ControlPlane.Etcd.URL.JoinPath("/v3/maintenance/snapshot").String()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader("{}"))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for decoder := json.NewDecoder(response.Body); ; {
		var part struct{ Result struct{ Blob []byte } }
		if err := decoder.Decode(&part); errors.Is(err, io.EOF) {
			return nil // A restore checks the hash at the snapshot's end.
		} else if err != nil {
			return fmt.Errorf("reading etcd's snapshot: %w", err)
		}
		if _, err := file.Write(part.Result.Blob); err != nil {
			return err
		}
	}
}

// RestoreEtcd puts a snapshot back as docs/guides/lifecycle.md advises. It calls meanwhile while the cluster is down.
func (c *Cluster) RestoreEtcd(ctx context.Context, path string, meanwhile func()) error {
	etcdutl, err := Program("etcdutl", "etcd")
	if err != nil {
		return err
	}
	etcd := c.Env.ControlPlane.Etcd
	return c.withoutAPIServer(func() error {
		meanwhile()
		if err := errors.Join(etcd.Stop(), os.RemoveAll(etcd.DataDir)); err != nil {
			return err
		}
		said, err := exec.CommandContext(ctx, etcdutl, "snapshot", "restore", path, "--data-dir", etcd.DataDir,
			"--bump-revision", "1000000000", "--mark-compacted").CombinedOutput()
		if err != nil {
			return fmt.Errorf("etcdutl: %w\n%s", err, said)
		}
		return etcd.Start()
	})
}
