package stuck

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"testing"

	"github.com/sexton-hq/sexton/internal/inspect/scan"
	"github.com/sexton-hq/sexton/test/lab"
)

func exitCode(t *testing.T, u *user, line string) int {
	t.Helper()
	_, err := u.try(line)
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return exit.ExitCode()
	}
	lab.Check(t, err)
	return 0
}

// It counts all that there is, and needs owners to go uncollected, so it has a cluster of its own.
func TestScanSweepsEveryTypeAndGroupsByCause(t *testing.T) {
	t.Parallel()
	store := lab.Kind{Group: "kamaji.clastix.io", Version: "v1alpha1", Plural: "datastores", Kind: "DataStore"}
	c := lab.NewCluster(t, store, lab.App)
	h, u := c.Use(t), admin(t, c)
	t.Cleanup(h.Abandon)
	c.RunControllers(t, lab.NamespaceController)
	if code := exitCode(t, u, "sexton scan --exit-code"); code != 0 {
		t.Fatalf("a clean cluster gave %d", code)
	}

	h.Create(lab.Secret, "tenant-b/datastore-config", lab.Finalizers("finalizer.kamaji.clastix.io/datastore-secret")).Delete()
	h.Create(store, "tenant-b", lab.Finalizers("kamaji.clastix.io/TenantControlPlane")).Delete()
	for _, app := range h.CreateMany(lab.App, 24, func(i int) (string, []string) {
		return fmt.Sprint("team-", i%3, "/app-", i), []string{lab.Held}
	}) {
		app.Delete()
	}
	h.Object(lab.Namespace, "team-0").Delete()
	h.Create(lab.Claim, "batch/data").Delete()
	h.Create(pod, "batch/postgres-0", podOn("node-1", "data"))
	h.Create(validating, "mesh", webhookFor("mesh", lab.Secret))
	h.Create(lab.ConfigMap, "forced/left", lab.Held)
	forceAway(u, deleteNamespace(h, "forced", finalizersRemain))

	living, lost := h.Create(lab.ConfigMap, "family/living"), h.Create(lab.ConfigMap, "family/lost")
	h.Create(lab.Secret, "family/owned", ownedBy(living))
	h.Create(lab.Secret, "family/ownerless", ownedBy(lost))
	h.Create(lab.Secret, "family/of-a-node", ownedBy(h.Create(lab.Node, "node-1")))
	h.Create(lab.Secret, "family/typeless", ownedBy(lab.Object{Kind: widget, Name: "old", UID: "0b2f6a52"}))
	lost.Delete()

	answer := u.run("kubectl sexton scan")
	lab.Says(t, answer, "Stuck terminating: 29 objects", "25 objects in 4 namespaces wait for finalizer "+lab.AgentFinalizer,
		"and 15 more", "That holds up Namespace team-0",
		"In the way of the next deletion", "webhook check.mesh.example.com", "blocks the deletion of secrets",
		"In a Namespace that is gone", "Namespace forced: ConfigMap forced/left",
		"With an owner that is gone", "ConfigMap family/lost: Secret family/ownerless",
		"Widget old (its type is not served any more): Secret family/typeless")
	for _, part := range []string{"Secret tenant-b/datastore-config", "DataStore tenant-b", "waits for Pod batch/postgres-0"} {
		lab.Says(t, answer, part)
	}
	omits(t, answer, "family/owned", "of-a-node", "Not read", "\x1b")
	u.obey(answer)

	var printed struct{ Hubs []scan.Report }
	lab.Check(t, json.Unmarshal([]byte(u.run("sexton scan -n family -o json")), &printed))
	if r := printed.Hubs[0]; r.StuckCount != 0 || len(r.WithoutOwner) != 2 || len(r.Obstacles) != 0 {
		t.Errorf("the scan of one namespace: %+v", r)
	}
	for line, want := range map[string]int{
		"sexton scan -n team-1": 0, "sexton scan -n team-1 --exit-code": 2,
		"sexton scan -n team-1 --exit-code --older-than 1h": 0, "sexton scan -n teem-1 --exit-code": 1,
	} {
		if code := exitCode(t, u, line); code != want {
			t.Errorf("%s exited with %d, not %d", line, code, want)
		}
	}
}
