//go:build prometheus

package metrics

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func rule(metrics string, gateways ...lab.Pushgateway) string {
	var urls []string
	for _, gateway := range gateways {
		urls = append(urls, fmt.Sprintf("%q", gateway.URL))
	}
	return fmt.Sprintf(`
retry: {initial: 100ms, max: 500ms}
rules:
  - preset: flux-metrics
    watch: {resources: [%s]}
    metrics: {pushgateways: [%s], %s}
`, lab.Terraform, strings.Join(urls, ", "), metrics)
}

const networkKey = "job/plan/kind/Terraform/namespace/infra/name/network"

// push makes a group that groupsOn knows by its mark.
func push(gateway lab.Pushgateway, mark, key string) {
	gateway.Push(key, fmt.Sprintf("drift{mark=%q} 1", mark))
}

var marks = regexp.MustCompile(`mark="([^"]*)"`)

func groupsOn(gateway lab.Pushgateway) string {
	var found []string
	for _, match := range marks.FindAllStringSubmatch(gateway.Scrape(), -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func expectGroups(t *testing.T, gateway lab.Pushgateway, want string) {
	t.Helper()
	if got := groupsOn(gateway); got != want {
		t.Fatalf("the groups are %q, not %q", got, want)
	}
}

func TestEachGroupThatNamesTheObjectGoesFromEveryGatewayOnceItIsGone(t *testing.T) {
	h, gateways := cluster.Use(t), []lab.Pushgateway{lab.StartPushgateway(t), lab.StartPushgateway(t)}
	for _, gateway := range gateways {
		push(gateway, "plain", networkKey)
		push(gateway, "slash", networkKey+"/path@base64/Li9hL2I_")
		push(gateway, "blank", networkKey+"/stage@base64/=")
		push(gateway, "hub", networkKey+"/hub/default")
		push(gateway, "other-hub", networkKey+"/hub/us")
		push(gateway, "other-kind", "job/plan/kind/HelmRelease/namespace/infra/name/network")
		push(gateway, "other-name", networkKey+"-eu")
		push(gateway, "other-namespace", "job/plan/kind/Terraform/namespace/dev/name/network")
		gateway.Push("job/body", `drift{mark="not-in-key",kind="Terraform",namespace="infra",name="network"} 1`)
		gateway.Push("job/odd", "labels 1")
	}
	all, owner := groupsOn(gateways[0]), h.Create(lab.Terraform, "infra/network", lab.Held)
	s := h.Run(rule("", gateways...))

	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "OwnerTerminating")
	expectGroups(t, gateways[0], all)

	owner.Release()
	done := s.WaitTask(owner, apiv1.Done, "NoGroup")
	for _, gateway := range gateways {
		expectGroups(t, gateway, "not-in-key other-hub other-kind other-name other-namespace")
	}
	if receipts := s.Receipts(owner); len(receipts) != 8 || receipts[7].Where != gateways[1].URL {
		t.Errorf("the receipts are %v", receipts)
	}
	if !strings.Contains(done.Message, "2 groups whose key cannot be read") {
		t.Errorf("the task says %q", done.Message)
	}
}

func TestAGatewayThatIsDownIsRetriedAcrossACrash(t *testing.T) {
	h, down, up := cluster.Use(t), lab.StartPushgateway(t), lab.StartPushgateway(t)
	push(down, "network", networkKey)
	push(up, "network", networkKey)
	owner := h.Create(lab.Terraform, "infra/network")
	s := h.Run(rule("", down, up))
	s.WaitInventory(h, lab.Terraform)
	down.Stop()
	owner.Delete()

	s.WaitTask(owner, apiv1.Retrying, "")
	expectGroups(t, up, "")
	s.Kill()
	down.Start()
	expectGroups(t, down, "network")
	s.Start()
	s.WaitTask(owner, apiv1.Done, "")
	expectGroups(t, down, "")
}

func TestARecreatedObjectsGroupStays(t *testing.T) {
	h, gateway := cluster.Use(t), lab.StartPushgateway(t)
	push(gateway, "network", networkKey)
	owner := h.Create(lab.Terraform, "infra/network")
	s := h.Run(rule("", gateway))
	s.WaitInventory(h, lab.Terraform)
	s.Stop()
	owner.Delete()
	successor := h.Create(lab.Terraform, "infra/network")
	s.Start()
	s.WaitTask(owner, apiv1.Skipped, "Superseded")
	expectGroups(t, gateway, "network")

	successor.Delete()
	s.WaitTask(successor, apiv1.Done, "")
	expectGroups(t, gateway, "")
}

func TestOnASharedGatewayOnlyGroupsThatNameTheHubGo(t *testing.T) {
	h, gateway := cluster.Use(t), lab.StartPushgateway(t)
	push(gateway, "eu", networkKey+"/cluster/eu")
	push(gateway, "us", networkKey+"/cluster/us")
	push(gateway, "unlabelled", networkKey)
	push(gateway, "other-job", strings.Replace(networkKey, "plan", "audit", 1)+"/cluster/eu")
	owner := h.Create(lab.Terraform, "infra/network")
	s := h.Prepare("hubs: [{name: eu}, {name: us}]" + rule("labels: {hub: cluster}, matchLabels: {job: plan}", gateway))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "eu")...)
	s.Args = append(s.Args, "--hub", "eu")
	s.Start()
	s.WaitInventory(h, lab.Terraform)
	owner.Delete()

	if done := s.WaitTask(owner, apiv1.Done, ""); !strings.Contains(done.Message, `kept 1 group without the label "cluster"`) {
		t.Errorf("the task says %q", done.Message)
	}
	expectGroups(t, gateway, "other-job unlabelled us")
}

func TestADryRunPlansWhatARealRunDeletes(t *testing.T) {
	h, gateway := cluster.Use(t), lab.StartPushgateway(t)
	push(gateway, "a", networkKey+"/stage/a")
	push(gateway, "b", networkKey+"/stage/b")
	owner := h.Create(lab.Terraform, "infra/network", lab.Held)
	owner.Delete()
	dry := h.Run(rule("", gateway), "--dry-run")
	plan := dry.WaitTask(owner, apiv1.Done, "Planned").Plan
	dry.Stop()
	expectGroups(t, gateway, "a b")

	s := h.Run(rule("", gateway))
	s.WaitTask(owner, apiv1.Waiting, "")
	s.CLI("pause")
	owner.Release()
	s.WaitTask(owner, apiv1.Held, "")
	expectGroups(t, gateway, "a b")
	s.CLI("resume", "--yes")
	s.WaitTask(owner, apiv1.Done, "")
	receipts := s.Receipts(owner)
	if len(plan) != 2 || len(receipts) != 2 || plan[0].Target != receipts[0].Target || plan[1].Target != receipts[1].Target {
		t.Errorf("planned %v, and did %v", plan, receipts)
	}
}

var job = lab.Kind{
	Group: "batch", Version: "v1", Plural: "jobs", Kind: "Job", Namespaced: true,
	Base: "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}",
}

func TestGroupsWithoutANamespaceGoOnRequestWithTheLastObjectOfTheName(t *testing.T) {
	h, gateway := cluster.Use(t), lab.StartPushgateway(t)
	config := func(metrics string) string {
		return fmt.Sprintf("rules: [{name: jobs, watch: {resources: [jobs.batch], selector: '!unwatched'}, "+
			"metrics: {pushgateways: [%q], %s}}]", gateway.URL, metrics)
	}
	for _, instance := range []string{"w0", "w1", "w2"} {
		push(gateway, instance, "job/import-1/instance/"+instance)
	}
	push(gateway, "import-10", "job/import-10")
	owner := h.Create(job, "imports/import-1")
	s := h.Run(config("labels: {name: job, namespace: namespace}"))
	s.WaitInventory(h, job)

	t.Log("without the opt-in")
	owner.Remove()
	done := s.WaitTask(owner, apiv1.Done, "NoGroup")
	lab.Says(t, done.Message, `kept 3 groups without the label "namespace"`, "metrics.keysWithoutNamespace")
	expectGroups(t, gateway, "import-10 w0 w1 w2")

	t.Log("with it")
	s.Reload(config("labels: {name: job}, keysWithoutNamespace: true"))
	s.CLI("retry", done.ID)
	s.WaitTaskThat(owner, "keeps nothing", func(task *apiv1.Task) bool { return task.Message == "no group is left on 1 Pushgateway" })
	expectGroups(t, gateway, "import-10")

	t.Log("with a namesake that the rule does not select, and one that is terminating")
	push(gateway, "shared", "job/import-2")
	for _, namespace := range []string{"a", "b", "c"} {
		push(gateway, namespace, "job/import-2/namespace/"+namespace)
	}
	first, unwatched := h.Create(job, "a/import-2"), h.Create(job, "b/import-2", lab.Label("unwatched", "true"))
	first.Remove()
	lab.Says(t, s.WaitTask(first, apiv1.Done, "NameShared").Message, "kept 1 group", "Job b/import-2")
	expectGroups(t, gateway, "b c import-10 shared")

	last, third := h.Create(job, "c/import-2", lab.Held), h.Create(job, "d/import-2")
	last.Delete()
	unwatched.Remove()
	third.Remove()
	lab.Says(t, s.WaitTask(third, apiv1.Done, "NameShared").Message, "Job c/import-2")
	lab.Says(t, s.CLI("plan", "--config", s.ConfigFile, "-n", "c", "jobs.batch/import-2"), `{job="import-2"}`)
	expectGroups(t, gateway, "b c import-10 shared")

	last.Release()
	s.WaitTask(last, apiv1.Done, "NoGroup")
	expectGroups(t, gateway, "b import-10")
}
