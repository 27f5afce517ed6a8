// Package discovery tests rules that are objects, and hubs that are Secrets.
package discovery

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/test/lab"
)

var (
	// central holds the objects, and remote is discovered.
	central, remote *lab.Cluster
	kinds           = []lab.Kind{lab.Tenant, lab.App, lab.Terraform}
)

type suite struct{ *testing.M }

func (s suite) Run() int {
	var err error
	if remote, err = lab.StartCluster(kinds); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = remote.Stop() }()
	return s.M.Run()
}

func TestMain(m *testing.M) { lab.Main(suite{m}, &central, append(kinds, lab.CleanupRule)...) }

const (
	ours      = "sexton.dev/tenants"
	blocking  = "example.com/blocking"
	discovers = "discover: {rules: true, hubs: {namespace: hubs}}\n"
)

// tenants returns the spec of a rule that deletes a Tenant's ConfigMaps, with more keys.
func tenants(more ...string) string {
	spec := []string{
		"watch: {resources: [tenants.example.com]}",
		`gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}`,
	}
	return "{" + strings.Join(append(spec, more...), ", ") + "}"
}

const guarded = "finalizer: " + ours

// rig is Sexton on the central cluster, with nothing granted but what discovery needs.
type rig struct {
	*lab.Hub
	t *testing.T
	// api serves the API, and is among the parts.
	api   *lab.Sexton
	parts []*lab.Sexton
}

func allInOne(t *testing.T, config string) *rig {
	r := &rig{Hub: central.Use(t), t: t}
	r.api = r.Run(config)
	r.parts = []*lab.Sexton{r.api}
	return r
}

func split(t *testing.T, config string) *rig {
	r, bus := &rig{Hub: central.Use(t), t: t}, lab.StartNATS(t)
	for _, args := range [][]string{{"api"}, {"watcher"}, {"watcher"}, {"worker", "gc"}} {
		part := lab.NewSexton(t, bus.Config()+config, args...)
		part.Env = append(part.Env, "KUBECONFIG="+r.Gateway.Kubeconfig)
		if r.parts = append(r.parts, part); r.api == nil {
			r.api = part
			r.Grant(lab.Roles(t, "--config", part.ConfigFile)...)
		}
		part.Launch()
	}
	for _, part := range r.parts {
		part.WaitReady()
	}
	return r
}

func inBothForms(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("all-in-one", func(t *testing.T) { test(t, allInOne(t, discovers)) })
	t.Run("split", func(t *testing.T) { test(t, split(t, discovers)) })
}

func (r *rig) stop() {
	for _, part := range r.parts {
		part.Stop()
	}
}

func (r *rig) launch() {
	for _, part := range r.parts {
		part.Launch()
	}
}

func (r *rig) restart() {
	r.stop()
	r.launch()
	r.api.WaitReady()
}

// grant gives Sexton the role that "sexton rbac" prints for a rule.
func grant(t *testing.T, h *lab.Hub, spec string) {
	h.Grant(lab.Roles(t, "--rules", lab.WriteFile(t, "rule.yaml", lab.Manifest("rule", spec)))...)
}

// apply creates a rule with its role, and waits until it is in force.
func (r *rig) apply(name, spec string) lab.Object {
	r.t.Helper()
	grant(r.t, r.Hub, spec)
	object := r.Create(lab.CleanupRule, name, "spec: "+spec)
	object.WaitRule(discover.InForce)
	return object
}

func (r *rig) waitSays(command string, words ...string) {
	r.t.Helper()
	var out string
	defer func() {
		if r.t.Failed() {
			r.t.Logf("sexton %s:\n%s", command, out)
		}
	}()
	lab.Eventually(r.t, fmt.Sprintf("%q to say %q", command, words), func() bool {
		out, _ = lab.Run(r.api.Env, command)
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(out, word) })
	})
}

// tenant returns an owner that has the finalizer, and its one dependent.
func tenant(h *lab.Hub, dependentParts ...string) (owner, dependent lab.Object) {
	owner = h.Create(lab.Tenant, lab.Name("tenant"))
	dependent = h.Create(lab.ConfigMap, owner.Name+"/c", dependentParts...)
	owner.WaitFinalizer(ours)
	return owner, dependent
}

func cleansUp(h *lab.Hub) {
	owner, dependent := tenant(h)
	owner.Delete()
	owner.WaitGone()
	lab.Gone(dependent)
}

func waitFinalizers(owner lab.Object, want ...string) {
	owner.WaitFor(fmt.Sprint("to have the finalizers ", want), func(u *unstructured.Unstructured) bool {
		return slices.Equal(u.GetFinalizers(), want)
	})
}

// removedFinalizers counts the receipts that say that an owner's finalizer was taken off.
func removedFinalizers(s *lab.Sexton, owner lab.Object) (count int) {
	for _, receipt := range s.Receipts(owner) {
		if receipt.Action == "remove-finalizer" {
			count++
		}
	}
	return count
}
