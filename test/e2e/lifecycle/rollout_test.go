package lifecycle

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func part(t *testing.T, h *lab.Hub, config string, args ...string) *lab.Sexton {
	s := lab.NewSexton(t, config, args...)
	s.Env = append(s.Env, "KUBECONFIG="+h.Gateway.Kubeconfig)
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
	return s
}

func TestAnOldWorkerLeavesTheTasksOfANewRule(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	before, after := bus.Config()+"rules:\n"+ocmRule, bus.Config()+"rules:\n"+ocmRule+tenantsRule
	worker := part(t, h, before, "worker", "gc")
	part(t, h, after, "watcher")
	api := part(t, h, after, "api")

	// The owner is gone before any worker knows its rule.
	owner := tenant(h)
	dependent := h.Create(lab.ConfigMap, owner.Name+"/c")
	owner.Remove()
	api.WaitTaskThat(owner, "knows that its owner is gone", func(t *apiv1.Task) bool { return t.Gone != nil })
	known := h.Managed()
	known.Delete()
	known.WaitGone()
	api.WaitTask(owner, apiv1.Pending, "")
	lab.Untouched(dependent)

	worker.Stop()
	worker.Configure(after)
	worker.Start()
	api.WaitTask(owner, apiv1.Done, "")
	lab.Gone(dependent)
}

func TestAWorkerThatIsStillADryRunLosesNoRealTask(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	config := bus.Config() + "rules:\n" + tenantsRule
	worker := part(t, h, config, "worker", "gc", "--dry-run")
	part(t, h, config, "watcher")
	api := part(t, h, config, "api")
	owner := tenant(h)
	dependent := h.Create(lab.ConfigMap, owner.Name+"/c")
	owner.Delete()
	api.WaitTask(owner, apiv1.Done, "Planned")
	lab.Untouched(dependent)

	worker.Stop()
	worker.Args = []string{"worker", "gc"}
	worker.Start()
	owner.WaitGone()
	lab.Gone(dependent)
}
