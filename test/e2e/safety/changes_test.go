package safety

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var protect = lab.Label("sexton.dev/protect", "true")

func TestRule6AFinalizerIsChangedUnderAGuard(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	// Another controller adds its finalizer between our read and our write.
	name := lab.Name("cluster")
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodPatch, name))
	owner := h.Create(lab.ManagedCluster, name)
	arrived()
	owner.Patch(lab.Finalizers("example.com/a", "example.com/b"))
	release()
	owner.WaitFinalizer(lab.OCMFinalizer)
	if got := owner.Get().GetFinalizers(); len(got) != 3 {
		t.Fatalf("after adding ours, the finalizers are %v", got)
	}

	// It removes one of its own between our read and our write.
	arrived, release = h.Gateway.Hold(lab.Match(http.MethodPatch, name))
	owner.Delete()
	arrived()
	owner.Patch(lab.Finalizers("example.com/b", lab.OCMFinalizer))
	release()
	done := s.WaitTask(owner, apiv1.Done, "")
	if got := owner.Get().GetFinalizers(); !slices.Equal(got, []string{"example.com/b"}) || done.LastError != "" {
		t.Errorf("after removing ours, the finalizers are %v; the last error is %q", got, done.LastError)
	}
}

func TestRule7TheFinalizerGoesLastAndDoneComesAfter(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work", lab.Held)
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "")
	if owner.Get() == nil {
		t.Fatal("the owner went before its work")
	}

	arrived, release := h.Gateway.Hold(lab.Match(http.MethodPatch, "/managedclusters/"+owner.Name))
	work.Release()
	arrived()
	if len(s.Tasks("state=done")) > 0 || len(s.Events("type=task.done")) > 0 {
		t.Error("the task was done while the finalizer was still there")
	}
	release()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(owner)
}

func TestRule7TheFinalizerFollowsTheMatchUntilTheDeletion(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: ocm, watch: {selector: managed=yes}}]")
	leaves, stays := h.Managed(lab.Label("managed", "yes")), h.Managed(lab.Label("managed", "yes"))
	spared := h.Create(lab.Work, leaves.Name+"/work")
	leaves.Patch(lab.Label("managed", "no"))
	leaves.WaitFor("to lose the finalizer", func(u *unstructured.Unstructured) bool { return len(u.GetFinalizers()) == 0 })

	first, second := h.Create(lab.AddOn, stays.Name+"/addon", lab.Held), h.Create(lab.Work, stays.Name+"/work")
	stays.Delete()
	s.WaitTask(stays, apiv1.Waiting, "")
	stays.Patch(lab.Label("managed", "no"))
	first.Release()
	stays.WaitGone()
	lab.Gone(second)

	lab.Untouched(leaves, spared)
	if logged := s.Events("type=object&name=" + leaves.Name); len(logged) > 0 {
		t.Errorf("leaving the selector was logged as %s", logged[0].Type)
	}
}

func TestRule8AProtectedDependentIsKeptAndBlocksNothing(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	kept, work := h.Create(lab.AddOn, owner.Name+"/kept", protect), h.Create(lab.Work, owner.Name+"/work")
	// This one gets its label between the list and the delete.
	lastMinute := h.Create(lab.Work, owner.Name+"/last-minute")
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodDelete, "/last-minute"))
	owner.Delete()
	arrived()
	lastMinute.Patch(protect)
	release()

	done := s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(owner, work)
	lab.Untouched(kept, lastMinute)
	if done.KeptCount != 2 || !strings.Contains(done.Message, kept.Name) {
		t.Errorf("what was kept is not reported: %+v", done.TaskStatus)
	}
}

func TestRule8AProtectedOwnerIsHeldWhileTheLabelIsThere(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed(protect)
	work := h.Create(lab.Work, owner.Name+"/work")
	owner.Delete()
	tried := s.WaitTaskThat(owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending })
	if lab.Untouched(work); tried.State != apiv1.Held || owner.Get() == nil {
		t.Fatalf("the task is %s", tried.State)
	}
	owner.Patch("metadata: {labels: null}")
	owner.WaitGone()
	lab.Gone(work)
}

func TestRule9ADryRunChangesNothingAndPlansWhatTheRealRunDoes(t *testing.T) {
	h := cluster.Use(t)
	adopted := h.Create(lab.ManagedCluster, lab.Name("cluster"), lab.Finalizers(lab.OCMFinalizer))
	bare := h.Create(lab.ManagedCluster, lab.Name("cluster"))
	contents := h.Fill(adopted.Name, 3)
	s := h.Prepare(ocm, "--dry-run")
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...) // It could write, if it tried.
	s.Start()
	adopted.Delete()

	planned := s.WaitTask(adopted, apiv1.Done, "Planned")
	lab.Untouched(append(contents, bare)...)
	if writes := h.Gateway.Requests(lab.Writes); len(writes) > 0 {
		t.Fatalf("a dry run wrote: %v", writes)
	}
	logged := s.Receipts(adopted)
	if !slices.Equal(logged, planned.Plan) || len(logged) != len(contents)+1 {
		t.Fatalf("the log has %d planned changes and the task %d, for %d objects", len(logged), len(planned.Plan), len(contents))
	}

	s.Stop()
	s.Args = []string{"run"}
	s.Start()
	s.WaitTask(adopted, apiv1.Done, "NoResource")
	made := s.Receipts(adopted)[len(logged):]
	for i := range made {
		if made[i].Time.IsZero() {
			t.Errorf("a receipt has no time: %+v", made[i])
		}
		made[i].Time = time.Time{}
	}
	if !slices.Equal(made, planned.Plan) {
		t.Errorf("planned %+v\nmade %+v", planned.Plan, made)
	}
}

func TestRule9AChangeThatACrashInterruptsStillHasAReceipt(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(ocm)
	owner := h.Managed()
	work := h.Create(lab.Work, owner.Name+"/work")
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodDelete, "/work"))
	owner.Delete()
	arrived()
	s.Kill()
	work.Delete() // As if the request had got through.
	release()
	s.Start()

	s.WaitTask(owner, apiv1.Done, "")
	if !slices.ContainsFunc(s.Receipts(owner), func(r events.Receipt) bool { return r.Target.UID == work.UID && r.Unconfirmed }) {
		t.Errorf("the receipts: %+v", s.Receipts(owner))
	}
}

func TestRule10SecretsStayOut(t *testing.T) {
	const secret = "hunter2-hunter2"
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: tenants
    watch: {resources: [tenants.example.com], where: has(object.spec)}
    finalizer: sexton.dev/tenants
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}", where: has(object.data)}]}
`)
	applied := lab.Annotation("kubectl.kubernetes.io/last-applied-configuration", `{"spec":{"password":"`+secret+`"}}`)
	owner := h.Create(lab.Tenant, "discreet", "spec: {password: "+secret+"}", applied, lab.Annotation("team", "blue"))
	dependent := h.Create(lab.ConfigMap, "discreet/c", "data: {password: "+secret+"}", applied, lab.Held)
	owner.WaitFinalizer("sexton.dev/tenants")
	owner.Delete()
	waiting := s.WaitTask(owner, apiv1.Waiting, "")
	said := s.CLI("tasks", waiting.ID, "-o", "json")
	dependent.Release()
	if deleted := s.WaitEvent(owner, events.ObjectDeleted); deleted.Data.Object.Annotations["team"] != "blue" {
		t.Error("an ordinary annotation is missing")
	}
	said += s.CLI("events", "-o", "jsonl")
	token := s.API().Token
	s.Stop()

	said += s.Log()
	if strings.Contains(said, token) {
		t.Error("the token was printed")
	}
	lab.Check(t, filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			said += string(content)
		}
		return err
	}))
	if strings.Contains(said, secret) {
		t.Error("the secret is in the API, the log or the data folder")
	}
}
