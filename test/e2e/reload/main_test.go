// Package reload tests rules and hubs that come, change and go while Sexton runs.
package reload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, lab.Tenant, lab.App) }

const (
	ours    = "sexton.dev/tenants"
	tenants = `  - name: tenants
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/tenants
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`
	apps = `  - name: apps
    watch: {resources: [apps.example.com]}
    finalizer: sexton.dev/apps
    gc: {targets: [{resource: configmaps, name: "${owner.name}"}]}
`
)

// tenant returns an owner that has the finalizer, and its one dependent.
func tenant(h *lab.Hub, dependentParts ...string) (owner, dependent lab.Object) {
	owner = h.Create(lab.Tenant, lab.Name("tenant"))
	owner.WaitFinalizer(ours)
	return owner, h.Create(lab.ConfigMap, owner.Name+"/c", dependentParts...)
}

// cleansUp fails the test unless the rule for tenants works.
func cleansUp(h *lab.Hub) {
	owner, dependent := tenant(h)
	owner.Delete()
	owner.WaitGone()
	lab.Gone(dependent)
}

// grant lets Sexton do what a configuration will need on a hub.
func grant(t *testing.T, h *lab.Hub, config string) {
	file := lab.WriteFile(t, "sexton.yaml", "version: 1\n"+config)
	h.Grant(lab.Roles(t, "--config", file)...)
}

// waitStatus waits until "sexton status" says something, or with says unset no longer does.
func waitStatus(t *testing.T, s *lab.Sexton, says bool, words string) (status string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the status to say %q (%t)", words, says), func() bool {
		status = s.CLI("status")
		return strings.Contains(status, words) == says
	})
	return status
}
