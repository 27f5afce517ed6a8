package stress

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sexton-hq/sexton/test/lab"
)

const signedInRule = `
rules:
  - name: signed-in
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/signed-in
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`

func signedInTenant(h *lab.Hub) (owner, dependent lab.Object) {
	owner = h.Create(lab.Tenant, lab.Name("signed-in"))
	owner.WaitFinalizer("sexton.dev/signed-in")
	return owner, h.Create(lab.ConfigMap, owner.Name+"/c")
}

func waitUntilStatusSays(t *testing.T, s *lab.Sexton, words string, says bool) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the status to say %q (%t)", words, says), func() bool {
		status, _ := lab.Run(s.Env, "status")
		return status != "" && strings.Contains(status, words) == says
	})
}

func TestAKubeconfigThatIsReplacedIsReadAgain(t *testing.T) {
	old, stranger, renewed := cluster.Use(t), cluster.Use(t), cluster.Use(t)
	stranger.Gateway.PoseAsAnotherCluster()
	link := filepath.Join(t.TempDir(), "kubeconfig")
	swap := func(target string) {
		lab.Check(t, os.Symlink(target, link+".new"))
		lab.Check(t, os.Rename(link+".new", link))
	}
	s := lab.NewSexton(t, signedInRule, "run")
	s.Env = append(s.Env, "KUBECONFIG="+link)
	roles := lab.Roles(t, "--config", s.ConfigFile)
	for _, h := range []*lab.Hub{old, stranger, renewed} {
		h.Grant(roles...)
	}
	swap(old.Gateway.Kubeconfig)
	s.Start()

	whole, err := os.ReadFile(renewed.Gateway.Kubeconfig)
	lab.Check(t, err)
	slow := lab.WriteFile(t, "kubeconfig", string(whole[:len(whole)/2]))
	swap(slow)
	waitUntilStatusSays(t, s, "the last good one stays in force", true)
	owner, dependent := signedInTenant(old)

	swap(stranger.Gateway.Kubeconfig)
	waitUntilStatusSays(t, s, "--rebind", true)
	owner.Delete()
	old.Gateway.Fail(http.StatusUnauthorized, func(lab.Request) bool { return true })
	swap(slow)
	waitUntilStatusSays(t, s, "the last good one stays in force", true)
	lab.Untouched(dependent)

	lab.Check(t, os.WriteFile(slow, whole, 0o600))
	owner.WaitGone()
	lab.Gone(dependent)
	s.WaitReady()
	waitUntilStatusSays(t, s, "kubeconfig", false)
	if writes := stranger.Gateway.Requests(lab.Writes); len(writes) > 0 {
		t.Errorf("the other cluster got %v", writes)
	}
}

func TestACredentialPluginThatHangsIsShownAndBlocksNoStop(t *testing.T) {
	h, pidFile := cluster.Use(t), filepath.Join(t.TempDir(), "pids")
	hangs := fmt.Sprintf("echo $$ >>%q; exec sleep 120", pidFile)
	script := lab.WriteFile(t, "plugin", hangs)
	config, err := clientcmd.LoadFromFile(h.Gateway.Kubeconfig)
	lab.Check(t, err)
	config.AuthInfos["lab"].Exec = &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1beta1", Command: "sh", Args: []string{script},
	}
	s := h.Prepare(signedInRule)
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	lab.Check(t, clientcmd.WriteToFile(*config, h.Gateway.Kubeconfig))
	const complaint = "the credential plugin sh"
	hang := func() {
		before := strings.Count(s.Log(), "does not answer")
		s.Launch()
		lab.Eventually(t, "a line in the log", func() bool { return strings.Count(s.Log(), "does not answer") > before })
	}

	hang()
	waitUntilStatusSays(t, s, complaint, true)
	if status, body := s.Fetch("/readyz"); status == http.StatusOK || !strings.Contains(body, complaint) {
		t.Errorf("/readyz answers %d: %s", status, body)
	}
	s.Stop()
	pids, err := os.ReadFile(pidFile)
	lab.Check(t, err)
	for line := range strings.FieldsSeq(string(pids)) {
		if pid, _ := strconv.Atoi(line); syscall.Kill(pid, 0) == nil {
			t.Errorf("the plugin %d has outlasted sexton", pid)
		}
	}

	// A corrected kubeconfig does not wait for the plugin of the old one.
	hang()
	config.AuthInfos["lab"].Exec.Args = []string{"-c",
		`echo '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "t"}}'`}
	lab.Check(t, clientcmd.WriteToFile(*config, h.Gateway.Kubeconfig))
	s.WaitReady()
	waitUntilStatusSays(t, s, complaint, false)
	s.Stop()
}
