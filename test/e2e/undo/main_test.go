// Package undo tests snapshots and "sexton undo" on a real API server, with Kubernetes' own
// garbage collector and its controllers of namespaces and claims.
package undo

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var (
	service        = lab.Kind{Version: "v1", Plural: "services", Kind: "Service", Namespaced: true, Base: "spec: {ports: [{port: 80}]}"}
	serviceAccount = lab.Kind{Version: "v1", Plural: "serviceaccounts", Kind: "ServiceAccount", Namespaced: true}
	claim          = lab.Kind{
		Version: "v1", Plural: "persistentvolumeclaims", Kind: "PersistentVolumeClaim", Namespaced: true,
		Base: "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: none}",
	}
	volume = lab.Kind{
		Version: "v1", Plural: "persistentvolumes", Kind: "PersistentVolume",
		Base: "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /none}}",
	}
	job = lab.Kind{
		Group: "batch", Version: "v1", Plural: "jobs", Kind: "Job", Namespaced: true,
		Base: "spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}",
	}
	deployment = lab.Kind{
		Group: "apps", Version: "v1", Plural: "deployments", Kind: "Deployment", Namespaced: true,
		Base: "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}",
	}
)

var cluster *lab.Cluster

// withControllers runs the tests while kube-controller-manager does.
type withControllers struct{ *testing.M }

func (m withControllers) Run() int {
	stop, err := cluster.StartControllers([]string{
		lab.GarbageCollector, lab.NamespaceController, lab.ClaimProtection, lab.VolumeProtection, lab.VolumeBinder,
	}, "--kube-api-qps=1000", "--kube-api-burst=1000", "--pvclaimbinder-sync-period=1s")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = stop() }() // It ends with this process anyway.
	return m.M.Run()
}

func TestMain(m *testing.M) { lab.Main(withControllers{m}, &cluster, lab.Tenant, lab.App) }

// site is one test's Sexton. Its rule has a selector and a finalizer of its own, so that
// tests can share the cluster at one time.
type site struct {
	*lab.Sexton
	t               *testing.T
	hub             *lab.Hub
	name, finalizer string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	name := lab.Name("site")
	return &site{t: t, hub: cluster.Use(t), name: name, finalizer: "sexton.dev/" + name}
}

// rule returns the rule "tenants", which deletes these kinds in this order.
func (s *site) rule(kinds ...lab.Kind) string {
	var targets []string
	for _, kind := range kinds {
		tie := `namespace: "${owner.name}"`
		if kind.Kind == lab.Namespace.Kind {
			tie = `name: "${owner.name}"`
		} else if !kind.Namespaced {
			tie = `matchLabels: {tenant: "${owner.name}"}`
		}
		targets = append(targets, fmt.Sprintf("{resource: %s, %s}", kind, tie))
	}
	return fmt.Sprintf(`retry: {initial: 50ms, max: 200ms}
rules:
  - name: tenants
    watch: {resources: [tenants.example.com], selector: site=%s}
    finalizer: %s
    gc: {targets: [%s]}
`, s.name, s.finalizer, strings.Join(targets, ", "))
}

func (s *site) start(config string) {
	s.t.Helper()
	s.Sexton = s.hub.Run(config)
}

func (s *site) tenant(parts ...string) lab.Object {
	s.t.Helper()
	owner := s.hub.Create(lab.Tenant, lab.Name("tenant"), append(parts, lab.Label("site", s.name))...)
	owner.WaitFinalizer(s.finalizer)
	return owner
}

// cleanUp deletes an owner, and returns its task once that has nothing left to do.
func (s *site) cleanUp(owner lab.Object) *apiv1.Task {
	s.t.Helper()
	owner.Delete()
	done := s.WaitTaskThat(owner, "is done, with its owner gone", func(t *apiv1.Task) bool {
		return t.State == apiv1.Done && t.Gone != nil
	})
	// The task may have yet to look for late arrivals, and would take what the test creates next.
	s.Call(s.API().Token, http.MethodPost, "/v1/tasks/"+done.ID+"/retry", "").Expect(http.StatusOK)
	return s.WaitTask(owner, apiv1.Done, "")
}

// try runs "sexton undo" as an administrator of the cluster, and returns all that it printed.
func (s *site) try(answers string, args ...string) (string, error) {
	out, err := lab.RunWithInput(answers, append(s.Env, "KUBECONFIG="+s.hub.AdminKubeconfig()), append([]string{"undo"}, args...)...)
	if err != nil {
		out += err.Error()
	}
	return out, err
}

func (s *site) undo(args ...string) string {
	s.t.Helper()
	out, err := s.try("y\n", args...)
	if err != nil {
		s.t.Fatal(out)
	}
	return out
}

func (s *site) undoFails(args ...string) string {
	s.t.Helper()
	out, err := s.try("y\n", args...)
	if err == nil {
		s.t.Fatalf("it did not fail:\n%s", out)
	}
	return out
}

// waitCollected returns once the garbage collector has looked at the ConfigMaps made so far.
func (s *site) waitCollected() {
	s.t.Helper()
	gone := s.hub.Object(lab.Tenant, "gone")
	gone.UID = "00000000-0000-0000-0000-000000000000"
	s.hub.Create(lab.ConfigMap, "default/"+lab.Name("garbage"), ownedBy(gone)).WaitGone()
}

func ownedBy(owners ...lab.Object) string {
	var references []string
	for _, o := range owners {
		references = append(references,
			fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %q}", o.Kind.Resource().GroupVersion(), o.Kind.Kind, o.Name, o.UID))
	}
	return "metadata: {ownerReferences: [" + strings.Join(references, ", ") + "]}"
}

func field(o lab.Object, path ...string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Again().Get().Object, path...)
	return fmt.Sprint(value)
}

func expectText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("%q is not in:\n%.4000s", part, got)
		}
	}
}
