// Package mutants takes each safety rule out of the product, one at a time, and
// checks that the rule's end-to-end test then fails. "make mutants" runs that; a
// plain test run only checks that each mutation still fits the source.
package mutants

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

const (
	ownerPolicy     = "internal/safety/policy/owner.go"
	objectPolicy    = "internal/safety/policy/object.go"
	dependentPolicy = "internal/safety/policy/dependent.go"
	conflictPolicy  = "internal/safety/policy/conflict.go"
	guardedDelete   = "internal/safety/guard/delete.go"
	guardedPatch    = "internal/safety/guard/patch.go"
	healthPolicy    = "internal/safety/policy/health.go"
	finalizerPolicy = "internal/safety/policy/finalizer.go"
)

var mutants = []mutant{
	{"TestRule1AnEventAboutALiveOwner", ownerPolicy,
		"due := f.Matches && f.Triggered", "due := f.Matches"},
	{"TestRule1ADateThatMoves", "services/gc/expire.go",
		" && a.Rule.SameOwner(a.Live, object)", ""},
	{"TestRule2AnOldEvent", ownerPolicy,
		"cmp.Or(liveUID, latestUID, uid)", `liveUID == "" && cmp.Or(latestUID, uid)`},
	{"TestRule2OnlyTheLatest", ownerPolicy,
		"cmp.Or(liveUID, latestUID, uid)", "cmp.Or(liveUID, uid)"},
	{"TestRule2TheOwnerIsConfirmed", "internal/task/runner/ledger.go",
		"err = r.confirmOwner(ctx)", ""},
	{"TestRule2ADeleteNames", guardedDelete,
		"UID: &object.UID, ResourceVersion: &object.ResourceVersion", ""},
	{"TestRule2AHubThatPointsElsewhere", "internal/hub/inventory/identity.go",
		"if known.Value.UID != uid {", "if known.Value.UID == \"\" {"},
	{"TestRule3ObjectsNewer", dependentPolicy,
		"f.OwnerGone && f.Object.CreationTimestamp.After(f.Fence)", "false"},
	{"TestRule3AnInferredFence", "services/watcher/facts.go",
		"fence = limit", ""},
	{"TestRule4AnErrorIsNot", "internal/rule/target/target.go",
		"t.Optional && hub.IsAbsent(err)", "err != nil"},
	{"TestRule4A404", "internal/hub/read.go",
		"if IsGone(err, name) {", "if err != nil {"},
	{"TestRule4AnOptionalType", "internal/hub/types.go",
		"Absent: crd == nil", "Absent: crd == nil || true"},
	{"TestRule4ARemovedAPIService", "internal/hub/types.go",
		"h.Provider(resource) == ByServer", "false"},
	{"TestRule5AnUntied", "internal/rule/target/target.go",
		"!t.LooseTie && !t.tie().Has(expr.TieName|expr.TieUID|expr.TieField)", "false"},
	{"TestRule5Leaving", "internal/rule/target/target.go",
		"t.LooseTie || t.tie().Has(expr.TieNamespace|expr.TieUID|expr.TieField)", "true"},
	{"TestRule5WhatWouldSelect", "internal/rule/expr/template.go",
		`if part == "" {`, "if false {"},
	{"TestRule5AnEmptyField", "internal/rule/expr/fields.go",
		"cmp.Or(value, emptyField)", "cmp.Or(value, emptyField[:0])"},
	{"TestRule2AHotObjectsNamesake", guardedDelete,
		"metav1.Preconditions{UID: &object.UID})", "metav1.Preconditions{})"},
	{"TestRule6AFinalizer", guardedPatch,
		"slices.Concat(tests, writes)", "slices.Concat(tests[:0], writes)"},
	{"TestRule6WhatTheDecisionRead", guardedPatch,
		"range object.Basis().Pins(document)", "range object.Basis()[:0].Pins(document)"},
	{"TestRule6AHotDependentIsCheckedOnceMore", guardedDelete,
		`if c.Changed != "" {`, "if false {"},
	{"TestRule6AHotFieldThatTheRuleReads", conflictPolicy,
		` && f.Changed == ""`, ""},
	{"TestRule6AHotOwnerStops", "internal/rule/basis.go",
		`r.workReads(now.Type).Changed(before, now) != ""`, "false"},
	{"TestRule7TheFinalizerGoesLast", finalizerPolicy,
		"return ended && ", "return "},
	{"TestRule7ANewcomerDuringAWave", "internal/hub/view/view.go", "!known && !selected ||", "!known ||"},
	{"TestRule7ASharedListIsNewer", "internal/hub/view/list.go",
		"v.asked.After(since) || f.currentAt.After(since)", "true"},
	{"TestRule7TheFinalizerFollows", "internal/rule/owner.go",
		`case last == nil || r.Finalizer == "":`, "case true:"},
	{"TestRule8AProtectedDependent", objectPolicy,
		"if isProtected(object.Labels) {", "if false {"},
	{"TestRule8AProtectedOwner", ownerPolicy,
		"case isProtected(f.Owner.Labels) &&", "case false &&"},
	{"TestRule9ADryRun", "internal/safety/brake/brake.go",
		"DryRun: r.DryRun, ", ""},
	{"TestRule9AChangeThatACrash", "internal/task/runner/ledger.go",
		"p.Intended, p.Batches = intended, ", "p.Intended, p.Batches = nil, "},
	{"TestRule10OnlyAllowedKeys", "internal/rule/fields.go",
		"!slices.Contains(r.visibleSecretKeys, read.Path[1])", "false"},
	{"TestRule10Secrets", "internal/hub/summary.go",
		"ContainsFunc(copiesOfTheObject,", "ContainsFunc(copiesOfTheObject[1:],"},
	{"TestRule11CascadeOrphan", ownerPolicy,
		"case owner.Orphaning:", "case false:"},
	{"TestRule11AMovedOwner", ownerPolicy,
		"case moved:", "case moved && false:"},
	{"TestRule11APausedOwner", dependentPolicy,
		"case !owner.Paused:", "case true:"},
	{"TestRule11AProtectedNamespace", dependentPolicy,
		"case f.Namespace != nil && isProtected(f.Namespace.Labels):", "case false:"},
	{"TestRule11ANamespaceWithAProtected", dependentPolicy,
		`case f.KeptInside != "":`, "case false:"},
	{"TestRule11AnOwnerThatWent", "internal/rule/target/directory.go",
		"d.a.GoneOwners == nil || ", "true || "},
	{"TestRule11AShortOutage", "services/watcher/catchup.go",
		"if from.Cluster != cluster {", "if true {"},
	{"TestRule11KubernetesOwn", dependentPolicy,
		`if awaited != "" {`, "if false {"},
	{"TestRule12ATemplate", dependentPolicy,
		"case f.strays() && ", "case false && "},
	{"TestRule12WhatALivingOwner", dependentPolicy,
		`case f.Claimant != "":`, "case false:"},
	{"TestRule12AValueThat", "internal/rule/target/directory.go",
		"keepsContent || d.rule.FieldsNeedContent()", "keepsContent"},
	{"TestRule12AKeyThatIsMissing", "internal/rule/expr/reverse.go", "ok || at == nil", "ok"},
	{"TestRule13ASkipped", "internal/safety/policy/after.go",
		"p.SameTrigger && skipped && ", "false && skipped && "},
	{"TestRule13APredecessorThatDeclines", "internal/safety/policy/after.go",
		"return p.SameTrigger && ", "return false && "},
	{"TestRule14AnotherControllers", finalizerPolicy,
		"return addedBySexton || ", "return true || "},
	{"TestRule14ANarrowedSelector", "internal/task/runner/owner.go",
		"entry.Gone == nil || r.fromScan()", "true"},
	{"TestRule15ARuleThatChanges", "internal/task/transition.go",
		"cmp.Or(c.Shown.RuleDigest, r.RanUnder) != r.RanUnder", "false"},
	{"TestRule15AnApprovalDoesNot", "internal/safety/policy/approval.go",
		`a.RuleDigest != "" && a.RuleDigest != ruleDigest`, "false"},
	{"TestRule15AMaintenance", "internal/task/store.go",
		"worked := r.State == apiv1.Done", "worked := false"},
	{"TestRule16APauseStops", "internal/safety/brake/brake.go",
		"!slices.Contains(others, where)", "len(others) >= 0"},
	{"TestRule16AToken", "services/api/reach.go",
		"if len(who.hubs) == 0 {", "if true {"},
	{"TestRule16APauseHolds", "services/api/control.go",
		"apply(twins[hubName])", "_ = twins[hubName]"},
	{"TestRule16ARenamed", "internal/safety/policy/brake.go",
		"return f.RuleGone && ", "return false && "},
	{"TestRule17Disabling", "services/hypervisor/decommission.go",
		"Destructive: true", "Destructive: receipt.Action != actionDisable"},
	{"TestRule17SettingAState", "services/maintenance/requests/write.go",
		`Describe(w.State), w.State != ""`, "Describe(w.State), false"},
	{"TestRule17APlanThatPasses", "internal/task/runner/brakes.go",
		"cost.Objects = objects.Delete(r.seen.Owner.Ref).Len()", ""},
	{"TestRule17WhatGoesWith", dependentPolicy,
		"return namespace != nil && ", "return false && "},
	{"TestRule18NoSnapshotNoDelete", "internal/safety/policy/snapshot.go",
		"case f.Failure == nil, f.Approval.NoSnapshot:", "case true:"},
	{"TestRule18NoFinalizerGoes", "internal/safety/guard/kubernetes.go",
		"going = Going{Object: object, Finalizer: finalizer}", ""},
	{"TestRule18TheCopyIsOf", guardedDelete,
		", ResourceVersion: &object.ResourceVersion", ""},
	{"TestRule19ABrake", healthPolicy, `add(HealthPaused, "%s is paused", f.Paused...)`, ""},
	{"TestRule19AFailingTask", healthPolicy, "tasks(HealthStuck, f.Stuck)", ""},
	{"TestRule19AnotherProcess", healthPolicy, `add(HealthFailing, "%s", f.Faults...)`, ""},
}

func TestEachSafetyTestFailsWithoutItsRule(t *testing.T) {
	edits := allInOne(t, mutants)
	if os.Getenv("MUTANTS") == "" {
		return
	}
	program, suite := lab.BuildWith(t, edits...), filepath.Join(t.TempDir(), "safety.test")
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-o", suite, "../e2e/safety").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, mutant := range mutants {
		t.Run(mutant.test, func(t *testing.T) {
			t.Parallel() // Some tests fail only when their patience runs out.
			named := filepath.Join(t.TempDir(), mutant.test)
			lab.Check(t, os.Symlink(program, named))
			test := exec.CommandContext(t.Context(), suite, "-test.run", "^"+mutant.test)
			test.Dir, test.Env = lab.Root(), append(os.Environ(), "SEXTON_TEST_BINARY="+named)
			out, _ := test.CombinedOutput() // It should fail.
			_, failure, failed := strings.Cut(string(out), "--- FAIL: "+mutant.test)
			if !failed {
				t.Fatalf("the test did not fail:\n%s", out)
			}
			t.Logf("%.200s", strings.Split(failure, "\n")[1])
		})
	}
}
