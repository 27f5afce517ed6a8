//go:build deploy

package deploy

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

const adminToken = "0123456789abcdefghijklmnopqrstuvwxyz0123456789"

func (r *release) createTokens() {
	r.createSecret("tokens", map[string]string{"tokens.yaml": "tokens: [{name: ops, role: admin, token: " + adminToken + "}]"})
}

func TestAllInOneStartsAsADryRunAndKeepsItsTasksOverUpgrades(t *testing.T) {
	h := cluster.Use(t)
	r := newRelease(t, h)
	if notes := r.apply(); !strings.Contains(notes, "ocm is a dry run") {
		t.Errorf("the notes do not say that nothing will change:\n%s", notes)
	}
	p := r.start("sexton")
	p.WaitReady()
	upgrade := func(config string) {
		r.apply(setConfig(t, config))
		before := p
		before.Stop()
		if p = r.start("sexton"); reflect.DeepEqual(p.template, before.template) {
			t.Fatalf("a changed configuration does not replace the pod")
		}
		p.WaitReady()
	}

	owner := h.Create(lab.ManagedCluster, lab.Name("cluster"), lab.Finalizers(lab.OCMFinalizer))
	work := h.Create(lab.Work, owner.Name+"/work", lab.Held)
	owner.Delete()
	p.WaitTaskThat(owner, "has a plan", func(t *apiv1.Task) bool { return t.DryRun && t.State != apiv1.Pending })
	lab.Untouched(work)

	upgrade(ocmRule)
	work.WaitTerminating()
	waiting := p.WaitTaskThat(owner, "waits", func(t *apiv1.Task) bool { return !t.DryRun && t.State == apiv1.Waiting })

	upgrade("rules: [{preset: ocm, stuckAfter: 1h}]")
	work.Release()
	owner.WaitGone()
	p.WaitTaskThat(owner, "is the same, and done", func(t *apiv1.Task) bool { return t.CreatedAt.Equal(waiting.CreatedAt) && t.State == apiv1.Done })
	cleanUpACluster(h, p.Sexton)
	if !p.live() || !p.ready() {
		t.Errorf("a probe fails")
	}
	// As with kubectl exec, the command has only the container's environment.
	if out := p.CLI("tasks", "--state", "done"); !strings.Contains(out, owner.Name) {
		t.Errorf("sexton tasks does not list %s:\n%s", owner, out)
	}

	mustRun(t, r.env, "helm", "uninstall", r.name)
	var claim corev1.PersistentVolumeClaim
	if r.get("sexton", &claim); claim.DeletionTimestamp != nil {
		t.Errorf("uninstalling deletes the volume")
	}
}

func TestSplitPartsCleanUpAndStayInServiceWhileAHubIsAway(t *testing.T) {
	h := cluster.Use(t)
	r := newRelease(t, h)
	h.Gateway.Fail(http.StatusServiceUnavailable, func(lab.Request) bool { return true })
	r.createSecret("hubs", map[string]string{"away.kubeconfig": read(t, h.Gateway.Kubeconfig)})
	r.createTokens()
	config := lab.StartNATS(t).Config() + "hubs: [{name: here}, {name: away, kubeconfig: away.kubeconfig}]\n" + ocmRule
	r.apply(split(t, config, "--set=secrets={hubs}")...)

	var pods []pod
	for _, name := range []string{"sexton-api", "sexton-api", "sexton-gc", "sexton-gc", "sexton-watcher", "sexton-watcher"} {
		pods = append(pods, r.start(name))
	}
	for _, p := range pods {
		lab.Eventually(t, p.Args[0]+" to pass its probes", func() bool { return p.live() && p.ready() })
	}
	owner := h.Create(lab.ManagedCluster, lab.Name("cluster"))
	dependents := h.Fill(owner.Name, 2)
	owner.WaitFinalizer(lab.OCMFinalizer)
	owner.Delete()
	owner.WaitGone()
	lab.Gone(dependents...)

	for _, api := range pods[:2] {
		lab.Eventually(t, "each api to show the task to the same token", func() bool {
			out, err := lab.Run([]string{"SEXTON_TOKEN=" + adminToken}, "tasks", "--state", "done", "--server", api.URL)
			lab.Check(t, err)
			return strings.Contains(out, owner.Name)
		})
	}
	if status, problems := pods[5].Fetch("/readyz"); status == http.StatusOK || !strings.Contains(problems, "hub away") {
		t.Errorf("the watcher does not miss the hub: %s", problems)
	}
	for _, p := range pods {
		if !p.ready() {
			t.Errorf("%v is out of service", p.Args)
		}
		p.Stop()
	}
}

func TestSplitPartsSendNotifications(t *testing.T) {
	h, receiver := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	r := newRelease(t, h)
	r.createTokens()
	r.apply(split(t, lab.StartNATS(t).Config()+ocmRule+"notifications: [{name: ops, "+receiver.Keys+"}]")...)
	for _, name := range []string{"sexton-api", "sexton-gc", "sexton-watcher", "sexton-webhook"} {
		r.start(name).WaitReady()
	}
	owner := h.Managed()
	owner.Delete()
	if told := receiver.WaitEvent(t, events.TaskDone, "ocm").Data.Object; told.UID != owner.UID {
		t.Errorf("the notification is about %s", told.Name)
	}
}

func TestEveryPresetsWorkerIsReadyUnderItsOwnRoles(t *testing.T) {
	r := newRelease(t, cluster.Use(t))
	r.createTokens()
	config := lab.StartNATS(t).Config() + "rules:\n"
	for _, rule := range presetRules(t) {
		config += rule
	}
	r.apply(split(t, config)...)
	var deployments appsv1.DeploymentList
	lab.Check(t, r.admin.List(t.Context(), &deployments, client.InNamespace(r.namespace)))
	if len(deployments.Items) <= 3 {
		t.Fatalf("there are only %d deployments", len(deployments.Items))
	}
	for _, deployment := range deployments.Items {
		r.start(deployment.Name).WaitReady()
	}
}

func TestAPodWithoutItsBusIsLiveButNotReady(t *testing.T) {
	notNATS := httptest.NewServer(nil)
	defer notNATS.Close()
	r := newRelease(t, cluster.Use(t))
	r.createTokens()
	r.apply(split(t, fmt.Sprintf("bus: {url: nats://%s}\n%s", notNATS.Listener.Addr(), ocmRule))...)
	for _, name := range []string{"sexton-api", "sexton-gc", "sexton-watcher"} {
		if p := r.start(name); !p.live() || p.ready() {
			t.Errorf("%s: live is %t, and ready is %t", name, p.live(), p.ready())
		}
	}
}

func TestTheProbesAndTheServiceFollowTheAPIToHTTPS(t *testing.T) {
	// httptest's certificate is for 127.0.0.1, and its client trusts it.
	issuer := httptest.NewTLSServer(nil)
	defer issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	lab.Check(t, err)
	r := newRelease(t, cluster.Use(t))
	r.createSecret("tls", map[string]string{
		corev1.TLSCertKey:       string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})),
		corev1.TLSPrivateKeyKey: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	})
	r.createTokens()
	r.apply("--set=api.tlsSecret=tls,api.tokensSecret=tokens")
	p := r.start("sexton")
	p.client = issuer.Client()
	lab.Eventually(t, "the probes to pass", func() bool { return p.live() && p.ready() })

	var service corev1.Service
	r.get("sexton", &service)
	if port := p.template.Spec.Containers[0].Ports[0].Name; port != "https" || service.Spec.Ports[0].TargetPort.StrVal != port {
		t.Errorf("the pod's port is %s, and the Service has %v", port, service.Spec.Ports)
	}
}
