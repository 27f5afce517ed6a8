package operator

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/inspect/scan"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func report(t *testing.T, printed string) scan.Report {
	t.Helper()
	return decode[struct{ Hubs []scan.Report }](t, printed).Hubs[0]
}

// waitOrphan waits for the task of an owner that has no UID to go by.
func waitOrphan(t *testing.T, s *lab.Sexton, name string, state apiv1.State, reason string) lab.Object {
	t.Helper()
	lab.Eventually(t, "a task of "+name, func() bool { return len(s.Tasks("name="+name)) > 0 })
	owner := lab.Object{Name: name, UID: s.Tasks("name=" + name)[0].Owner.UID}
	s.WaitTask(owner, state, reason)
	return owner
}

func TestScanNeedsOnlyAKubeconfigAndOnlyReads(t *testing.T) {
	h := cluster.Use(t)
	h.Grant(hub.Resource{Group: "*", Plural: "*"}.Can("get", "list").PolicyRule)
	living, gone := h.Create(lab.ManagedCluster, lab.Name("cluster")), lab.Name("gone")
	h.Create(lab.Work, living.Name+"/owned")
	stuck := h.Create(lab.Work, living.Name+"/stuck", lab.Held)
	stuck.Delete()
	h.Create(lab.AddOn, gone+"/addon")
	h.Create(lab.Work, gone+"/work")
	h.Create(lab.Work, gone+"/kept", lab.Label(policy.ProtectLabel, "true"))

	lab.Says(t, run(t, alone(t, h), "scan"), "Presets that fit: capi-flux, flux-metrics, hypervisor, ocm, stuck-namespace (needs settings)",
		"Stuck terminating", living.Name+"/stuck", lab.AgentFinalizer,
		"1 missing owner", "ManagedCluster "+gone+" [ocm]: 2 objects", "--apply")
	found := report(t, run(t, alone(t, h), "scan", "-o", "json", "--older-than", "1h"))
	if len(found.Stuck) != 0 || len(found.Orphans) != 1 || found.Orphans[0].Doubt != "" {
		t.Errorf("%+v", found)
	}
	refuses(t, alone(t, h), "no Sexton server answers", "scan", "--apply")

	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodGet, "/managedclusters"))
	out, err := lab.Run(alone(t, h), "scan", "-o", "json")
	if failed := report(t, out); err == nil || len(failed.Orphans) > 0 || len(failed.Stuck) == 0 {
		t.Errorf("an error was taken for absence, or stopped the rest: %v\n%s", err, out)
	}
	noWrites(t, h)
}

func TestScanReadsTiesBackwardsOnlyWhereThatIsSound(t *testing.T) {
	h := cluster.Use(t)
	const lostUID = "0b2f6a52-6c1e-4c57-9d57-0123456789ab"
	rule := func(name, watch, target string) string {
		return fmt.Sprintf("  - {name: %s, watch: {resources: [%s}, gc: {targets: [{resource: secrets, %s}]}}\n", name, watch, target)
	}
	const tenant = "tenants.example.com]"
	s := h.Prepare("rules:\n" +
		rule("affix", tenant, `namespace: default, name: "tenant-${owner.name}-key"`) +
		rule("uid", tenant, `namespace: "*", matchLabels: {owner: "${owner.uid}"}`) +
		rule("where", tenant, `namespace: default, where: 'object.metadata.annotations[?"for"].orValue("") == owner.name'`) +
		rule("apps", "apps.example.com]", `matchLabels: {app: "${owner.name}"}`) +
		rule("bare", tenant, `namespace: "${owner.name}", name: bare`) +
		rule("some", tenant+", selector: tier=dev", `namespace: default, matchLabels: {dev: "${owner.name}"}`) +
		rule("loose", tenant, `namespace: default, looseTie: true`) +
		rule("unserved", "ghosts.example.com]", `namespace: default, name: "${owner.name}"`))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile, "--read-only")...)
	living := h.Create(lab.Tenant, "here")
	h.Create(lab.App, "east/shop")
	for name, part := range map[string]string{
		"default/tenant-here-key": "", "default/tenant-lost-key": "", "default/tenant--key": "",
		"default/a": lab.Label("owner", living.UID), "default/b": lab.Label("owner", lostUID), "default/c": lab.Label("owner", "alice"),
		"default/d": lab.Annotation("for", "here"), "default/e": lab.Annotation("for", "left"),
		"east/f": lab.Label("app", "shop"), "west/g": lab.Label("app", "shop"),
		"here/bare": "", "elsewhere/bare": "", "kube-system/bare": "", "default/h": lab.Label("dev", "trial"),
	} {
		h.Create(lab.Secret, name, part)
	}

	found := report(t, s.CLI("scan", "-c", s.ConfigFile, "-o", "json"))
	var got []string
	for _, orphan := range found.Orphans {
		got = append(got, fmt.Sprint(orphan.Rule, ":", orphan.Owner.Namespace, "/", orphan.Owner.Name, orphan.Owner.UID, ":", orphan.Doubt != ""))
	}
	want := []string{"affix:/lost:false", "apps:west/shop:false", "bare:/elsewhere:true", "some:/trial:true", "uid:/" + lostUID + ":false", "where:/left:false"}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	lab.Says(t, strings.Join(found.Notes, "\n"), "rule loose", "its tie is loose", "rule unserved", "not installed")

	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
	lab.Says(t, s.CLI("scan", "-c", s.ConfigFile, "--apply", "--reason", "audit"), "Opened 4 held tasks")
	lab.Says(t, s.CLI("tasks", s.Tasks("state=held")[0].ID), "scan by admin: audit")
	lab.Says(t, s.CLI("scan", "-c", s.ConfigFile, "--apply", "--name", "trial"),
		"Its newest dependent is", "its owner may be yet to come", "Opened 1 held task")
	lab.Says(t, s.CLI("approve", "--all", "--yes"), "Approved 5 tasks")
	lab.Eventually(t, "five done tasks", func() bool { return len(s.Tasks("state=done")) == 5 })
	var deleted []string
	for _, event := range s.Events("type=task.receipts") {
		for _, receipt := range event.Data.Receipts {
			deleted = append(deleted, receipt.Target.Name)
		}
	}
	if slices.Sort(deleted); !slices.Equal(deleted, []string{"b", "e", "g", "h", "tenant-lost-key"}) {
		t.Errorf("deleted: %v", deleted)
	}
}

func TestAScansTasksAreHeldAndYieldToANewOwner(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	apply := []string{"scan", "--preset", "ocm", "--apply"}
	cleaned, returning, stuck := lab.Name("gone"), lab.Name("gone"), lab.Name("gone")
	work, spared := h.Create(lab.Work, cleaned+"/work"), h.Create(lab.Work, returning+"/work")
	h.Create(lab.Work, stuck+"/work", lab.Held).Delete()

	lab.Says(t, s.CLI(apply...), "Opened 3 held tasks")
	owner := waitOrphan(t, s, cleaned, apiv1.Held, policy.Orphaned)
	waitOrphan(t, s, returning, apiv1.Held, policy.Orphaned)
	waitOrphan(t, s, stuck, apiv1.Held, policy.Orphaned)
	lab.Says(t, s.CLI(apply...), "is left as it is", "is held", "Opened 0 held tasks")
	logged(t, s, events.OperatorScan, 3)
	held := s.WaitTask(owner, apiv1.Held, policy.Orphaned)
	lab.Untouched(work, spared)

	h.Create(lab.ManagedCluster, returning)
	waitOrphan(t, s, returning, apiv1.Skipped, policy.Superseded)
	lab.Eventually(t, "the fence's second to pass", func() bool { return time.Since(held.Gone.Fence) > time.Second })
	newer := h.Create(lab.Work, cleaned+"/newer")
	s.CLI("approve", "--all", "--yes")
	s.WaitTask(owner, apiv1.Held, policy.Fenced)
	sameChanges(t, held.Plan, s.Receipts(owner))
	lab.Untouched(spared, newer)

	waiting := waitOrphan(t, s, stuck, apiv1.Waiting, "")
	s.CLI("release", "managedcluster/"+stuck, "--finalizer", lab.AgentFinalizer, "--yes")
	s.WaitTask(waiting, apiv1.Done, "")
}

func TestScanKeepsTheIdentityThatTheInventoryKnows(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	finished := managed(h)
	skipped, left := withWork(h, lab.Held)
	finished.Delete()
	skipped.Delete()
	s.CLI("skip", waitBlockedBy(s, skipped, left).ID, "--yes")
	s.WaitEvent(skipped, events.ObjectDeleted)
	waitFinished(s, finished)
	late := h.Create(lab.Work, finished.Name+"/late")

	var out string
	lab.Eventually(t, "the finished task to be opened again", func() bool {
		out = s.CLI("scan", "--preset", "ocm", "--apply")
		return strings.Contains(out, "Opened 1 held task")
	})
	lab.Says(t, out, "was skipped by admin")
	held := s.WaitTask(finished, apiv1.Held, "")
	lab.Untouched(late)
	s.CLI("approve", held.ID, "--yes")
	late.WaitGone()
}

func TestAScanOfAnotherClusterIsRefused(t *testing.T) {
	s := cluster.Use(t).Run("", "--preset", "ocm")
	_, err := apiv1.Post[apiv1.Task](t.Context(), s.API(), "/v1/scan", apiv1.Orphan{
		Cluster: "another", Rule: "ocm", ScannedAt: time.Now(), Owner: events.Ref{Resource: lab.ManagedCluster.String(), Name: "prod"},
	})
	if lab.Says(t, fmt.Sprint(err), "not one of this server's hubs"); len(s.Tasks("")) > 0 {
		t.Error("a task was opened")
	}
}

func TestScanCountsATaskAsHeldOnlyOnceItCanBeApproved(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	gone := lab.Name("gone")
	h.Create(lab.Work, gone+"/work")
	// Only an attempt lists the works of one namespace, so this keeps the task pending.
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodGet, "/namespaces/"+gone+"/manifestworks"))
	applied := make(chan string, 1)
	go func() {
		out, err := lab.Run(s.Env, "scan", "--preset", "ocm", "--apply")
		applied <- fmt.Sprint(out, err)
	}()
	arrived()
	lab.Eventually(t, "the task to be listed", func() bool { return len(s.Tasks("state=pending")) == 1 })
	lab.Says(t, s.CLI("approve", "--all", "--yes"), "No task is ready for approval yet")
	if len(applied) > 0 {
		t.Fatalf("the scan did not wait for the task:\n%s", <-applied)
	}
	release()
	lab.Says(t, <-applied, "Opened 1 held task")
	lab.Says(t, s.CLI("approve", "--all", "--yes"), "Approved 1 task")
}
