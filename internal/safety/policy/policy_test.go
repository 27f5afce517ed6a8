package policy

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/events"
)

var (
	errAway   = errors.New("the hub is away")
	protect   = map[string]string{ProtectLabel: "true"}
	deletedAt = time.Unix(100, 0)
)

func expect(t *testing.T, name string, got Decision, verdict Verdict, reason string) {
	t.Helper()
	if got.Verdict != verdict || got.Reason != reason {
		t.Errorf("%s: got %s %q, want %s %q", name, got.Verdict, got.Reason, verdict, reason)
	}
	if explained := got.Message != "" || got.Err != nil; !explained && verdict != Allow && verdict != Withdraw {
		t.Errorf("%s: the decision does not say why", name)
	}
}

func TestOwner(t *testing.T) {
	type change func(*OwnerFacts)
	var (
		gone        change = func(f *OwnerFacts) { f.Live = false }
		notDeleted  change = func(f *OwnerFacts) { f.Owner.DeletingAt = time.Time{} }
		untriggered change = func(f *OwnerFacts) { f.Owner.DeletingAt, f.Triggered = time.Time{}, false }
		unmatched   change = func(f *OwnerFacts) { f.Matches = false }
		unread      change = func(f *OwnerFacts) { f.Unread = errAway }
		unknown     change = func(f *OwnerFacts) { f.Unknown = errAway }
		superseded  change = func(f *OwnerFacts) { f.Superseded = true }
		skipped     change = func(f *OwnerFacts) { f.SkippedBy = "someone" }
		requested   change = func(f *OwnerFacts) { f.Requested = true }
		protected   change = func(f *OwnerFacts) { f.Owner.Labels = protect }
		approved    change = func(f *OwnerFacts) { f.Approval = f.Approval.Grant("someone", Protected, time.Time{}) }
		pastBreaker change = func(f *OwnerFacts) { f.Approval = f.Approval.Grant("someone", BreakerOpen, time.Time{}) }
		withdraws   change = func(f *OwnerFacts) { f.Withdraws = true }
		refused     change = func(f *OwnerFacts) { f.Refused = errAway }
		behind      change = func(f *OwnerFacts) { f.Predecessors = []Predecessor{{Unfinished: true}} }
		moved       change = func(f *OwnerFacts) { f.Owner.Annotations = map[string]string{MoveMarker: ""} }
		orphaning   change = func(f *OwnerFacts) { f.Owner.Orphaning = true }
		harmless    change = func(f *OwnerFacts) { f.RunsWhenKept = true }
		unrecorded  change = func(f *OwnerFacts) { f.Unrecorded = true }
		rebound     change = func(f *OwnerFacts) { f.FormerCluster = true }
		dryRunEnded change = func(f *OwnerFacts) { f.DryRunEnded = true }
	)
	for _, c := range []struct {
		name    string
		changes []change
		verdict Verdict
		reason  string
	}{
		{"a terminating owner", nil, Allow, ""},
		{"a gone owner", []change{gone}, Allow, ""},
		{"an owner in maintenance", []change{notDeleted}, Allow, ""},
		{"the dry run has ended", []change{dryRunEnded, unread}, Skip, "DryRunEnded"},
		{"an error is not absence", []change{gone, unread}, Fail, ""},
		{"a skip needs the owner, to let it go", []change{skipped, unread}, Fail, ""},
		{"the name has passed on", []change{superseded, skipped}, Skip, Superseded},
		{"a skip needs no match", []change{skipped, unknown, protected}, Skip, SkippedByOperator},
		{"a request needs no trigger", []change{requested, untriggered}, Allow, ""},
		{"a request for an earlier object", []change{requested, superseded}, Skip, Superseded},
		{"the match cannot be told", []change{unknown, unmatched}, Fail, ""},
		{"the fence is not known yet", []change{gone, unrecorded}, Wait, "AwaitingWatcher"},
		{"it left the rule before it went", []change{gone, notDeleted, unmatched, withdraws}, Skip, NotMatched},
		{"it was on another cluster", []change{gone, rebound}, Skip, "HubRebound"},
		{"another rule comes first", []change{behind}, Wait, After},
		{"it left the rule while terminating", []change{unmatched, withdraws}, Skip, NotMatched},
		{"it left the rule while in maintenance", []change{notDeleted, unmatched}, Skip, NotTriggered},
		{"an old event about a live owner", []change{untriggered}, Skip, NotTriggered},
		{"the trigger has ended", []change{untriggered, withdraws}, Withdraw, ""},
		{"protection also stops an undo", []change{untriggered, withdraws, protected}, Hold, Protected},
		{"a live owner's label outranks an approval", []change{protected, approved}, Hold, Protected},
		{"a gone owner's label", []change{gone, protected}, Hold, Protected},
		{"a gone owner's label, approved", []change{gone, protected, approved}, Allow, ""},
		{"a gone owner's label, approved for a breaker", []change{gone, protected, pastBreaker}, Hold, Protected},
		{"the rule does not fit", []change{refused}, Wait, RuleRefused},
		{"a moved owner", []change{moved}, Skip, Moved},
		{"a moved owner's metrics", []change{moved, harmless}, Allow, ""},
		{"an owner that orphans", []change{orphaning, refused}, Skip, CascadeOrphan},
		{"its metrics", []change{gone, orphaning, harmless}, Allow, ""},
	} {
		facts := OwnerFacts{Owner: events.Object{DeletingAt: deletedAt}, Live: true, Matches: true, Triggered: true}
		for _, change := range c.changes {
			change(&facts)
		}
		expect(t, c.name, Owner(facts), c.verdict, c.reason)
	}
}

func TestAfter(t *testing.T) {
	ended := func(reason, by string) Predecessor {
		return Predecessor{Due: true, SameTrigger: true, HasTask: true, SkippedAs: reason, SkippedBy: by}
	}
	done, declined, skipped := ended("", ""), ended("NotInTermination", ""), ended(SkippedByOperator, "someone")
	for _, c := range []struct {
		name     string
		first    []Predecessor
		approval Approval
		verdict  Verdict
		reason   string
	}{
		{name: "it has finished", first: []Predecessor{done}, verdict: Allow},
		{name: "it does not apply", first: []Predecessor{{SameTrigger: true}}, verdict: Allow},
		{name: "it has no task yet", first: []Predecessor{{Due: true}}, verdict: Wait, reason: After},
		{name: "it is under way", first: []Predecessor{{HasTask: true, Unfinished: true}}, verdict: Wait, reason: After},
		{name: "it is behind", first: []Predecessor{{Due: true, HasTask: true, MissedDeletion: true}}, verdict: Wait, reason: After},
		{name: "it declined", first: []Predecessor{done, declined}, verdict: Skip, reason: PredecessorDeclined},
		{name: "so did its own predecessor", first: []Predecessor{ended(PredecessorDeclined, "")}, verdict: Skip, reason: PredecessorDeclined},
		{name: "it declined another trigger", first: []Predecessor{{HasTask: true, SkippedAs: "NoTarget"}}, verdict: Allow},
		{name: "it spared orphans", first: []Predecessor{ended(CascadeOrphan, "")}, verdict: Allow},
		{name: "the owner left its rule", first: []Predecessor{ended(NotMatched, "")}, verdict: Allow},
		{name: "a person skipped it", first: []Predecessor{skipped}, verdict: Hold, reason: PredecessorSkipped},
		{name: "for another trigger", first: []Predecessor{{HasTask: true, SkippedBy: "someone"}}, verdict: Allow},
		{name: "the skip is spent", first: []Predecessor{ended(SkippedByOperator, "")}, verdict: Allow},
		{name: "the skipped task has expired", first: []Predecessor{{SameTrigger: true, WasSkipped: true}}, verdict: Hold, reason: PredecessorSkipped},
		{name: "it was retried, and finished", first: []Predecessor{{SameTrigger: true, WasSkipped: true, HasTask: true}}, verdict: Allow},
		{name: "approved", first: []Predecessor{skipped}, approval: Approval{After: true}, verdict: Allow},
		{name: "approved for something else", first: []Predecessor{skipped}, approval: Approval{By: "a", Hold: true}, verdict: Hold, reason: PredecessorSkipped},
		{name: "no approval overrides a decline", first: []Predecessor{skipped, declined}, approval: Approval{After: true}, verdict: Skip, reason: PredecessorDeclined},
	} {
		facts := OwnerFacts{Matches: true, Triggered: true, Predecessors: c.first, Approval: c.approval}
		expect(t, c.name, Owner(facts), c.verdict, c.reason)
	}
}

func meta(uid string, created time.Time, labels map[string]string) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{UID: types.UID(uid), CreationTimestamp: metav1.NewTime(created), Labels: labels}
}

func terminating(object *metav1.ObjectMeta, finalizers ...string) *metav1.ObjectMeta {
	object.DeletionTimestamp, object.Finalizers = new(metav1.NewTime(deletedAt)), finalizers
	return object
}

func TestObjects(t *testing.T) {
	later, off := deletedAt.Add(time.Second), map[string]string{ProtectLabel: "false"}
	owner := events.Object{Ref: events.Ref{UID: "owner"}}
	ofGone := func(object *metav1.ObjectMeta) Decision {
		return Dependent(DependentFacts{Object: object, Owner: owner, OwnerGone: true, Fence: deletedAt})
	}
	for _, c := range []struct {
		name    string
		got     Decision
		verdict Verdict
		reason  string
	}{
		{"created in the fence's second", ofGone(meta("a", deletedAt, nil)), Allow, ""},
		{"created after the fence", ofGone(meta("a", later, nil)), Hold, Fenced},
		{"a live owner has no fence", Dependent(DependentFacts{Object: meta("a", later, nil), Owner: owner}), Allow, ""},
		{"protected, so it holds nothing", ofGone(meta("a", later, protect)), Keep, Protected},
		{"the label says yes", ofGone(meta("a", deletedAt, map[string]string{ProtectLabel: "Yes"})), Keep, Protected},
		{"the label has no value", ofGone(meta("a", deletedAt, map[string]string{ProtectLabel: ""})), Keep, Protected},
		{"the label is false", ofGone(meta("a", deletedAt, off)), Allow, ""},
		{"the owner itself", ofGone(meta("owner", deletedAt, nil)), Skip, "Owner"},
		{"a change", Change(meta("a", later, nil), false), Allow, ""},
		{"a change of a protected object", Change(meta("a", later, protect), false), Keep, Protected},
		{"forcing a live object", Change(meta("a", later, nil), true), Keep, "NotTerminating"},
		{"forcing a terminating object", Change(terminating(meta("a", later, nil)), true), Allow, ""},
		{"forcing a protected object", Change(terminating(meta("a", later, protect)), true), Keep, Protected},
	} {
		expect(t, c.name, c.got, c.verdict, c.reason)
	}
}

func TestDecisionsOfSingleActionsAndCommands(t *testing.T) {
	const ours = "sexton.dev/a"
	plain, protected := meta("a", deletedAt, nil), meta("a", deletedAt, protect)
	ended := UninstallFacts{Finalizer: ours, HasTask: true, Ended: true, Terminating: true, Triggered: true}
	skipped, cleanedUp := ended, ended
	skipped.Skipped, cleanedUp.CleanedUp = true, true
	replay := func(change func(*ReplayFacts)) Decision {
		facts := ReplayFacts{Replayable: true, Selected: true, Satisfied: true}
		change(&facts)
		return Replay(facts)
	}
	for _, c := range []struct {
		name    string
		got     Decision
		verdict Verdict
		reason  string
	}{
		{"a deletion that was seen", MissedDeletion(MissedFacts{Setting: HoldMissed}), Allow, ""},
		{"a missed deletion", MissedDeletion(MissedFacts{Inferred: true}), Allow, ""},
		{"of an action that holds", MissedDeletion(MissedFacts{Inferred: true, HoldsByDefault: true, Approval: Approval{By: "a"}}), Hold, "Inferred"},
		{"unless its rule says run", MissedDeletion(MissedFacts{Inferred: true, HoldsByDefault: true, Setting: RunMissed}), Allow, ""},
		{"found terminating", MissedDeletion(MissedFacts{FoundDeleting: true, HoldsByDefault: true}), Allow, ""},
		{"by a rule that says hold", MissedDeletion(MissedFacts{FoundDeleting: true, Setting: HoldMissed}), Hold, "Inferred"},
		{"approved", MissedDeletion(MissedFacts{Inferred: true, Setting: HoldMissed, Approval: Approval{Hold: true}}), Allow, ""},

		{"the recorded service", Service(ServiceFacts{Found: "a", Recorded: "a", Claimant: "other"}), Allow, ""},
		{"another service", Service(ServiceFacts{Found: "a", Recorded: "b", Approval: Approval{Hold: true}}), Hold, "OtherService"},
		{"a service of two owners", Service(ServiceFacts{Found: "a", Claimant: "other"}), Hold, "Claimed"},
		{"or perhaps of two", Service(ServiceFacts{Found: "a", Unasked: errAway}), Hold, "Claimed"},
		{"a claimed service, approved", Service(ServiceFacts{Found: "a", Claimant: "other", Approval: Approval{Hold: true}}), Allow, ""},
		{"no service yet", Service(ServiceFacts{AwaitedCondition: "Evicted"}), Wait, "AgentsRemaining"},
		{"no service and no agent", Service(ServiceFacts{Recorded: "a"}), Allow, ""},

		{"within the budget", Budget(BudgetFacts{Tasks: 2, SpentTasks: 1, Wanted: 9}), Allow, ""},
		{"one task too many", Budget(BudgetFacts{Tasks: 2, SpentTasks: 2}), Hold, BreakerOpen},
		{"a task under way", Budget(BudgetFacts{Tasks: 2, SpentTasks: 2, BreakerOpen: true, Charged: true}), Allow, ""},
		{"the last objects", Budget(BudgetFacts{Tasks: 2, Objects: 5, SpentObjects: 3, Wanted: 2}), Allow, ""},
		{"one object too many", Budget(BudgetFacts{Tasks: 2, Objects: 5, SpentObjects: 4, Wanted: 2, Charged: true}), Hold, BreakerOpen},
		{"a plan that never fits", Budget(BudgetFacts{Tasks: 2, Objects: 5, Wanted: 6}), Hold, OverBudget},

		{"a host in termination", Host(HostFacts{Live: true, Terminated: true}), Allow, ""},
		{"a host that is in use", Host(HostFacts{Live: true, UnderWay: true}), Withdraw, "NotInTermination"},
		{"a gone owner's host", Host(HostFacts{}), Skip, "OwnerGone"},
		{"a gone owner's host, under way", Host(HostFacts{UnderWay: true}), Allow, ""},

		{"a request", Request(RequestFacts{Owner: plain, Matches: true}), Allow, ""},
		{"an older request", Request(RequestFacts{Owner: plain, Matches: true, ReplacedBy: "b"}), Skip, "Replaced"},
		{"a request outside the rule", Request(RequestFacts{Owner: plain}), Skip, NotMatched},
		{"a late request", Request(RequestFacts{Owner: plain, Matches: true, ChangedTo: "none"}), Skip, Overtaken},
		{"a request for a protected owner", Request(RequestFacts{Owner: protected, Matches: true}), Hold, Protected},

		{"uninstalling", Uninstall(UninstallFacts{Finalizer: ours}), Allow, ""},
		{"with work due", Uninstall(UninstallFacts{Finalizer: ours, Triggered: true}), Keep, Unfinished},
		{"with an open task", Uninstall(UninstallFacts{Finalizer: ours, HasTask: true}), Keep, Unfinished},
		{"with a task that missed the deletion", Uninstall(ended), Keep, Unfinished},
		{"with a skipped task", Uninstall(skipped), Allow, ""},
		{"with a task that ended under another finalizer", Uninstall(cleanedUp), Allow, ""},
		{"another's finalizer", Uninstall(UninstallFacts{Finalizer: "a.io/a"}), Keep, Adopted},
		{"one that its controller has dropped", Uninstall(UninstallFacts{Finalizer: "a.io/a", Abandoned: true}), Allow, ""},
		{"another's, on request", Uninstall(UninstallFacts{Finalizer: "a.io/a", IncludeAdopted: true}), Allow, ""},

		{"a replay", replay(func(*ReplayFacts) {}), Allow, ""},
		{"of a webhook", replay(func(f *ReplayFacts) { f.Replayable = false }), Skip, NotTriggered},
		{"of skipped work", replay(func(f *ReplayFacts) { f.SkippedBy = "someone" }), Skip, SkippedByOperator},
		{"outside the selector", replay(func(f *ReplayFacts) { f.Selected = false }), Skip, NotMatched},
		{"outside the where", replay(func(f *ReplayFacts) { f.Satisfied = false }), Skip, NotMatched},
		{"with a where on the spec", replay(func(f *ReplayFacts) { f.ReadsLostFields = true }), Skip, NotMatched},
		{"with a where that fails", replay(func(f *ReplayFacts) { f.Unknown = errAway }), Skip, NotMatched},
	} {
		expect(t, c.name, c.got, c.verdict, c.reason)
	}
}

func TestBatch(t *testing.T) {
	breaker, scan := &Gate{Reason: BreakerOpen, Message: "open"}, &Gate{Reason: Orphaned, Message: "found"}
	for _, c := range []struct {
		name   string
		facts  BatchFacts
		heldAs string
		charge bool
	}{
		{name: "a harmless change"},
		{name: "the first destructive one", facts: BatchFacts{Destructive: true}, charge: true},
		{name: "a later one", facts: BatchFacts{Destructive: true, Charged: true}},
		{name: "caught by a breaker", facts: BatchFacts{Destructive: true, Gate: breaker}, heldAs: BreakerOpen},
		{name: "harmless behind a breaker", facts: BatchFacts{Gate: breaker}},
		{name: "harmless, opened by a scan", facts: BatchFacts{Gate: scan}, heldAs: Orphaned},
		{name: "approved", facts: BatchFacts{Destructive: true, Gate: scan, Approval: Approval{By: "someone"}}},
		{name: "skipped", facts: BatchFacts{Gate: scan, Skipped: true}},
	} {
		verdict := Allow
		if c.heldAs != "" {
			verdict = Hold
		}
		got, charge := Batch(c.facts)
		expect(t, c.name, got, verdict, c.heldAs)
		if charge != c.charge {
			t.Errorf("%s: charge is %t", c.name, charge)
		}
	}
}

func TestAnApprovalCoversOnlyWhatWasShown(t *testing.T) {
	for reason, want := range map[string]Approval{
		BreakerOpen:        {By: "a"},
		Fenced:             {By: "a", Fence: deletedAt},
		Protected:          {By: "a", Hold: true, Protected: true},
		PredecessorSkipped: {By: "a", After: true},
		"Inferred":         {By: "a", Hold: true},
	} {
		if got := (Approval{}).Grant("a", reason, deletedAt); got != want {
			t.Errorf("%s: got %+v, want %+v", reason, got, want)
		}
	}
}

func TestFinalizer(t *testing.T) {
	for _, c := range []struct {
		facts       FinalizerFacts
		add, remove bool
	}{
		{facts: FinalizerFacts{}},
		{facts: FinalizerFacts{Matches: true}, add: true},
		{facts: FinalizerFacts{Matches: true, Carried: true}},
		{facts: FinalizerFacts{Carried: true, Own: true}, remove: true},
		{facts: FinalizerFacts{Carried: true}},
		{facts: FinalizerFacts{Matches: true, Terminating: true}},
		{facts: FinalizerFacts{Carried: true, Own: true, Terminating: true}},
		{facts: FinalizerFacts{Matches: true, DryRun: true}},
		{facts: FinalizerFacts{Carried: true, Own: true, DryRun: true}},
		{facts: FinalizerFacts{Matches: true, Refused: true}},
		{facts: FinalizerFacts{Matches: true, Carried: true, Refused: true}},
		{facts: FinalizerFacts{Matches: true, Uninstalled: true}},
	} {
		if add, remove := Finalizer(c.facts); add != c.add || remove != c.remove {
			t.Errorf("%+v: add %t, remove %t", c.facts, add, remove)
		}
	}
}

func TestPredicates(t *testing.T) {
	onDelete, onAny := Trigger{Delete: true}, Trigger{Maintenance: []string{"*"}}
	onAuto := Trigger{Maintenance: []string{"auto"}}
	live := &metav1.ObjectMeta{Finalizers: []string{"f"}}
	going := terminating(&metav1.ObjectMeta{}, "f")
	adopted := OwnerFacts{ForeignFinalizer: "f", Matches: true}
	for _, c := range []struct {
		name      string
		got, want bool
	}{
		{"a deletion fires", onDelete.Fires(true, ""), true},
		{"a state does not fire a rule for deletions", onDelete.Fires(false, "auto"), false},
		{"a deletion does not fire a rule for states", onAuto.Fires(true, ""), false},
		{"a listed state fires", onAuto.Fires(false, "auto"), true},
		{"another state does not", onAuto.Fires(false, "manual"), false},
		{"any state fires *", onAny.Fires(false, "manual"), true},
		{"no state does not fire *", onAny.Fires(false, ""), false},

		{"nobody has had the name", IsSuperseded("a", "", ""), false},
		{"the hub outranks the inventory", IsSuperseded("a", "a", "b"), false},
		{"another has the name", IsSuperseded("a", "b", "a"), true},
		{"another has had the name", IsSuperseded("a", "", "b"), true},

		{"a finalizer with Sexton's name", IsOwn("sexton.dev/a", false), true},
		{"an adopted one that Sexton added", IsOwn("a.io/a", true), true},
		{"one that another added", IsOwn("a.io/sexton.dev/", false), false},

		{"the work has ended", MayLetGo(OwnerFacts{}, going, "f", true), true},
		{"for an owner with an adopted finalizer", MayLetGo(adopted, going, "f", true), true},
		{"which does not match", MayLetGo(OwnerFacts{ForeignFinalizer: "f"}, going, "f", true), false},
		{"the work goes on", MayLetGo(OwnerFacts{}, going, "f", false), false},
		{"a maintenance has ended", MayLetGo(OwnerFacts{}, live, "f", true), false},

		{"a skipped maintenance has ended", SkipIsSpent(OwnerFacts{SkippedBy: "a", Live: true}), true},
		{"it goes on", SkipIsSpent(OwnerFacts{SkippedBy: "a", Live: true, Triggered: true}), false},
		{"a skipped request", SkipIsSpent(OwnerFacts{SkippedBy: "a", Live: true, Requested: true}), false},
		{"a skipped deletion", SkipIsSpent(OwnerFacts{SkippedBy: "a"}), false},

		{"kube-public", IsSystemNamespace("kube-public"), true},
		{"kubeflow", IsSystemNamespace("kubeflow"), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %t", c.name, c.got)
		}
	}
}

func TestAnApprovalHoldsOnlyUnderItsRule(t *testing.T) {
	given, stored := Approval{By: "a", Hold: true, RuleDigest: "narrow"}, Approval{By: "a"}
	if given.Under("narrow") != given || given.Under("wide") != (Approval{}) || stored.Under("wide") != stored {
		t.Errorf("%+v, %+v and %+v", given.Under("narrow"), given.Under("wide"), stored.Under("wide"))
	}
}
