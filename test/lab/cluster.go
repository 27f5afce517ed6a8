package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/gofrs/flock"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Cluster is a real kube-apiserver with its etcd, and no controllers.
type Cluster struct {
	// Config and Client have an administrator's rights.
	Config *rest.Config
	Client dynamic.Interface
	Env    *envtest.Environment

	dir string
}

// Program returns the path of a control-plane program, and builds it if need be. It is
// from a folder that also has its companions, so their versions fit.
func Program(name string, companions ...string) (string, error) {
	lock := flock.New(filepath.Join(Root(), "test", "controlplane", "build.sh"), flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	build := exec.CommandContext(context.Background(), lock.Path(), append(companions, name)...)
	build.Stderr = os.Stderr
	dir, err := build.Output()
	if err != nil {
		return "", fmt.Errorf("building %s: %w", name, err)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), name), nil
}

// StartCluster starts a control plane with these kinds installed. apiserverFlags
// are further flags, each as "name=value".
func StartCluster(kinds []Kind, apiserverFlags ...string) (*Cluster, error) {
	return startCluster(kinds, nil, apiserverFlags)
}

func startCluster(kinds []Kind, companions map[string][]string, apiserverFlags []string) (_ *Cluster, err error) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	c := &Cluster{Env: &envtest.Environment{
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 3 * time.Minute, ControlPlaneStopTimeout: time.Minute,
		CRDInstallOptions: envtest.CRDInstallOptions{MaxTime: Patience},
	}}
	if c.dir, err = os.MkdirTemp("", "sexton-lab-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Stop())
		}
	}()
	apiserver := c.Env.ControlPlane.GetAPIServer()
	c.Env.ControlPlane.Etcd = &envtest.Etcd{DataDir: filepath.Join(c.dir, "etcd-data")}
	for name, path := range map[string]*string{"kube-apiserver": &apiserver.Path, "etcd": &c.Env.ControlPlane.Etcd.Path} {
		if *path, err = c.tethered(name, companions[name]...); err != nil {
			return nil, err
		}
	}
	apiserver.Address = "127.0.0.1"
	for _, flag := range append([]string{"bind-address=127.0.0.1", "advertise-address=127.0.0.1", "endpoint-reconciler-type=none",
		// Or open watches would delay a stop by a minute.
		"shutdown-watch-termination-grace-period=1s"}, apiserverFlags...) {
		name, value, _ := strings.Cut(flag, "=")
		apiserver.Configure().Set(name, value)
	}
	for _, kind := range kinds {
		crd, err := kind.CRD()
		if err != nil {
			return nil, err
		}
		c.Env.CRDs = append(c.Env.CRDs, crd)
	}
	if c.Config, err = c.Env.Start(); err != nil {
		return nil, fmt.Errorf("starting the control plane: %w", err)
	}
	c.Config.QPS, c.Config.WarningHandler = -1, rest.NoWarnings{}
	c.Client, err = dynamic.NewForConfig(c.Config)
	return c, err
}

// tethered returns a script that runs the program as Command would.
func (c *Cluster) tethered(name string, companions ...string) (string, error) {
	program, err := Program(name, companions...)
	if err != nil {
		return "", err
	}
	script := filepath.Join(c.dir, name)
	content := fmt.Sprintf("#!/bin/sh\nset -- '%s' \"$@\"\n%s\n", program, tether)
	return script, os.WriteFile(script, []byte(content), 0o700)
}

// Stop ends the servers and removes their files.
func (c *Cluster) Stop() error { return errors.Join(c.Env.Stop(), os.RemoveAll(c.dir)) }

// NewCluster starts a cluster that lasts as long as one test.
func NewCluster(t T, kinds ...Kind) *Cluster {
	t.Helper()
	c, err := StartCluster(kinds)
	Check(t, err)
	t.Cleanup(func() { Check(t, c.Stop()) })
	return c
}

// Main is the body of a TestMain whose tests share one cluster, one after another.
func Main(m interface{ Run() int }, shared **Cluster, kinds ...Kind) {
	_, err := Binary()
	if err == nil {
		*shared, err = StartCluster(kinds)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if err := (*shared).Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}
