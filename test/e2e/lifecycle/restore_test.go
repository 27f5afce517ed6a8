package lifecycle

import (
	"os"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAPauseCoversARestoreOfEtcd(t *testing.T) {
	h := lab.NewCluster(t, lab.Tenant).Use(t)
	s := h.Run("retry: {initial: 100ms, max: 500ms}\nrules:\n" + tenantsRule)
	deleted, terminating := tenant(h), tenant(h)
	returning, blocker := h.Create(lab.ConfigMap, deleted.Name+"/c"), h.Create(lab.ConfigMap, terminating.Name+"/c", lab.Held)
	terminating.Delete()
	s.WaitTask(terminating, apiv1.Waiting, "")
	inUse := []lab.Object{h.Create(lab.ConfigMap, "skipped/c"), h.Create(lab.ConfigMap, "recreated/c")}
	restore := h.BackUpEtcd(t)

	skipped, recreated := h.Create(lab.Tenant, "skipped"), h.Create(lab.Tenant, "recreated")
	skipped.WaitFinalizer(ours)
	recreated.WaitFinalizer(ours)
	deleted.Delete()
	blocker.Release()
	for _, owner := range []lab.Object{deleted, terminating} {
		s.WaitTaskThat(owner, "is done and gone", func(t *apiv1.Task) bool { return t.State == apiv1.Done && t.Gone != nil })
	}
	s.CLI("pause", "--hub", "default", "--reason", "etcd restore")
	restore()

	for _, owner := range []lab.Object{skipped, recreated} {
		if held := s.WaitTask(owner, apiv1.Held, "Paused"); held.PlanCount != 1 || !held.Gone.Inferred {
			t.Errorf("the task of an owner that the restore took: %+v", held)
		}
	}
	s.WaitTask(terminating, apiv1.Waiting, "")
	h.WaitPauseCopied()
	s.CLI("skip", "tenant/skipped", "--yes")
	h.Create(lab.Tenant, "recreated")
	s.CLI("resume", "--hub", "default")

	s.WaitTask(skipped, apiv1.Skipped, "SkippedByOperator")
	s.WaitTask(recreated, apiv1.Skipped, "Superseded")
	blocker.Release()
	terminating.WaitGone()
	lab.Untouched(append(inUse, deleted, returning)...)
	deleted.Delete()
	deleted.WaitGone()
	lab.Gone(returning)
}

func TestACopyOfTheDataFolderIsABackup(t *testing.T) {
	h, backup := cluster.Use(t), t.TempDir()
	s := h.Run("rules:\n" + tenantsRule)
	waiting, lost := tenant(h), tenant(h)
	blocker, left := h.Create(lab.ConfigMap, waiting.Name+"/c", lab.Held), h.Create(lab.ConfigMap, lost.Name+"/c")
	waiting.Delete()
	before := s.WaitTask(waiting, apiv1.Waiting, "")
	s.WaitInventory(h, lab.Tenant)
	s.Stop()
	lab.Check(t, os.CopyFS(backup, os.DirFS(s.DataDir)))

	s.Start()
	s.CLI("pause", "--reason", "restore")
	h.WaitPauseCopied()
	s.Stop()
	lost.Remove()
	s.DataDir = backup
	h.Gateway.LoseHistory()
	s.Start()

	if !s.WaitEvent(lost, events.ObjectDeleted).Data.Inferred {
		t.Error("the deletion since the backup is not marked as inferred")
	}
	if held := s.WaitTask(lost, apiv1.Held, "Paused"); !strings.Contains(held.Message, "restore") {
		t.Errorf("the pause since the backup: %s", held.Message)
	}
	lab.Untouched(left)
	s.CLI("resume")
	blocker.Release()
	left.WaitGone()
	if after := s.WaitTask(waiting, apiv1.Done, ""); !after.CreatedAt.Equal(before.CreatedAt) || s.Receipts(waiting)[0].Target.UID != blocker.UID {
		t.Errorf("the task or its receipt was not restored: %+v", after)
	}
}
