package operator

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	lab.Main(m, &cluster, slices.Concat(lab.OCM, lab.CAPIFlux, []lab.Kind{lab.Tenant, lab.App, lab.Hypervisor, lab.Terraform, lab.FleetCluster})...)
}

// managed creates a cluster and waits until Sexton holds it.
func managed(h *lab.Hub, parts ...string) lab.Object {
	owner := h.Create(lab.ManagedCluster, lab.Name("cluster"), parts...)
	owner.WaitFinalizer(lab.OCMFinalizer)
	return owner
}

// withWork is managed, with one work in the cluster's namespace.
func withWork(h *lab.Hub, parts ...string) (owner, work lab.Object) {
	owner = managed(h)
	return owner, h.Create(lab.Work, owner.Name+"/work", parts...)
}

func waitBlockedBy(s *lab.Sexton, owner, blocker lab.Object) *apiv1.Task {
	return s.WaitTaskThat(owner, "waits for "+blocker.Name, func(t *apiv1.Task) bool {
		return t.State == apiv1.Waiting && slices.ContainsFunc(t.Blockers, func(b events.Blocker) bool { return b.UID == blocker.UID && !b.Since.IsZero() })
	})
}

// waitFinished waits until the owner's task has nothing more to hear.
func waitFinished(s *lab.Sexton, owner lab.Object) {
	s.WaitTaskThat(owner, "is done, with its owner gone", func(t *apiv1.Task) bool { return t.State == apiv1.Done && t.Gone != nil })
}

// alone returns the environment of a user who has a kubeconfig and no server.
func alone(t *testing.T, h *lab.Hub) []string {
	return []string{"KUBECONFIG=" + h.Gateway.Kubeconfig, "XDG_STATE_HOME=" + t.TempDir()}
}

func run(t *testing.T, env []string, args ...string) string {
	t.Helper()
	out, err := lab.Run(env, args...)
	lab.Check(t, err)
	return out
}

func decode[T any](t *testing.T, printed string) (document T) {
	t.Helper()
	lab.Check(t, json.Unmarshal([]byte(printed), &document))
	return document
}

// refuses fails the test unless the command fails, and gives this reason.
func refuses(t *testing.T, env []string, reason string, args ...string) {
	t.Helper()
	out, err := lab.Run(env, args...)
	if err == nil {
		t.Fatalf("sexton %v succeeded:\n%s", args, out)
	}
	lab.Says(t, err.Error(), "\n", reason)
}

// logged fails the test unless the log has this many events of a type, all by admin.
func logged(t *testing.T, s *lab.Sexton, kind events.Type, count int) {
	t.Helper()
	found := s.Events("type=" + kind.Short())
	if len(found) != count || slices.ContainsFunc(found, func(e events.Event) bool { return e.Data.Actor != "admin" }) {
		t.Errorf("want %d %s events by admin, got %+v", count, kind.Short(), found)
	}
}

func noWrites(t *testing.T, h *lab.Hub) {
	t.Helper()
	if writes := h.Gateway.Requests(lab.Writes); len(writes) > 0 {
		t.Errorf("the hub was written to: %+v", writes)
	}
}

// tenants is a rule without a finalizer, whose target is tied by a label.
const tenants = `
  - name: tenants
    watch: {resources: [tenants.example.com]}
    gc:
      targets:
        - {resource: configmaps, namespace: "*", matchLabels: {tenant: "${owner.name}"}}
`

// createdAfter gives a tenant a ConfigMap that is newer than a fence.
func createdAfter(t *testing.T, h *lab.Hub, fence time.Time, tenant string) lab.Object {
	lab.Eventually(t, "the fence's second to pass", func() bool { return time.Since(fence) > time.Second })
	return h.Create(lab.ConfigMap, "default/"+lab.Name("newer"), lab.Label("tenant", tenant))
}

// answerAfter runs a command up to its question, calls meanwhile, and answers yes.
func answerAfter(t *testing.T, s *lab.Sexton, meanwhile func(), args ...string) {
	t.Helper()
	binary, err := lab.Binary()
	lab.Check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*lab.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, binary, args...)
	command.Env = s.Env
	answers, err := command.StdinPipe()
	lab.Check(t, err)
	questions, err := command.StderrPipe()
	lab.Check(t, err)
	lab.Check(t, command.Start())
	_, err = bufio.NewReader(questions).ReadString('?')
	lab.Check(t, err)
	meanwhile()
	_, err = io.WriteString(answers, "y\n")
	lab.Check(t, errors.Join(err, command.Wait()))
}
