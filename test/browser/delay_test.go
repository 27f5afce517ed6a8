//go:build browser

package browser

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestADelayedTaskShowsItsFieldsAndRunsNow(t *testing.T) {
	h, s, _ := start(t, `
rules:
  - name: caches
    watch: {resources: [nodes], fields: {pool: object.metadata.annotations.pool}}
    delay: 1h
    gc: {targets: [{resource: configmaps, namespace: caches, name: "${owner.name}"}]}
`)
	node, cache := h.Create(lab.Node, "worker-7", lab.Annotation("pool", "<b>blue</b>")), h.Create(lab.ConfigMap, "caches/worker-7")
	node.Delete()
	delayed := s.WaitTask(node, apiv1.Waiting, policy.Delayed)

	b := open(t, s.URL).signIn(admin)
	b.visit("/console/tasks/" + delayed.ID)
	b.see(card("Details"), "Field pool", "<b>blue</b>")
	b.press("main", "Run now")
	b.see("dialog", "would wait until", cache.String())
	b.look("run-now")
	lab.Untouched(cache)
	b.confirm("Run now")
	b.see("h1", "done")
	lab.Gone(cache)
}
