package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// RestartAPIServer stops the API server, and starts it again on the same address,
// certificates and etcd. Open watches delay the stop by a minute, unless the cluster
// was started with shutdown-watch-termination-grace-period.
func (c *Cluster) RestartAPIServer() error {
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
	// It now competes with whatever the test is running.
	apiserver.CertDir, apiserver.StartTimeout = kept, 10*time.Minute
	return apiserver.Start()
}

// Running reports whether the process has been started and has not exited.
func (s *Sexton) Running() bool { return s.process != nil && !isClosed(s.exited) }
