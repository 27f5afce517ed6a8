// Package mutants takes each safety rule out of the product, one at a time, and
// checks that the rule's end-to-end test then fails. "make mutants" runs that; a
// plain test run only checks that each mutation still fits the source.
package mutants

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

var mutants = []struct{ test, file, rule, without string }{
	{"TestRule1AnEventAboutALiveOwner", "internal/task/action/execute.go",
		"matches && owner.Triggered(a.Rule, a.Live)", "matches"},
	{"TestRule2AnOldEvent", "internal/task/runner/identity.go",
		"return string(live.UID) != t.Owner.UID", "return false"},
	{"TestRule2OnlyTheLatest", "internal/task/runner/identity.go",
		"return entry != nil && entry.Object.UID != t.Owner.UID", "return false"},
	{"TestRule2TheOwnerIsConfirmed", "internal/task/runner/ledger.go",
		"err = r.confirmOwner(ctx)", ""},
	{"TestRule2ADeleteNames", "internal/safety/guard/kubernetes.go",
		"UID: &object.UID, ResourceVersion: &object.ResourceVersion", ""},
	{"TestRule2AHubThatPointsElsewhere", "internal/hub/inventory/identity.go",
		"if known.Value.UID != uid {", "if known.Value.UID == \"\" {"},
	{"TestRule3ObjectsNewer", "internal/task/action/attempt.go",
		"a.Live == nil && object.CreationTimestamp.After(a.Fence)", "false"},
	{"TestRule3AnInferredFence", "services/watcher/facts.go",
		"fence = latest", ""},
	{"TestRule4AnErrorIsNot", "internal/rule/target/target.go",
		"t.Optional && hub.IsAbsent(err)", "err != nil"},
	{"TestRule4A404", "internal/hub/read.go",
		"if IsGone(err, name) {", "if err != nil {"},
	{"TestRule4AnOptionalType", "internal/hub/types.go",
		"Absent: crd == nil", "Absent: crd == nil || true"},
	{"TestRule5AnUntied", "internal/rule/target/target.go",
		"!t.LooseTie && !t.tie().Has(expr.TieName|expr.TieUID)", "false"},
	{"TestRule5Leaving", "internal/rule/target/target.go",
		"t.LooseTie || t.tie().Has(expr.TieNamespace|expr.TieUID)", "true"},
	{"TestRule5WhatWouldSelect", "internal/rule/expr/template.go",
		`if part == "" {`, "if false {"},
	{"TestRule6AFinalizer", "internal/safety/guard/kubernetes.go",
		`"uid": object.UID, "resourceVersion": object.ResourceVersion`, ""},
	{"TestRule7TheFinalizerGoesLast", "internal/task/action/execute.go",
		"err == nil && outcome.Ended()", "err == nil"},
	{"TestRule7TheFinalizerFollows", "internal/owner/owner.go",
		`object.Terminating() && rule.Finalizer != "" && object.HasFinalizer(rule.Finalizer)`, "false"},
	{"TestRule8AProtectedDependent", "internal/task/action/attempt.go",
		"case object.Protected():", "case false:"},
	{"TestRule8AProtectedOwner", "internal/task/action/execute.go",
		`a.Owner.Labels[hub.ProtectLabel] == "true"`, "false"},
	{"TestRule9ADryRun", "internal/service/service.go",
		"DryRun: rule.DryRun, ", ""},
	{"TestRule9AChangeThatACrash", "internal/task/runner/run.go",
		"r.lease(), r.intended", "r.lease(), nil"},
	{"TestRule10", "internal/owner/owner.go",
		`"last-applied", `, ""},
}

func TestEachSafetyTestFailsWithoutItsRule(t *testing.T) {
	for _, mutant := range mutants {
		t.Run(mutant.test, func(t *testing.T) {
			t.Parallel() // Some tests fail only when their patience runs out.
			edit := lab.Edit{File: mutant.file, Old: mutant.rule, New: mutant.without}
			if edit.Apply(t); os.Getenv("MUTANTS") == "" {
				return
			}
			test := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-run", "^"+mutant.test, "./test/e2e/safety")
			test.Dir, test.Env = lab.Root(), append(os.Environ(), "SEXTON_TEST_BINARY="+lab.BuildWith(t, edit))
			out, _ := test.CombinedOutput() // It should fail.
			_, failure, failed := strings.Cut(string(out), "--- FAIL: "+mutant.test)
			if !failed {
				t.Fatalf("the test did not fail:\n%s", out)
			}
			t.Logf("%.200s", strings.Split(failure, "\n")[1])
		})
	}
}
