package safety

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// backupThenWipe has a rule that deletes only after a receiver has confirmed a backup.
func backupThenWipe(backup *lab.Receiver, backupKeys string) string {
	return fmt.Sprintf(`
rules:
  - {name: backup, watch: {resources: [tenants.example.com], %s}, finalizer: sexton.dev/backup, webhook: {%s}}
  - name: wipe
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/wipe
    after: [backup]
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`, backupKeys, backup.Keys)
}

func deletedTenant(h *lab.Hub, finalizers ...string) (owner, data lab.Object) {
	owner = h.Create(lab.Tenant, lab.Name("tenant"))
	data = h.Create(lab.ConfigMap, owner.Name+"/data")
	for _, finalizer := range finalizers {
		owner.WaitFinalizer(finalizer)
	}
	owner.Delete()
	return owner, data
}

// waitSettled waits until a rule's task has stopped waiting for others.
func waitSettled(s *lab.Sexton, owner lab.Object, rule string) *apiv1.Task {
	return s.WaitTaskThat(owner, "of "+rule+" has settled", func(t *apiv1.Task) bool {
		return t.Rule == rule && (t.State == apiv1.Held || t.State.Ended())
	})
}

func TestRule13ASkippedPredecessorHoldsItsFollower(t *testing.T) {
	h, backup := cluster.Use(t), lab.NewReceiver(t, http.StatusNotFound)
	s := h.Run(backupThenWipe(backup, ""))
	skipBackup := func() (owner, data lab.Object, backupID string, wipe *apiv1.Task) {
		owner, data = deletedTenant(h, "sexton.dev/backup", "sexton.dev/wipe")
		backupID = s.WaitTask(owner, apiv1.Dead, "").ID
		if prompt := s.CLI("skip", backupID, "--yes"); !strings.Contains(prompt, "comes the work of wipe") {
			t.Errorf("the prompt does not name the follower:\n%s", prompt)
		}
		wipe = waitSettled(s, owner, "wipe")
		lab.Untouched(data)
		if wipe.Reason != policy.PredecessorSkipped || !strings.Contains(wipe.Message, backupID) || wipe.PlanCount == 0 {
			t.Fatalf("the follower: %+v", wipe.TaskStatus)
		}
		return owner, data, backupID, wipe
	}

	owner, data, _, wipe := skipBackup()
	s.CLI("approve", wipe.ID, "--yes")
	owner.WaitGone()
	lab.Gone(data)

	// Doing the backup after all needs no approval.
	owner, data, backupID, _ := skipBackup()
	backup.Answer(http.StatusOK)
	s.CLI("retry", backupID, "--yes")
	owner.WaitGone()
	lab.Gone(data)
}

func TestRule13APredecessorThatDeclinesTakesItsFollowersWithIt(t *testing.T) {
	h, ipam := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	s := h.Run(fmt.Sprintf(`
rules:
  - {preset: hypervisor, decommission: {cloud: unused}}
  - {name: ipam, watch: {resources: [%[1]s]}, finalizer: sexton.dev/ipam, after: [hypervisor], webhook: {%[2]s}}
  - {name: dns, watch: {resources: [%[1]s]}, finalizer: sexton.dev/dns, after: [ipam], webhook: {%[2]s}}
`, lab.Hypervisor, ipam.Keys))
	inUse := h.Create(lab.Hypervisor, lab.Name("node"))
	for _, finalizer := range []string{lab.HypervisorFinalizer, "sexton.dev/ipam", "sexton.dev/dns"} {
		inUse.WaitFinalizer(finalizer)
	}
	inUse.Delete()
	inUse.WaitGone()
	if calls := ipam.Calls(http.StatusOK); len(calls) > 0 {
		t.Fatalf("the addresses of a host that is in use were released: %s", calls[0].Body)
	}
	if follower := waitSettled(s, inUse, "ipam"); !strings.Contains(follower.Message, "NotInTermination") {
		t.Errorf("the follower does not say why: %+v", follower.TaskStatus)
	}
}

func TestRule13LetsAFollowerRunWhosePredecessorDoesNotApply(t *testing.T) {
	h := cluster.Use(t)
	h.Run(backupThenWipe(lab.NewReceiver(t, http.StatusNotFound), "selector: backup=yes"))
	owner, data := deletedTenant(h, "sexton.dev/wipe")
	owner.WaitGone()
	lab.Gone(data)
}
