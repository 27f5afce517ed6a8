package discovery

import (
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

const twoWaves = `{watch: {resources: [tenants.example.com]}, finalizer: sexton.dev/tenants, gc: {targets: [
  {resource: configmaps, namespace: "${owner.name}"}, {resource: secrets, namespace: "${owner.name}"}]}}`

// cleanup is a deleted owner whose first wave keeps its task from the second.
type cleanup struct{ owner, first, second lab.Object }

func (r *rig) begin(h *lab.Hub) (c cleanup) {
	c.owner, c.first = tenant(h, lab.Finalizers(blocking))
	c.second = h.Create(lab.Secret, c.owner.Name+"/second")
	c.owner.Delete()
	c.first.WaitTerminating()
	return c
}

func TestADeletedRuleHoldsItsWorkAndFreesItsOwners(t *testing.T) {
	inBothForms(t, func(t *testing.T, r *rig) {
		object := r.apply("tenants", twoWaves)
		approved, skipped := r.begin(r.Hub), r.begin(r.Hub)
		living, itsDependent := tenant(r.Hub)
		unseen, unseenDependent := tenant(r.Hub)

		r.stop()
		object.Delete()
		unseen.Delete() // It still has the finalizer, so it is owed a decision.
		approved.first.Release()
		skipped.first.Release()
		r.launch()
		r.api.WaitReady()

		waitFinalizers(living)
		held := map[string]string{}
		for _, owner := range []lab.Object{approved.owner, skipped.owner, unseen} {
			held[owner.Name] = r.api.WaitTask(owner, apiv1.Held, policy.RuleDeleted).ID
		}
		object.WaitRuleThat("to wait for its tasks", func(s discover.Status) bool {
			return s.Ready().Reason == discover.BeingDeleted && strings.Contains(s.Ready().Message, "3 tasks to be approved or skipped")
		})
		lab.Untouched(approved.second, skipped.second, unseenDependent)

		// What is deleted from now on is none of the rule's business. In the rule's own second, it could have come first.
		deletedAt := object.Get().GetDeletionTimestamp().Time
		lab.Eventually(t, "the second of the rule's deletion to pass", func() bool { return time.Since(deletedAt) > time.Second })
		living.Delete()
		r.api.WaitTask(living, apiv1.Skipped, policy.RuleDeleted)
		r.api.CLI("approve", held[approved.owner.Name], "--yes")
		r.api.CLI("skip", held[skipped.owner.Name], "--yes")
		approved.owner.WaitGone()
		skipped.owner.WaitGone()
		lab.Gone(approved.second)
		object.WaitTerminating()

		r.api.CLI("skip", held[unseen.Name], "--yes")
		object.WaitGone()
		lab.Gone(unseen)
		lab.Untouched(skipped.second, unseenDependent, itsDependent)
	})
}

func TestAFinalizerFollowsItsRuleThroughRenamesAndEdits(t *testing.T) {
	r := allInOne(t, discovers)
	old := r.apply("old", tenants(guarded))
	owner, _ := tenant(r.Hub)

	// A rename in Git applies the new rule, and then prunes the old.
	renamed := r.Create(lab.CleanupRule, "renamed", "spec: "+tenants(guarded))
	renamed.WaitRule(discover.Invalid)
	old.Delete()
	renamed.WaitRule(discover.InForce)
	old.WaitGone()
	if waitFinalizers(owner, ours); removedFinalizers(r.api, owner) > 0 {
		t.Error("the shared finalizer came off in between")
	}

	const adopted = "example.com/cleanup"
	renamed.Patch("spec: {finalizer: " + adopted + "}")
	waitFinalizers(owner, adopted)
	renamed.Delete()
	renamed.WaitGone()
	waitFinalizers(owner, adopted)
	r.waitSays("status", "the removed rule renamed has left "+adopted+" on 1 tenants")
}

func TestAPauseKeepsADeletedRulesFinalizers(t *testing.T) {
	r := allInOne(t, discovers)
	object := r.apply("tenants", tenants(guarded))
	owner, _ := tenant(r.Hub)
	r.api.CLI("pause")
	object.Delete()
	object.WaitRuleThat("to wait for the pause", func(s discover.Status) bool { return strings.Contains(s.Ready().Message, "paused by admin") })
	waitFinalizers(owner, ours)
	r.api.CLI("resume")
	object.WaitGone()
	waitFinalizers(owner)
}

func TestARuleThatWasMadeADryRunInAHurryCanBeDeleted(t *testing.T) {
	r := allInOne(t, discovers)
	object := r.apply("tenants", twoWaves)
	c := r.begin(r.Hub)
	waiting := r.api.WaitTask(c.owner, apiv1.Waiting, "")
	living, _ := tenant(r.Hub)
	planned, itsDependent := tenant(r.Hub)
	object.Patch("spec: {dryRun: true}")
	object.WaitRule(discover.InForce)
	c.first.Release()
	planned.Delete()
	r.api.WaitTask(planned, apiv1.Done, "")

	object.Delete()
	waitFinalizers(living)
	object.WaitRuleThat("to wait for the real tasks", func(s discover.Status) bool {
		return strings.Contains(s.Ready().Message, "2 unfinished tasks, which only a skip ends")
	})
	opened := r.api.WaitTaskThat(planned, "is real", func(t *apiv1.Task) bool { return !t.DryRun })
	r.api.CLI("skip", waiting.ID, opened.ID, "--yes")
	object.WaitGone()
	lab.Gone(c.owner, planned)
	lab.Untouched(c.second, itsDependent)
}

func TestARuleThatNeverHadItsRightsCanBeDeleted(t *testing.T) {
	r := allInOne(t, discovers)
	object := r.Create(lab.CleanupRule, "tenants", "spec: "+tenants(guarded))
	object.WaitRule(discover.LacksRights)
	object.Delete()
	object.WaitGone()
}

func TestADeletedRuleStaysForTheRuleThatComesAfterIt(t *testing.T) {
	r := allInOne(t, discovers)
	first := r.apply("backup", strings.Replace(tenants(), "configmaps", "secrets", 1))
	grant(t, r.Hub, tenants(guarded))
	second := r.Create(lab.CleanupRule, "tenants", "spec: "+tenants(guarded, "after: [backup]"))
	second.WaitRule(discover.InForce)
	first.Delete()
	first.WaitRuleThat("to wait for its follower", func(s discover.Status) bool {
		return strings.Contains(s.Ready().Message, "the rule tenants, which has it in after")
	})
	owner, dependent := tenant(r.Hub)
	r.Create(lab.Secret, owner.Name+"/s")
	owner.Delete()
	held := r.api.WaitTaskThat(owner, "is held", func(t *apiv1.Task) bool { return t.Rule == "backup" && t.Reason == policy.RuleDeleted })
	if lab.Untouched(dependent); held.State != apiv1.Held {
		t.Fatalf("the first task is %s", held.State)
	}

	second.Patch("spec: {after: null}")
	owner.WaitGone()
	lab.Gone(dependent)
	r.api.CLI("skip", held.ID, "--yes")
	first.WaitGone()
}

// A cluster that is rebuilt has no rules until Git is applied again.
func TestARuleThatVanishesLeavesItsFinalizers(t *testing.T) {
	r := allInOne(t, discovers)
	object := r.apply("tenants", tenants(guarded))
	owner, dependent := tenant(r.Hub)
	r.stop()
	object.Remove()
	r.launch()
	r.waitSays("status", "the removed rule tenants has left "+ours)
	owner.Delete()
	r.apply("tenants", tenants(guarded))
	owner.WaitGone()
	lab.Gone(dependent)
}

func TestARuleWithABadEditIsRemovedWhenSextonIsGone(t *testing.T) {
	r := allInOne(t, discovers)
	object := r.apply("tenants", tenants(guarded))
	living, _ := tenant(r.Hub)
	terminating, dependent := tenant(r.Hub)
	object.Patch("spec: {finaliser: a}")
	object.WaitRule(discover.Invalid)
	r.stop()
	terminating.Delete()

	env := []string{"XDG_STATE_HOME=" + t.TempDir(), "KUBECONFIG=" + lab.WriteFile(t, "kubeconfig", string(central.Env.KubeConfig))}
	saved := lab.WriteFile(t, "rule.yaml", kubectl(t, "get", "cleanuprule", "tenants", "-o", "yaml"))
	out, err := lab.Run(env, "uninstall", "--rules", saved, "--yes")
	lab.Check(t, err)
	lab.Says(t, out, terminating.Name, "kubectl edit")
	waitFinalizers(living)
	waitFinalizers(terminating, ours)
	lab.Untouched(dependent)
}
