package hypervisor

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func condition(kind string) string {
	return fmt.Sprintf(`status: {conditions: [{type: %s, status: "True", reason: %[1]s, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`, kind)
}

func TestOnlyTerminationOfAManagedHostStartsATask(t *testing.T) {
	s := newSite(t)
	unmanaged := s.hub.Create(lab.Hypervisor, s.cloud.AddHost("unmanaged").Name, "spec: {lifecycleEnabled: false, maintenance: termination}")
	host, owner := s.stopped()
	s.cloud.Join("rack 7", host)
	owner.Patch(condition("Ready"), "status")
	for i, state := range []string{"manual", "auto", "ha"} {
		owner.Patch(fmt.Sprintf("spec: {maintenance: %s, maintenanceReason: fans}", state))
		lab.Eventually(t, state+" in the log", func() bool { return len(s.Events("type=maintenance.changed&name="+owner.Name)) > i })
	}
	if tasks := s.Tasks(""); len(tasks) > 0 || len(unmanaged.Get().GetFinalizers()) > 0 {
		t.Fatalf("there are %d tasks, and the unmanaged host has the finalizers %v", len(tasks), unmanaged.Get().GetFinalizers())
	}
	s.expectNoChanges()

	owner.Patch(lab.Termination)
	if done := owner.WaitCondition("Offboarded", "Offboarded"); done.Status != metav1.ConditionTrue {
		t.Errorf("the condition is %+v", done)
	}
	host.Gone()
	owner.WaitCondition("Ready", "Ready")
	owner.WaitFinalizer(lab.HypervisorFinalizer)

	steps, err := lab.Run(s.Env, "undo", s.WaitTask(owner, apiv1.Done, "").ID)
	expectText(t, steps+fmt.Sprint(err), "restart nova-compute on "+owner.Name, "openstack aggregate add host 'rack 7' "+owner.Name,
		"openstack compute service set --enable "+owner.Name, "cannot be undone: its changes are outside Kubernetes")
}

func TestADeletionOutsideTerminationLeavesTheHost(t *testing.T) {
	s := newSite(t)
	host, owner := s.stopped()
	s.cloud.Gateway.Server.Close() // Not even an outage may hold the object.
	owner.Delete()
	expectText(t, s.WaitTask(owner, apiv1.Skipped, "NotInTermination").Message, "not in termination", "left alone")
	lab.Gone(owner)
	host.Kept("enabled", 0)
}

func TestADeletionWaitsForTheDecommission(t *testing.T) {
	for name, c := range map[string]struct{ keys, status string }{
		"with the Terminating condition": {"onAnyDelete: false", condition("Terminating")},
		"with onAnyDelete":               {"onAnyDelete: true", condition("Ready")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.keys)
			host, owner := s.running()
			owner.Patch(c.status, "status")
			owner.Delete()
			s.WaitTask(owner, apiv1.Waiting, "Drained")
			if waiting := owner.WaitCondition("Offboarded", "Offboarding"); waiting.Status != metav1.ConditionFalse {
				t.Errorf("the condition is %+v", waiting)
			}
			host.Stop()
			owner.WaitGone()
			host.Gone()
		})
	}
}

func TestWithdrawingLeavesTheServiceDisabled(t *testing.T) {
	s := newSite(t)
	host, owner := s.drained()
	withdraw(owner)
	enable := "openstack compute service set --enable " + host.Name + " nova-compute"
	expectText(t, s.WaitTask(owner, apiv1.Skipped, "NotTriggered").Message, "withdrawn", "stays disabled", enable)
	expectText(t, owner.WaitCondition("Offboarded", "Withdrawn").Message, enable)
	host.Stop()
	host.Kept("disabled", 0)

	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Done, "Offboarded")
	host.Gone()
}

func TestWithdrawingStopsTheTaskBeforeItsNextStep(t *testing.T) {
	s := newSite(t)
	host, owner := s.stopped()
	s.cloud.Join("first", host)
	s.cloud.Join("second", host)
	s.after(http.MethodPost, "/os-aggregates/", func() { withdraw(owner) })
	owner.Patch(lab.Termination)
	expectText(t, s.WaitTask(owner, apiv1.Skipped, "NotTriggered").Message, "has left the aggregates first, and stays disabled")
	host.Kept("disabled", 1)
}

func TestAnotherReasonForDisablingIsKept(t *testing.T) {
	s := newSite(t)
	host, owner := s.running()
	host.Update(`{"status": "disabled", "disabled_reason": "fans"}`)
	owner.Patch(lab.Termination)
	s.WaitTask(owner, apiv1.Waiting, "Drained")
	s.expectNoChanges()

	host.Update(`{"status": "enabled"}`)
	lab.Eventually(t, "the service to be disabled again", func() bool { return host.Service().Status == "disabled" })
}

func TestTheBudgetStopsTheSixthHostBeforeItsFirstChange(t *testing.T) {
	s := newSite(t)
	for range 5 {
		_, owner := s.stopped()
		owner.Patch(lab.Termination)
		s.WaitTask(owner, apiv1.Done, "Offboarded")
	}
	host, owner := s.stopped()
	s.cloud.Join("zone", host)
	owner.Patch(lab.Termination)
	held := s.WaitTask(owner, apiv1.Held, "")
	host.Kept("enabled", 1)
	s.CLI("approve", held.ID, "--yes")
	s.WaitTask(owner, apiv1.Done, "Offboarded")
	host.Gone()
}

func TestADryRunPlansWhatARealRunDoes(t *testing.T) {
	s := newSite(t, "trimOrphans: true")
	s.Stop()
	s.Args = append(s.Args, "--dry-run")
	s.Start()
	host := s.cloud.AddHost(lab.Name("node"))
	s.cloud.Join("zone", host)
	s.cloud.AddProvider("free", host.NodeID)
	s.cloud.Allocate(s.cloud.AddProvider("used", host.NodeID))
	server := host.Boot("database")
	owner := s.hub.Create(lab.Hypervisor, host.Name, lab.Termination)

	whileInUse := inCloud(s.WaitTask(owner, apiv1.Waiting, "ServersRemaining").Plan)
	server.Delete()
	planned := inCloud(s.WaitTask(owner, apiv1.Done, "Planned").Plan)
	s.expectNoChanges()
	if lab.Condition(owner.Get(), "Offboarded").Reason != "" {
		t.Error("a dry run set the condition")
	}

	s.Stop()
	host.Stop()
	s.Args = s.Args[:1]
	s.Start()
	done := s.WaitTask(owner, apiv1.Done, "Offboarded")
	var made []string
	for _, event := range s.Events("type=task.receipts") {
		if event.Data.Task.ID == done.ID {
			made = append(made, inCloud(event.Data.Receipts)...)
		}
	}
	if len(made) != 6 || !slices.Equal(planned, made) || !slices.Equal(whileInUse, made) {
		t.Errorf("planned\n%s\nand made\n%s", strings.Join(planned, "\n"), strings.Join(made, "\n"))
	}
}

func TestAPlanShowsEveryStepForARunningHost(t *testing.T) {
	s := newSite(t)
	host, owner := s.running()
	s.cloud.Join("zone", host)
	plan := s.CLI("plan", "--config", s.ConfigFile, "hypervisor", owner.Name, "--maintenance", "termination")
	expectText(t, plan, "disable", "leave-aggregate", "zone", "delete", "ComputeService")
	s.expectNoChanges()
}

func TestThePresetAndItsChecks(t *testing.T) {
	show := func(keys string) (string, error) {
		return lab.Run(nil, "config", "show", "--config", lab.WriteFile(t, "sexton.yaml", "version: 1\nrules: [{preset: hypervisor, decommission: {"+keys+"}}]"))
	}
	shown, err := show("host: node1, looseTie: true")
	lab.Check(t, err)
	expectText(t, shown, "stuckAfter: 24h", "tasks: 5", "per: 1h", "waitForAgent: true")
	for keys, problem := range map[string]string{
		"host: node1": "the same host for every owner", "timeout: 1m": "must be under 1m", "interface: pubic": `did you mean "public"`, "recheck: 0s": "longer than zero",
	} {
		_, err := show(keys)
		expectText(t, fmt.Sprint(err), problem)
	}
	for _, rule := range lab.Roles(t, "--preset", "hypervisor") {
		if slices.Contains(rule.Resources, "nodes") || slices.Contains(rule.Verbs, "delete") {
			t.Errorf("the preset asks for %v", rule)
		}
	}
}
