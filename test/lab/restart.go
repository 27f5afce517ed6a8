package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// RestartAPIServer stops the API server, and starts it again on the same address,
// certificates and etcd.
func (c *Cluster) RestartAPIServer() error { return c.withoutAPIServer(func() error { return nil }) }

// BackUpEtcd copies the cluster's etcd, and returns the function that puts the copy
// back. The cluster is down during each.
func (c *Cluster) BackUpEtcd(t T) (restore func()) {
	t.Helper()
	etcd, backup := c.Env.ControlPlane.Etcd, t.TempDir()
	copyWhileDown := func(to, from string) {
		Check(t, c.withoutAPIServer(func() error {
			return errors.Join(etcd.Stop(), os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)), etcd.Start())
		}))
	}
	copyWhileDown(backup, etcd.DataDir)
	return func() { copyWhileDown(etcd.DataDir, backup) }
}

func (c *Cluster) withoutAPIServer(do func() error) error {
	apiserver := c.Env.ControlPlane.APIServer
	// envtest removes a folder of its own making when it stops.
	kept := filepath.Join(c.dir, "certificates")
	if apiserver.CertDir != kept {
		if err := os.CopyFS(kept, os.DirFS(apiserver.CertDir)); err != nil {
			return err
		}
	}
	if err := apiserver.Stop(); err != nil {
		return fmt.Errorf("stopping the API server: %w", err)
	}
	if err := do(); err != nil {
		return err
	}
	// It now competes with whatever the test is running.
	apiserver.CertDir, apiserver.StartTimeout = kept, 10*time.Minute
	return apiserver.Start()
}
