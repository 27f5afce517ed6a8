package lab

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Some of kube-controller-manager's controllers.
const (
	GarbageCollector    = "garbage-collector-controller"
	NamespaceController = "namespace-controller"
	ClaimProtection     = "persistentvolumeclaim-protection-controller"
	VolumeProtection    = "persistentvolume-protection-controller"
	VolumeBinder        = "persistentvolume-binder-controller"
)

// StartControllers runs the real kube-controller-manager with only these controllers,
// until stop is called. flags are further ones of its own, as "--name=value".
func (c *Cluster) StartControllers(controllers []string, flags ...string) (stop func() error, _ error) {
	program, err := Program("kube-controller-manager")
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(c.dir, Name("controllers")+".kubeconfig")
	if err := os.WriteFile(kubeconfig, c.Env.KubeConfig, 0o600); err != nil {
		return nil, err
	}
	manager := Command(program, append([]string{
		"--controllers=" + strings.Join(controllers, ","), "--kubeconfig=" + kubeconfig,
		"--leader-elect=false", "--secure-port=0",
	}, flags...)...)
	if err := manager.Start(); err != nil {
		return nil, err
	}
	return func() error {
		killed := manager.Process.Kill()
		_ = manager.Wait() // It was killed.
		return errors.Join(killed, os.Remove(kubeconfig))
	}, nil
}

// RunControllers is StartControllers until the test ends, with no limit on their requests.
// The namespace controller begins 5 s after a deletion, and the garbage collector learns of
// a new type within 30 s, so install CRDs first.
func (c *Cluster) RunControllers(t T, controllers ...string) {
	t.Helper()
	stop, err := c.StartControllers(controllers, "--kube-api-qps=100000", "--kube-api-burst=100000")
	Check(t, err)
	t.Cleanup(func() { Check(t, stop()) })
}
