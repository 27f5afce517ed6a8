package plugin

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestKubectlRunsThePluginWhichNamesItselfSo(t *testing.T) {
	t.Parallel()
	kubectl, err := lab.Program("kubectl")
	lab.Check(t, err)
	u := administrator(t)
	help, err := lab.RunBinary(kubectl, append(u.env, "PATH="+filepath.Dir(u.binary)), "sexton", "--help")
	lab.Check(t, err)
	says(t, help, "kubectl sexton [command]")
	for _, command := range []string{"why", "scan", "plan", "release", "pause", "tasks", "rbac"} {
		help += u.run(command, "--help")
	}
	if bare := regexp.MustCompile(`(?m)(^ *|")sexton [a-z].*`).FindString(help); bare != "" {
		t.Errorf("the help says %s", bare)
	}
	u.refused(`kubectl sexton: App nowhere/none does not exist; "kubectl sexton scan" finds`, "plan", "app/none", "-n", "nowhere")
	u.refused(`start "kubectl sexton run", or pass --sexton-server`, "tasks")
}

func TestConnectionFlagsChooseTheClusterAndTheUser(t *testing.T) {
	t.Parallel()
	app := cluster.Use(t).Create(lab.App, lab.Name("flags")+"/shop")
	plan := func(flags ...string) []string {
		return append([]string{"plan", "app/shop", "-n", app.Namespace}, flags...)
	}
	admin, nobody := administrator(t), newUser(t, os.DevNull)
	nobody.refused("no kubeconfig was found", plan()...)
	says(t, nobody.run(plan("--kubeconfig", admin.kubeconfig)...), app.String())
	admin.refused(`User "mallory" cannot`, plan("--as", "mallory")...)
	says(t, admin.run(plan("--as", "mallory", "--as-group", "system:masters")...), app.String())

	admin.edit(func(c *clientcmdapi.Config) {
		c.Contexts["prod"], c.CurrentContext = c.Contexts[c.CurrentContext], ""
	})
	says(t, admin.run(plan("--context", "prod")...), app.String())
	admin.refused(`"staging" does not exist`, plan("--context", "staging")...)
	admin.refused("--context is empty", plan("--context", "")...)
	// A command that only calls a server must not seem to obey them.
	admin.refused("unknown flag: --context", "approve", "--all", "--context", "prod")
	admin.refused("--context=prod needs --direct", "release", "app/shop", "--finalizer", "a", "--context", "prod")
}

// listener refuses every request, and keeps the credentials and the path of the latest.
func listener(t *testing.T) (url string, latest func() string) {
	var seen atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen.Store(r.Header.Get("Authorization") + " " + r.URL.Path)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, func() string { return fmt.Sprint(seen.Load()) }
}

func TestServerAndTokenAreKubectlsOnlyToThePlugin(t *testing.T) {
	t.Parallel()
	url, latest := listener(t)
	u := newUser(t, os.DevNull)
	u.refused("", "plan", "app/shop", "-s", url, "--token", "t0ken", "--insecure-skip-tls-verify")
	says(t, latest(), "Bearer t0ken /api")

	u.env = append(u.env, "SEXTON_TOKEN=t0ken")
	// Only Sexton's own client gives this advice.
	u.refused("pass that one in --ca-file", "tasks", "--sexton-server", url)
	_, err := lab.Run(u.env, "why", "k3vq", "--server", url)
	says(t, fmt.Sprint(err), "pass that one in --ca-file")
	_, err = lab.Run(u.env, "why", "k3vq", "--token", "t0ken")
	says(t, fmt.Sprint(err), "unknown flag: --token")
}

func TestAKubeconfigWithAnOIDCProviderSendsItsToken(t *testing.T) {
	t.Parallel()
	url, latest := listener(t)
	claims := fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(time.Hour).Unix())
	token := "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".c2ln"
	u := administrator(t)
	u.edit(func(c *clientcmdapi.Config) {
		context := c.Contexts[c.CurrentContext]
		c.Clusters[context.Cluster] = &clientcmdapi.Cluster{Server: url, InsecureSkipTLSVerify: true}
		c.AuthInfos[context.AuthInfo] = &clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{
			Name: "oidc", Config: map[string]string{"idp-issuer-url": url, "client-id": "kubectl", "id-token": token},
		}}
	})
	u.refused("", "plan", "app/shop")
	says(t, latest(), "Bearer "+token+" /api")
}

func TestTheContextsNamespaceCounts(t *testing.T) {
	t.Parallel()
	h, u := cluster.Use(t), administrator(t)
	name := lab.Name("shop")
	east, west := h.Create(lab.App, lab.Name("east")+"/"+name), h.Create(lab.App, lab.Name("west")+"/"+name)
	u.refused("ambiguous", "plan", "app/"+name)
	u.edit(func(c *clientcmdapi.Config) { c.Contexts[c.CurrentContext].Namespace = west.Namespace })
	says(t, u.run("plan", "app/"+name), "If "+west.String(), "also fits "+east.String())
	says(t, u.run("plan", "app/"+name, "-n", east.Namespace), "If "+east.String())
	u.refused("ambiguous", "plan", "app/"+name, "-A")
	// What changes something never strays from that namespace.
	west.Remove()
	says(t, u.run("plan", "app/"+name), "If "+east.String())
	u.refused(west.String()+" (apps.example.com) does not exist", "release", "app/"+name, "--finalizer", "a", "--direct")
}

func TestTwoKindsThatShareANameAreBothSearched(t *testing.T) {
	t.Parallel()
	h, u, namespace := cluster.Use(t), administrator(t), lab.Name("fleet")
	h.Create(lab.CAPICluster, namespace+"/capi")
	h.Create(lab.FleetCluster, namespace+"/fleet")
	says(t, u.run("why", "cluster/capi", "-n", namespace), "clusters.cluster.x-k8s.io")
	says(t, u.run("why", "cluster/fleet", "-n", namespace), "clusters.fleet.cattle.io")

	both := []lab.Object{stuck(h, lab.CAPICluster, namespace+"/both"), stuck(h, lab.FleetCluster, namespace+"/both")}
	u.refused("ambiguous; add the type's group", release("cluster/both", "-n", namespace)...)
	u.run(release("cluster.fleet.cattle.io/both", "-n", namespace)...)
	stillHeld(t, both[0])
	lab.Gone(both[1])
}

func TestRightsInOneNamespaceAreEnough(t *testing.T) {
	t.Parallel()
	h, namespace := cluster.Use(t), lab.Name("team")
	app := stuck(h, lab.App, namespace+"/shop")
	u := tenant(t, h, namespace, "[{apiGroups: [example.com], resources: [apps], verbs: [get]}]")
	says(t, u.run("why", "app/shop"), app.String(), lab.AgentFinalizer)
	says(t, u.run("why", "app/none"), "only "+namespace+" was searched", "does not exist")
	u.refused("forbidden", "plan", "app/shop", "-n", "default")
}

func TestOneMissingKubeconfigLeavesTheOtherHubs(t *testing.T) {
	t.Parallel()
	app, u := cluster.Use(t).Create(lab.App, lab.Name("hubs")+"/shop"), administrator(t)
	config := lab.WriteFile(t, "sexton.yaml", fmt.Sprintf(
		"{version: 1, hubs: [{name: us, kubeconfig: missing}, {name: eu, kubeconfig: %s}], rules: [{preset: ocm}]}", u.kubeconfig))
	plan := func(flags ...string) []string {
		return append([]string{"plan", "-c", config, "app/shop", "-n", app.Namespace}, flags...)
	}
	says(t, u.run(plan()...), "Left out: hub us", app.String()+" on hub eu")
	u.refused("missing: no such file", plan("--hub", "us")...)
	u.refused("pass --hub", plan("--kubeconfig", u.kubeconfig)...)
	says(t, u.run(plan("--hub", "us", "--kubeconfig", u.kubeconfig)...), app.String()+" on hub us")
}

// This test is not parallel, as it changes which types the cluster has.
func TestOnlyPresetsWithWorkToDoFit(t *testing.T) {
	h, u := cluster.Use(t), administrator(t)
	expect := func(want string) {
		t.Helper()
		printed, err := lab.RunBinary(u.binary, u.env, "scan", "-o", "json")
		lab.Check(t, err)
		var result struct {
			Hubs []struct {
				Presets []struct {
					Preset string
					Fits   bool
				}
			}
		}
		lab.Check(t, json.Unmarshal([]byte(printed), &result))
		var fitting []string
		for _, fit := range result.Hubs[0].Presets {
			if fit.Fits {
				fitting = append(fitting, fit.Preset)
			}
		}
		if got := strings.Join(fitting, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	// Cluster API is there without Flux, and Fleet's Clusters without its BundleDeployments.
	node := h.Create(lab.Node, lab.Name("node"), lab.Label("cloud.sap/maintenance-state", "operational"))
	expect("ocm stuck-namespace")
	crd, err := lab.Hypervisor.CRD()
	lab.Check(t, err)
	h.Install(crd)
	expect("hypervisor maintenance-controller ocm stuck-namespace")
	node.Patch(`status: {conditions: [{type: Terminating, status: "True"}]}`, "status")
	expect("gardener hypervisor maintenance-controller ocm stuck-namespace")
}

func TestAPresetThatCannotBeTriedFailsNothing(t *testing.T) {
	t.Parallel()
	h := cluster.Use(t)
	app := h.Create(lab.App, lab.Name("guess")+"/shop")
	h.Grant(everything)
	h.Gateway.Fail(http.StatusServiceUnavailable, func(r lab.Request) bool { return strings.Contains(r.Path, "open-cluster-management") })
	says(t, newUser(t, h.Gateway.Kubeconfig).run("plan", "app/shop", "-n", app.Namespace), "If "+app.String())
}
