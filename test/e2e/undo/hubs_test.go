package undo

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sexton-hq/sexton/test/lab"
)

const tokens = `tokens:
  - {name: viewer, role: viewer, token: a-token-for-a-viewer}
  - {name: eu, role: admin, hubs: [eu], token: a-token-for-eu-alone}
  - {name: us, role: admin, hubs: [us], token: a-token-for-us-alone}
  - {name: both, role: admin, hubs: [eu, us], token: a-token-for-both-hubs}
`

func TestCopiesFromAnotherHub(t *testing.T) {
	s := newSite(t)
	eu, us := s.hub, lab.NewCluster(t).Use(t)
	config := func(target string) string {
		return fmt.Sprintf(`
hubs: [{name: eu, kubeconfig: %s}, {name: us, kubeconfig: %s}]
rules:
  - name: tenants
    hubs: [eu]
    watch: {resources: [tenants.example.com], selector: site=%s}
    finalizer: %s
    gc: {targets: [{resource: secrets, hub: %s, namespace: "${owner.name}"}]}
`, eu.Gateway.Kubeconfig, us.Gateway.Kubeconfig, s.name, s.finalizer, target)
	}
	s.Sexton = lab.NewSexton(t, config("us"), "run", "--tokens-file", lab.WriteFile(t, "tokens.yaml", tokens))
	eu.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "eu")...)
	us.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "us")...)
	s.Start()
	owner := s.tenant()
	secret := us.Create(lab.Secret, owner.Name+"/secret")
	done := s.cleanUp(owner)

	// The copies stay those of both hubs, whatever becomes of the rule.
	s.Reload(config("eu"))
	for token, status := range map[string]int{
		"a-token-for-a-viewer": http.StatusForbidden, "a-token-for-eu-alone": http.StatusForbidden, "a-token-for-us-alone": http.StatusNotFound,
	} {
		s.Call(token, http.MethodGet, "/v1/snapshots?task="+done.ID, "").Expect(status)
		s.Call(token, http.MethodPost, "/v1/tasks/"+done.ID+"/undo", "{}").Expect(status)
	}
	for _, query := range []string{"rule=tenants&since=1h", "resource=tenants&name=" + owner.Name} {
		s.Call("a-token-for-eu-alone", http.MethodGet, "/v1/snapshots?"+query, "").Expect(http.StatusForbidden, "also changes a hub that")
		s.Call("a-token-for-both-hubs", http.MethodGet, "/v1/snapshots?"+query, "").Expect(http.StatusOK, `"part":`)
	}

	// Nothing is created until the kubeconfig leads to both clusters.
	expectText(t, s.undoFails(done.ID), "leads to another cluster than hub us", "--hub-context us=")
	lab.Gone(owner, eu.Object(lab.Secret, owner.Name+"/secret"))
	both := clientcmdapi.NewConfig()
	for name, h := range map[string]*lab.Hub{"europe": eu, "america": us} {
		both.Clusters[name] = &clientcmdapi.Cluster{Server: h.Config.Host, CertificateAuthorityData: h.Config.CAData}
		both.AuthInfos[name] = &clientcmdapi.AuthInfo{ClientCertificateData: h.Config.CertData, ClientKeyData: h.Config.KeyData}
		both.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	lab.Check(t, clientcmd.WriteToFile(*both, kubeconfig))
	expectText(t, s.undo(done.ID, "--kubeconfig", kubeconfig, "--context", "europe", "--hub-context", "us=america"),
		secret.String()+" (on hub us)", "Restored 2, present 0, failed 0.")
	secret.Again()
}
