package policy

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
)

func TestDependent(t *testing.T) {
	type change func(*DependentFacts)
	in := func(namespace string) change { return func(f *DependentFacts) { f.Object.Namespace = namespace } }
	approved := func(reason string) change {
		return func(f *DependentFacts) { f.Approval = f.Approval.Grant("someone", reason, time.Time{}) }
	}
	var (
		steered   change = func(f *DependentFacts) { f.Steered = true }
		gone      change = func(f *DependentFacts) { f.OwnerGone, f.Fence = true, deletedAt }
		newer     change = func(f *DependentFacts) { f.Object.CreationTimestamp.Time = deletedAt.Add(time.Hour) }
		claimed   change = func(f *DependentFacts) { f.Claimant = "Tenant b" }
		paused    change = func(f *DependentFacts) { f.Owner.Paused = true }
		going     change = func(f *DependentFacts) { terminating(f.Object) }
		namespace change = func(f *DependentFacts) { f.IsNamespace, f.Object.Name = true, "kube-node-lease" }
	)
	for _, c := range []struct {
		name    string
		changes []change
		verdict Verdict
		reason  string
	}{
		{"an ordinary dependent", []change{in("a"), steered}, Allow, ""},
		{"in a protected Namespace", []change{func(f *DependentFacts) { f.Namespace = meta("n", deletedAt, protect) }}, Keep, Protected},
		{"in any other", []change{func(f *DependentFacts) { f.Namespace = meta("n", deletedAt, nil) }}, Allow, ""},
		{"a Namespace with something to keep", []change{func(f *DependentFacts) { f.KeptInside = "Secret a/b" }}, Keep, Protected},
		{"a Namespace with something new", []change{gone, func(f *DependentFacts) { f.FencedInside = true }}, Hold, Fenced},
		{"another owner's too", []change{claimed}, Keep, "Claimed"},
		{"a newer object of another owner holds nothing", []change{gone, newer, claimed}, Keep, "Claimed"},
		{"led into kube-system", []change{in("kube-system"), steered}, Hold, SystemNamespace},
		{"led into default", []change{in("default"), steered}, Hold, SystemNamespace},
		{"led into Sexton's own", []change{in("sexton"), steered}, Hold, SystemNamespace},
		{"sent there by the rule", []change{in("kube-system")}, Allow, ""},
		{"the owner lives there", []change{in("default"), steered, func(f *DependentFacts) { f.Owner.Namespace = "default" }}, Allow, ""},
		{"the owner is that Namespace", []change{in("kube-x"), steered, func(f *DependentFacts) { f.Owner.Resource, f.Owner.Name = "namespaces", "kube-x" }}, Allow, ""},
		{"a system Namespace itself", []change{namespace}, Hold, SystemNamespace},
		{"approved", []change{in("default"), steered, approved(SystemNamespace)}, Allow, ""},
		{"approved for something else", []change{in("default"), steered, approved("Inferred")}, Hold, SystemNamespace},
		{"a paused owner", []change{paused}, Wait, ClusterPaused},
		{"its terminating dependent", []change{paused, going}, Allow, ""},
		{"it went while paused", []change{paused, gone}, Hold, DeletedWhilePaused},
		{"and was approved", []change{paused, gone, approved(DeletedWhilePaused)}, Allow, ""},
		{"the owner, on request", []change{func(f *DependentFacts) { f.Owner.UID, f.OwnerIsTarget = "a", true }}, Allow, ""},
	} {
		facts := DependentFacts{Object: meta("a", deletedAt, nil), OwnNamespaces: []string{"sexton"}}
		for _, change := range c.changes {
			change(&facts)
		}
		expect(t, c.name, Dependent(facts), c.verdict, c.reason)
	}
}

func TestIsClaim(t *testing.T) {
	for name, c := range map[string]struct {
		other      events.Object
		gone, want bool
	}{
		"living":                    {want: true},
		"the owner itself":          {other: events.Object{Ref: events.Ref{UID: "owner"}}},
		"terminating":               {other: events.Object{DeletingAt: deletedAt}},
		"gone":                      {gone: true},
		"terminating and protected": {other: events.Object{DeletingAt: deletedAt, Labels: protect}, want: true},
		"terminating and paused":    {other: events.Object{DeletingAt: deletedAt, Paused: true}, want: true},
		"gone, orphaning":           {other: events.Object{Orphaning: true}, gone: true, want: true},
	} {
		if IsClaim(c.other, c.gone, "owner") != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}

func TestPropagationFollowsTheObjectsOwnFinalizer(t *testing.T) {
	for finalizer, want := range map[string]metav1.DeletionPropagation{
		"example.com/a": "Background", "orphan": "Orphan", "foregroundDeletion": "Foreground",
	} {
		if got := Propagation(&metav1.ObjectMeta{Finalizers: []string{finalizer}}, false); got != want {
			t.Errorf("%s: got %s, want %s", finalizer, got, want)
		}
	}
}

func TestOnlyANewRuleOnTheSameTypeTakesOverARemovedRulesStop(t *testing.T) {
	for name, c := range map[string]struct {
		gone          bool
		rule, watches string
		want          bool
	}{
		"renamed":           {true, "new", "tenants", true},
		"the rule is there": {false, "new", "tenants", false},
		"an older rule":     {true, "older", "tenants", false},
		"another type":      {true, "new", "apps", false},
	} {
		facts := StopFacts{RuleGone: c.gone, Stopped: []string{"tenants"}, Beside: []string{"older"}, Rule: c.rule, Watches: []string{c.watches}}
		if TakesOverStop(facts) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
