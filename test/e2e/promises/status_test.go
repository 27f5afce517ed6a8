package promises

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

// A release's workers may write no reports, and the counts worker takes no messages either.
func TestTodaysStatusSeesTheWorkersOfARelease(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		h := cluster.Use(t)
		config := lab.StartNATS(t).Config() + fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}]\n", h.Gateway.Kubeconfig) +
			"notifications: [{name: ops, " + lab.NewReceiver(t, http.StatusOK).Keys + "}]\n" +
			"rules:\n- {preset: fleet-counts}\n" + tenantsRule("plain", "budget: none")
		api, watcher := lab.NewSexton(t, config, "api"), lab.NewSexton(t, config, "watcher")
		workers := lab.NewSexton(t, config, "worker", "gc", "counts", "webhook")
		api.Binary, watcher.Binary, workers.Binary = today.Binary, today.Binary, released.Binary
		h.Grant(rulesOf(printedRoles(t, released, "--config", api.ConfigFile))...)
		api.Start()
		watcher.Start()
		api.WaitHealth("failing", "rule plain does nothing", "rule fleet-counts does nothing", "notification ops does nothing")
		workers.Start()
		api.WaitHealth("ok")
		workers.Kill()
		api.WaitHub("to lack its workers again", func(hub apiv1.HubStatus) bool { return len(hub.Faults) == 3 })
	})
}
