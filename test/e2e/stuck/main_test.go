// Package stuck tries "why" and "scan" on what really gets stuck, beside Kubernetes' own
// controllers, and runs the commands that they print with a real kubectl.
package stuck

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/test/lab"
)

var (
	pod        = lab.Kind{Version: "v1", Plural: "pods", Kind: "Pod", Namespaced: true}
	service    = lab.Kind{Version: "v1", Plural: "services", Kind: "Service", Namespaced: true}
	deployment = lab.Kind{Group: "apps", Version: "v1", Plural: "deployments", Kind: "Deployment", Namespaced: true}
	lease      = lab.Kind{Group: "coordination.k8s.io", Version: "v1", Plural: "leases", Kind: "Lease", Namespaced: true}
	volume     = lab.Kind{
		Version: "v1", Plural: "persistentvolumes", Kind: "PersistentVolume",
		Base: "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}",
	}
	apiService = lab.Kind{Group: "apiregistration.k8s.io", Version: "v1", Plural: "apiservices", Kind: "APIService"}
	validating = lab.Kind{
		Group: "admissionregistration.k8s.io", Version: "v1", Plural: "validatingwebhookconfigurations",
		Kind: "ValidatingWebhookConfiguration",
	}

	repository  = custom("source.toolkit.fluxcd.io", "gitrepositories", "GitRepository")
	application = custom("argoproj.io", "applications", "Application")
	peer        = custom("mesh.example.com", "routingpeers", "RoutingPeer")
	widget      = custom("deadlock.example.com", "widgets", "Widget")
	machine     = custom("cluster.x-k8s.io", "machines", "Machine")
)

func custom(group, plural, kind string) lab.Kind {
	return lab.Kind{Group: group, Version: "v1", Plural: plural, Kind: kind, Namespaced: true}
}

// cluster is shared by tests that run in parallel, each in its own namespaces.
var cluster *lab.Cluster

func TestMain(m *testing.M) {
	kinds := append([]lab.Kind{repository, application, peer, widget, machine, lab.App, lab.Tenant}, lab.CAPIFlux...)
	lab.Main(withControllers{m}, &cluster, append(kinds, lab.OCM...)...)
}

type withControllers struct{ *testing.M }

func (m withControllers) Run() int {
	stop, err := cluster.StartControllers(
		[]string{lab.NamespaceController, lab.GarbageCollector, lab.ClaimProtection, lab.VolumeProtection, lab.VolumeBinder},
		"--kube-api-qps=100000", "--kube-api-burst=100000")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = stop() }()
	return m.M.Run()
}

// user has a shell with kubectl, sexton and kubectl-sexton, and a kubeconfig.
type user struct {
	t          *testing.T
	env        []string
	kubeconfig string
}

// admin returns a user with all rights on the cluster, and no Sexton server.
func admin(t *testing.T, c *lab.Cluster) *user {
	return newUser(t, lab.WriteFile(t, "kubeconfig", string(c.Env.KubeConfig)))
}

func newUser(t *testing.T, kubeconfig string) *user {
	t.Helper()
	binary, err := lab.Binary()
	lab.Check(t, err)
	kubectl, err := lab.Program("kubectl")
	lab.Check(t, err)
	home := t.TempDir()
	for name, program := range map[string]string{"kubectl": kubectl, "sexton": binary, "kubectl-sexton": binary} {
		lab.Check(t, os.Symlink(program, filepath.Join(home, name)))
	}
	return &user{t: t, kubeconfig: kubeconfig, env: []string{"PATH=" + home, "HOME=" + home, "KUBECONFIG=" + kubeconfig}}
}

// try runs a line in a shell, and answers yes to a question.
func (u *user) try(line string) (string, error) {
	var out, complaints bytes.Buffer
	shell := exec.CommandContext(u.t.Context(), "/bin/sh", "-c", line)
	shell.Env, shell.Stdin, shell.Stdout, shell.Stderr = u.env, strings.NewReader("y\n"), &out, &complaints
	if err := shell.Run(); err != nil {
		return out.String(), fmt.Errorf("%s: %w\n%s%s", line, err, &out, &complaints)
	}
	return out.String(), nil
}

func (u *user) run(line string) string {
	u.t.Helper()
	out, err := u.try(line)
	lab.Check(u.t, err)
	u.t.Logf("$ %s\n%s", line, out)
	return out
}

// obey runs every command that an answer prints, in its order.
func (u *user) obey(answer string) {
	u.t.Helper()
	commands := commandsIn(answer)
	if len(commands) == 0 {
		u.t.Fatalf("there is no command in:\n%s", answer)
	}
	for _, command := range commands {
		u.run(command)
	}
}

func commandsIn(answer string) (commands []string) {
	for line := range strings.Lines(answer) {
		if command, found := strings.CutPrefix(strings.TrimSpace(line), "$ "); found {
			commands = append(commands, command)
		}
	}
	return commands
}

func omits(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(output, part) {
			t.Fatalf("%q is in:\n%s", part, output)
		}
	}
}

// use starts a parallel test. What it makes is left for the cluster's end, as webhooks may refuse its removal.
func use(t *testing.T) (*lab.Hub, *user) {
	t.Parallel()
	h := cluster.Use(t)
	t.Cleanup(h.Abandon)
	return h, admin(t, cluster)
}

// deleteNamespace returns once the namespace controller has reported this condition.
func deleteNamespace(h *lab.Hub, name, condition string) lab.Object {
	namespace := h.Object(lab.Namespace, name)
	namespace.Delete()
	namespace.WaitFor("reports "+condition, func(o *unstructured.Unstructured) bool {
		return lab.Condition(o, condition).Status == "True"
	})
	return namespace
}

// nudge spares the test the namespace controller's growing delay.
func nudge(u *user, namespace lab.Object) {
	_, _ = u.try("kubectl annotate --overwrite namespace/" + namespace.Name + " example.com/nudged=" + lab.Name("n"))
	namespace.WaitGone()
}

func workload(name string, replicas int) string {
	return fmt.Sprintf(`spec: {replicas: %d, selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: c, image: none}]}}}`, replicas, name)
}

func podOn(node, claimName string) string {
	return fmt.Sprintf(`spec: {nodeName: %s, restartPolicy: Never, containers: [{name: c, image: none}],
  volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}]}`, node, claimName)
}

func ownedBy(owner lab.Object) string {
	return fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, blockOwnerDeletion: true}]}",
		owner.Kind.Resource().GroupVersion(), owner.Kind.Kind, owner.Name, owner.UID)
}

func webhookFor(namespace string, kind lab.Kind) string {
	return fmt.Sprintf(`webhooks: [{name: check.%[1]s.example.com, admissionReviewVersions: [v1], sideEffects: None,
  timeoutSeconds: 1, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  clientConfig: {service: {namespace: %[1]s, name: webhook}},
  rules: [{apiGroups: [%[2]q], apiVersions: ["*"], resources: [%[3]s], operations: [UPDATE, DELETE]}]}]`,
		namespace, kind.Group, kind.Plural)
}
