package runtime

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestEventsLeadsFromADependentToItsSearch(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`rules: [{name: caches, watch: {resources: [nodes]}, gc: {targets: [{resource: configmaps, namespace: caches, name: "${owner.name}-cache"}]}}]`)
	node, cache := h.Create(lab.Node, "worker-7"), h.Create(lab.ConfigMap, "caches/worker-7-cache")
	s.WaitInventory(h, lab.Node)
	node.Delete()
	s.WaitTask(node, apiv1.Done, "")

	binary, err := lab.Binary()
	lab.Check(t, err)
	for asked, hinted := range map[string]bool{"node/worker-7": false, "node/worker-8": true, "cm/worker-7-cache": true} {
		said, _ := lab.Command(binary, "events", asked, "--data-dir", s.DataDir).CombinedOutput() // A type that no rule watches is an error.
		if len(said) == 0 || strings.Contains(string(said), "sexton events --search "+asked) != hinted {
			t.Errorf("events %s says: %s", asked, said)
		}
	}
	lab.Says(t, s.CLI("events", "--search", "cm/worker-7-cache"), node.String(), "delete "+cache.String())
}
