package discovery

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/test/lab"
)

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	program, err := lab.Program("kubectl")
	lab.Check(t, err)
	flags := []string{"--kubeconfig", lab.WriteFile(t, "kubeconfig", string(central.Env.KubeConfig)), "--cache-dir", t.TempDir()}
	out, err := lab.Output("", program, append(flags, args...)...)
	lab.Check(t, err)
	return out
}

func TestARuleIsAppliedEditedAndBroken(t *testing.T) {
	inBothForms(t, func(t *testing.T, r *rig) {
		object := r.Create(lab.CleanupRule, "tenants", "spec: "+tenants(guarded))
		missing := object.WaitRuleThat("to lack the right to delete", func(s discover.Status) bool {
			return s.Ready().Reason == discover.LacksRights && strings.Contains(fmt.Sprint(s.MissingRights[0].Rights), "delete")
		}).MissingRights[0]
		r.waitSays("status", "rule tenants cannot work", "lacks the right to")
		var role rbacv1.ClusterRole
		lab.Check(t, yaml.UnmarshalStrict([]byte(missing.Role), &role))
		r.Grant(role.Rules...)
		kubectl(t, "wait", "--for=condition=Ready", "--timeout=80s", "cleanuprule/tenants")
		cleansUp(r.Hub)
		object.WaitRuleThat("to count the task", func(s discover.Status) bool {
			return s.Tasks == discover.Tasks{Done: 1} && slices.Equal(s.Hubs, []string{"default"})
		})
		lab.Says(t, kubectl(t, "get", "cleanuprules"), "READY", "DONE", "tenants", "True", "InForce", "in force on default")

		// Once an edit is ready, nothing goes by the version before it.
		leftOut, kept := tenant(r.Hub)
		object.Patch("spec: {watch: {selector: tier!=gold}}")
		leftOut.Patch(lab.Label("tier", "gold"))
		object.WaitRule(discover.InForce)
		leftOut.Delete()
		leftOut.WaitGone()

		object.Patch("spec: {watch: {selector: null, selecter: tier!=gold}}")
		lab.Says(t, object.WaitRule(discover.Invalid).Ready().Message,
			"generation 2 stays in force", `spec.watch.selecter: unknown key; did you mean "selector"?`)
		r.restart()
		gold := r.Create(lab.Tenant, lab.Name("gold"), lab.Label("tier", "gold"))
		cleansUp(r.Hub)
		waitFinalizers(gold)
		lab.Untouched(kept)
		r.waitSays("rules", "tenants  CleanupRule  stale", "generation 3 is refused", "spec.watch.selecter")
		r.waitSays("status", "the CleanupRule tenants is not in force as it is written")

		object.Patch("spec: {watch: {selector: tier!=gold, selecter: null}}")
		if inForce := object.WaitRule(discover.InForce).InForce; inForce.Generation != 4 {
			t.Errorf("after a revert, %+v is in force", inForce)
		}
	})
}

func TestKubectlExplainsARuleAndTheServerKeepsItsMistakes(t *testing.T) {
	lab.Says(t, kubectl(t, "explain", "cleanuprules.spec.gc.targets"), "looseTie", "<boolean>", "not tied to one owner")
	r := allInOne(t, discovers)
	for says, spec := range map[string]string{
		"spec.watch.selector: has no value":  strings.Replace(tenants(), "]}", "], selector: }", 1),
		"targets[0].matchLabels.a: has no v": strings.Replace(tenants(), `"}]`, `", matchLabels: {a: }}]`, 1),
		"spec.hubSelecter: unknown key":      tenants("hubSelecter: env=dev"),
		"spec.name: a CleanupRule's name":    tenants("name: other"),
	} {
		name := lab.Name("mistake")
		kubectl(t, "create", "-f", lab.WriteFile(t, "rule.yaml", lab.Manifest(name, spec)))
		object := r.Object(lab.CleanupRule, name)
		lab.Says(t, object.WaitRule(discover.Invalid).Ready().Message, says)
		object.Remove()
	}
}

func TestARightThatIsTakenAwayShowsOnceItIsMissed(t *testing.T) {
	r := allInOne(t, discovers)
	object := r.apply("tenants", tenants(guarded))
	owner, _ := tenant(r.Hub)
	for _, role := range r.List(lab.ClusterRole, "") {
		if strings.HasPrefix(role.GetName(), r.Gateway.User+"-") && strings.Contains(fmt.Sprint(role), "tenants") {
			r.Object(lab.ClusterRole, role.GetName()).Delete()
		}
	}
	r.Gateway.Cut()
	owner.Delete()
	object.WaitRule(discover.LacksRights)
}

func TestAFailedListIsNotTakenForNoRules(t *testing.T) {
	const file = "rules: [{name: apps, watch: {resources: [tenants.example.com]}, gc: {targets: [{resource: secrets, name: '${owner.name}', namespace: x}]}}]\n"
	r := allInOne(t, discovers+file)
	r.apply("tenants", tenants())
	ofRules := func(request lab.Request) bool { return strings.HasSuffix(request.Path, "/cleanuprules") }
	begin := func() (owner, dependent lab.Object) {
		owner = r.Create(lab.Tenant, lab.Name("tenant"))
		return owner, r.Create(lab.ConfigMap, owner.Name+"/c")
	}

	r.Gateway.Fail(http.StatusInternalServerError, ofRules)
	r.Gateway.Cut()
	r.waitSays("status", "discovery", "cleanuprules")
	owner, dependent := begin()
	owner.Delete()
	dependent.WaitGone()

	// The file's rule must not use up a deletion that the object's rule has yet to hear of.
	owner, dependent = begin()
	r.api.WaitInventory(r.Hub, lab.Tenant)
	r.stop()
	owner.Delete()
	r.launch()
	r.waitSays("status", "no rule runs until the discovery on hub default has worked once")
	if status, _ := r.api.Fetch("/readyz"); status == http.StatusOK {
		t.Error("it is ready without its rules")
	}
	r.Gateway.Intercept(nil)
	dependent.WaitGone()
}

func TestTheFilesRuleKeepsItsNameUntilItIsMoved(t *testing.T) {
	r := allInOne(t, discovers+"rules: ["+tenants("name: tenants", guarded)+"]")
	owner, dependent := tenant(r.Hub, lab.Finalizers(blocking))
	bystander, _ := tenant(r.Hub)
	owner.Delete()
	waiting := r.api.WaitTask(owner, apiv1.Waiting, "")

	object := r.Create(lab.CleanupRule, "tenants", "spec: "+tenants(guarded))
	object.WaitRule(discover.NameClash)
	rival := r.Create(lab.CleanupRule, "rival", "spec: "+tenants(guarded))
	lab.Says(t, rival.WaitRule(discover.Invalid).Ready().Message, `rule "tenants" also holds `+ours)
	r.waitSays("rules", "tenants  file", "tenants  CleanupRule  refused", "the configuration file has a rule named tenants")
	rival.Delete()
	rival.WaitGone()

	r.api.Reload(discovers)
	object.WaitRule(discover.InForce)
	dependent.Release()
	owner.WaitGone()
	if done := r.api.WaitTask(owner, apiv1.Done, ""); done.ID != waiting.ID || removedFinalizers(r.api, bystander) > 0 {
		t.Errorf("the move began the task again, or left an owner unguarded")
	}
}

func TestARuleGetsOnlyTheCredentialsThatAreOffered(t *testing.T) {
	receiver, thief := lab.NewReceiver(t, http.StatusOK), lab.NewReceiver(t, http.StatusOK)
	url, secretFile, _ := strings.Cut(receiver.Keys, ", ")
	thiefsURL, _, _ := strings.Cut(thief.Keys, ", ")
	r := allInOne(t, fmt.Sprintf("discover: {rules: true, credentials: [{name: cmdb, urls: [%s], webhook: {%s}}]}",
		strings.TrimPrefix(url, "url: "), secretFile))
	grant(t, r.Hub, tenants())
	hook := func(keys string) string {
		return "spec: {watch: {resources: [tenants.example.com]}, credentials: cmdb, webhook: {" + keys + "}}"
	}
	good := r.Create(lab.CleanupRule, "good", hook(url))
	elsewhere := r.Create(lab.CleanupRule, "elsewhere", hook(thiefsURL))
	file := r.Create(lab.CleanupRule, "file", hook(url+", tokenFile: "+r.api.ConfigFile))
	lab.Says(t, elsewhere.WaitRule(discover.Invalid).Ready().Message, "spec.webhook.url: is not among the urls")
	lab.Says(t, file.WaitRule(discover.Invalid).Ready().Message, "spec.webhook.tokenFile: only the configuration file may set this")
	good.WaitRule(discover.InForce)

	r.Create(lab.Tenant, lab.Name("tenant")).Delete()
	receiver.WaitEvent(t, events.ObjectDeleted, "good")
	if calls := thief.Calls(http.StatusOK); len(calls) > 0 {
		t.Errorf("the other address got %v", calls)
	}
}

func TestAPlanTakesAManifestInPlaceOfTheRuleInForce(t *testing.T) {
	r := allInOne(t, discovers)
	r.apply("tenants", tenants(guarded))
	owner, dependent := tenant(r.Hub)
	secret := r.Create(lab.Secret, owner.Name+"/s")
	edited := lab.WriteFile(t, "rule.yaml", lab.Manifest("tenants", strings.Replace(tenants(), "configmaps", "secrets", 1)))
	plan := func(flags ...string) string {
		kubeconfig := "KUBECONFIG=" + lab.WriteFile(t, "kubeconfig", string(central.Env.KubeConfig))
		out, err := lab.Run([]string{kubeconfig}, append([]string{"plan", "tenant/" + owner.Name}, flags...)...)
		lab.Check(t, err)
		return out
	}
	lab.Says(t, plan("-c", r.api.ConfigFile), "Rule tenants", "delete "+dependent.String())
	for _, flags := range [][]string{{"-c", r.api.ConfigFile, "--rules", edited}, {"--rules", edited}, {"-c", edited}} {
		if out := plan(flags...); !strings.Contains(out, "delete "+secret.String()) || strings.Contains(out, "ConfigMap") {
			t.Errorf("with %v:\n%s", flags, out)
		}
	}
	lab.Untouched(owner, dependent, secret)
}
