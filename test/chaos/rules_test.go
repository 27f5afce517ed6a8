//go:build chaos

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

var (
	hostKind = lab.Kind{Group: "example.com", Version: "v1", Plural: "hosts", Kind: "Host", Base: "spec: {rack: a}"}
	kinds    = []lab.Kind{lab.ManagedCluster, lab.AddOn, lab.Work, lab.Tenant, hostKind, lab.Medik8sMaintenance}
)

// The labels that put a ManagedCluster under the webhook rule and the release rule.
const (
	registeredLabel = "example.com/registered"
	abandonsLabel   = "example.com/abandons"
)

// edition is what a reload may change in the rules.
type edition struct {
	// number goes into each rule, so that a new one changes them all.
	number int
	// budget is that of the rule ocm.
	budget         string
	withoutRelease bool
}

// rules gives work to four workers. receiver holds the keys of a webhook's endpoint.
func (e edition) rules(receiver string) string {
	common := fmt.Sprintf("stuckAfter: %ds", 900+e.number)
	text := fmt.Sprintf(`
retry: {initial: 200ms, max: 2s}
rules:
  - {preset: ocm, budget: %[3]s, %[1]s}
  - name: tenants
    %[1]s
    budget: none
    watch: {resources: [tenants.example.com]}
    gc:
      priorityAnnotation: open-cluster-management.io/cleanup-priority
      targets:
        - {resource: managedclusteraddons.addon.open-cluster-management.io, namespace: "${owner.name}"}
        - {resource: manifestworks.work.open-cluster-management.io, namespace: "${owner.name}"}
  - name: cmdb
    %[1]s
    watch: {resources: [%[4]s], selector: %[5]s}
    finalizer: %[6]s
    after: [ocm]
    webhook: {%[2]s}
  - name: hosts
    %[1]s
    watch: {resources: [hosts.example.com], maintenance: {field: spec.maintenance}}
    trigger: {delete: false, maintenance: [%[7]s]}
    webhook: {%[2]s}
  - {preset: medik8s, budget: none, %[1]s, maintenance: {resource: hosts.example.com}}
`, common, receiver, cmp.Or(e.budget, "none"), lab.ManagedCluster, registeredLabel, audit.WebhookFinalizer, drained)
	if e.withoutRelease {
		return text
	}
	return text + fmt.Sprintf(`  - name: abandoned
    %s
    budget: none
    watch: {resources: [%s], selector: %s}
    release:
      targets: [{resource: %s, namespace: "${owner.name}"}]
      finalizers: [%s]
      forceAfter: %s
`, common, lab.ManagedCluster, abandonsLabel, lab.Work, audit.AbandonedFinalizer, audit.ForceAfter)
}

// configure replaces the file that every part follows, in one step as a mounted ConfigMap does.
func (w *world) configure(e edition) error {
	w.editions++
	e.number = w.editions
	text := "version: 1\n" + w.settings + e.rules(w.receiver.keys)
	if err := os.WriteFile(w.configFile+".new", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(w.configFile+".new", w.configFile)
}

// reload changes every rule. One part is told at once, and the others find out for themselves.
func reload(ctx context.Context, w *world, _ int, random *rand.Rand) error {
	err := w.configure(edition{})
	if p := w.parts[random.IntN(len(w.parts))]; p.busy.TryLock() {
		p.Signal(syscall.SIGHUP)
		p.busy.Unlock()
	}
	sleep(ctx, 2*time.Second)
	return err
}

// removeRule takes the release rule away for a while, so that its tasks rest.
func removeRule(ctx context.Context, w *world, _ int, random *rand.Rand) error {
	err := w.configure(edition{withoutRelease: true})
	sleep(ctx, 3*time.Second+upTo(random, 2*time.Second))
	return cmp.Or(err, w.configure(edition{}))
}

// tripBreaker leaves a rule next to no budget, until the operator has had to approve a task.
func tripBreaker(ctx context.Context, w *world, _ int, _ *rand.Rand) error {
	before := w.notes.holdsFor(policy.BreakerOpen)
	if err := w.configure(edition{budget: "{tasks: 1, per: 1h}"}); err != nil {
		return err
	}
	err := until(ctx, func() error {
		if w.notes.holdsFor(policy.BreakerOpen) == before {
			return fmt.Errorf("no task was held as %s", policy.BreakerOpen)
		}
		return nil
	})
	return cmp.Or(err, w.configure(edition{}))
}
