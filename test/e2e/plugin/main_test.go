// Package plugin tests Sexton as a person with only a kubeconfig meets it: as a kubectl
// plugin, and freeing objects by hand.
package plugin

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Main(m, &cluster, slices.Concat(lab.OCM, []lab.Kind{lab.App, lab.CAPICluster, lab.FleetCluster})...)
}

// user is a person at a terminal.
type user struct {
	t                        *testing.T
	binary, kubeconfig, home string
	env                      []string
}

func newUser(t *testing.T, kubeconfig string) user {
	binary, err := lab.Binary()
	lab.Check(t, err)
	u := user{t: t, binary: filepath.Join(t.TempDir(), "kubectl-sexton"), kubeconfig: kubeconfig, home: t.TempDir()}
	lab.Check(t, os.Symlink(binary, u.binary))
	u.env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + u.home}
	return u
}

func administrator(t *testing.T) user {
	return newUser(t, lab.WriteFile(t, "kubeconfig", string(cluster.Env.KubeConfig)))
}

// tenant returns a user whose context names a namespace, and who has no rights but these
// rules within it.
func tenant(t *testing.T, h *lab.Hub, namespace, rules string) user {
	name := "owner-of-" + namespace
	account, err := cluster.Env.AddUser(envtest.User{Name: name}, nil)
	lab.Check(t, err)
	kubeconfig, err := account.KubeConfig()
	lab.Check(t, err)
	u := newUser(t, lab.WriteFile(t, "kubeconfig", string(kubeconfig)))
	u.edit(func(c *clientcmdapi.Config) { c.Contexts[c.CurrentContext].Namespace = namespace })
	h.Create(lab.Role, namespace+"/owner", "rules: "+rules)
	h.Create(lab.RoleBinding, namespace+"/owner", fmt.Sprintf("{roleRef: {kind: Role, name: owner}, subjects: [{kind: User, name: %s}]}", name))
	lab.Eventually(t, "the role to apply", func() bool {
		_, err := lab.RunBinary(u.binary, u.env, "plan", "app/none")
		return strings.Contains(err.Error(), "does not exist")
	})
	return u
}

func (u user) edit(change func(*clientcmdapi.Config)) {
	config, err := clientcmd.LoadFromFile(u.kubeconfig)
	lab.Check(u.t, err)
	change(config)
	lab.Check(u.t, clientcmd.WriteToFile(*config, u.kubeconfig))
}

// try runs the plugin, and returns all that it prints.
func (u user) try(args ...string) (string, error) {
	command := lab.Command(u.binary, args...)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH")}, u.env...)
	out, err := command.CombinedOutput()
	return string(out), err
}

// run stops the test unless the plugin succeeds.
func (u user) run(args ...string) string {
	u.t.Helper()
	out, err := u.try(args...)
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", args, err, out)
	}
	return out
}

// refused stops the test unless the plugin fails, and gives this reason.
func (u user) refused(reason string, args ...string) {
	u.t.Helper()
	out, err := u.try(args...)
	if err == nil || !strings.Contains(out, reason) {
		u.t.Fatalf("%s: got %v, want a refusal that says %q\n%s", args, err, reason, out)
	}
}

func says(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Fatalf("%q is missing in:\n%s", part, output)
		}
	}
}
