package stress

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAWorkerThatIsNotRunningShows(t *testing.T) {
	t.Parallel()
	h, namespace := useWithOwnNamespace(t)
	config := lab.StartNATS(t).Config() + fmt.Sprintf(`hubs: [{name: eu, kubeconfig: %s, namespace: %s}]
notifications: [{name: ops, %s}]
rules: [{name: tenants, watch: {resources: [tenants.example.com], selector: workers=missing},
  gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}}]
`, h.Gateway.Kubeconfig, namespace, lab.NewReceiver(t, http.StatusOK).Keys)
	start := func(args ...string) *lab.Sexton {
		s := lab.NewSexton(t, config, args...)
		s.Start()
		return s
	}
	api := lab.NewSexton(t, config, "api")
	h.Grant(lab.Roles(t, "--config", api.ConfigFile)...)
	api.Start()
	start("watcher")
	gc, frozen := start("worker", "gc"), start("worker", "gc")
	api.WaitHub("to lack only the webhook worker", func(hub apiv1.HubStatus) bool { return len(hub.Problems) == 1 })
	lab.Says(t, api.CLI("status"), "failing", "notification ops does nothing", `start "sexton worker webhook"`)
	webhook := start("worker", "webhook")
	api.WaitHealth("ok")

	webhook.Stop()
	if hub := api.Status().Hubs[0]; !hub.OK {
		t.Errorf("a restart is an alarm at once: %q", hub.Problems)
	}
	webhook.Start()

	// One replica hangs while the other works, and then no webhook worker is left.
	frozen.Signal(syscall.SIGSTOP)
	webhook.Kill()
	hub := api.WaitHub("to name both silent processes", func(hub apiv1.HubStatus) bool {
		return strings.Count(fmt.Sprint(hub.Warnings), "stopped reporting") == 2
	})
	if len(hub.Problems) != 1 || !strings.Contains(hub.Problems[0], "notification ops") || !gc.Running() {
		t.Errorf("problems: %q", hub.Problems)
	}
	frozen.Signal(syscall.SIGCONT)
	webhook.Start()
	api.WaitHub("to be well", func(hub apiv1.HubStatus) bool { return hub.OK && len(hub.Warnings) == 0 })
}

func TestADryRunOnTheWatcherAloneShows(t *testing.T) {
	t.Parallel()
	h, namespace := useWithOwnNamespace(t)
	config := lab.StartNATS(t).Config() + installationsConfig(h, namespace, "planned", "")
	api, watcher := lab.NewSexton(t, config, "api"), lab.NewSexton(t, config, "watcher", "--dry-run")
	h.Grant(lab.Roles(t, "--config", api.ConfigFile)...)
	for _, s := range []*lab.Sexton{api, watcher, lab.NewSexton(t, config, "worker", "gc")} {
		s.Start()
	}
	api.WaitHealth("failing", "rule tenants misses deletions", "sexton watcher")

	watcher.Stop()
	watcher.Args = []string{"watcher"}
	watcher.Start()
	api.WaitHealth("ok")
}

func TestOwnersWhosePatchesHangKeepNoFinalizerOffOthers(t *testing.T) {
	h := cluster.Use(t)
	const finalizer = "sexton.dev/patched"
	s := h.Run(installationsConfig(h, "kube-system", "patched", "finalizer: "+finalizer+","))
	refusing, arrived := make(chan struct{}), atomic.Int32{}
	refuse := sync.OnceFunc(func() { close(refusing) })
	defer refuse()
	h.Gateway.Intercept(func(w http.ResponseWriter, r lab.Request, forward func()) {
		if r.Method != http.MethodPatch || !strings.Contains(r.Path, "/hanging-") {
			forward()
			return
		}
		arrived.Add(1)
		<-refusing
		http.Error(w, "the webhook timed out", http.StatusInternalServerError)
	})
	label := lab.Label("installation", "patched")
	h.CreateMany(lab.Tenant, 10, func(int) (string, []string) { return lab.Name("hanging"), []string{label} })
	h.Create(lab.Tenant, lab.Name("healthy"), label).WaitFinalizer(finalizer)
	if strings.Contains(s.Log(), "not working") || arrived.Load() == 0 {
		t.Errorf("the healthy owner had to wait until %d patches had timed out", arrived.Load())
	}

	refuse()
	s.WaitHealth("failing", "finalizers", "hanging-")
	s.WaitReady()
}
