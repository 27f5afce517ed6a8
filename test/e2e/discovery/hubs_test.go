package discovery

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/test/lab"
)

// discovered is a hub with its Secret.
type discovered struct {
	*lab.Hub
	secret lab.Object
}

// addEU grants a rule's role on the remote cluster, and makes the Secret as Cluster API does.
func (r *rig) addEU(spec string, parts ...string) discovered {
	h := remote.Use(r.t)
	grant(r.t, h, spec)
	return discovered{h, r.secret("eu", append(parts, lab.Kubeconfig(r.t, "value", h.Gateway.Kubeconfig))...)}
}

func (r *rig) secret(name string, parts ...string) lab.Object {
	return r.Create(lab.Secret, "hubs/"+name+"-kubeconfig", append(parts, lab.Label(discover.HubLabel, name))...)
}

var prod = lab.Label("env", "prod")

func waitHubs(object lab.Object, hubs ...string) {
	object.WaitRuleThat(fmt.Sprint("to run on ", hubs), func(s discover.Status) bool {
		return slices.Equal(s.Hubs, hubs) && s.Ready().Reason == discover.InForce
	})
}

func listsOfTenants(h *lab.Hub) int {
	return len(h.Gateway.Requests(func(r lab.Request) bool {
		return r.Is(http.MethodGet, "/tenants") && r.Query.Get("limit") != "1" && !r.Query.Has("fieldSelector")
	}))
}

func TestAHubIsAddedRotatedRemovedAndBroughtBack(t *testing.T) {
	inBothForms(t, func(t *testing.T, r *rig) {
		spec := strings.Replace(twoWaves, "{", "{hubs: [default], hubSelector: env=prod, ", 1)
		object := r.apply("tenants", spec)
		r.apply("everywhere-in-the-file", strings.Replace(tenants("dryRun: true"), "configmaps", "secrets", 1))
		listed := listsOfTenants(r.Hub)

		eu := r.addEU(spec, prod)
		waitHubs(object, "default", "eu")
		r.waitSays("hubs", "eu       Secret hubs/eu-kubeconfig  ok      tenants   ", "env=prod")
		c := r.begin(eu.Hub)
		living, itsDependent := tenant(eu.Hub)

		// The new credentials are under another of the keys, and the old ones stop working.
		rotated := remote.Use(t)
		grant(t, rotated, spec)
		eu.secret.Patch(lab.Kubeconfig(t, "kubeconfig", rotated.Gateway.Kubeconfig))
		eu.Gateway.Fail(http.StatusUnauthorized, func(lab.Request) bool { return true })
		eu.Gateway.Cut()
		cleansUp(eu.Hub)

		eu.secret.Delete()
		waitHubs(object, "default")
		r.waitSays("status", "Hub eu was removed with 1 unfinished task")
		c.first.Release()
		cleansUp(r.Hub)
		if now := listsOfTenants(r.Hub); now != listed {
			t.Errorf("the other hub was listed %d more times", now-listed)
		}
		r.restart()
		cleansUp(r.Hub)
		lab.Untouched(c.second, living, itsDependent)
		waitFinalizers(living, ours)

		r.secret("eu", prod, lab.Kubeconfig(t, "value.yaml", rotated.Gateway.Kubeconfig))
		c.owner.WaitGone()
		lab.Gone(c.second)
		lab.Untouched(living, itsDependent)
	})
}

func TestAHubThatLeavesARuleLosesItsFinalizer(t *testing.T) {
	r, spec := allInOne(t, discovers), tenants(guarded, "hubSelector: env=prod")
	object := r.Create(lab.CleanupRule, "tenants", "spec: "+spec)
	object.WaitRule(discover.NoHub)
	eu := r.addEU(spec, prod)
	owner, dependent := tenant(eu.Hub)
	eu.secret.Patch(lab.Label("env", "dev"))
	waitFinalizers(owner)
	eu.secret.Patch(prod)
	waitFinalizers(owner, ours)

	// The rule is deleted while the hub is not there.
	eu.secret.Delete()
	object.WaitRule(discover.NoHub)
	object.Delete()
	object.WaitGone()
	waitFinalizers(owner, ours)
	r.secret("eu", prod, lab.Kubeconfig(t, "value", eu.Gateway.Kubeconfig))
	waitFinalizers(owner)
	lab.Untouched(owner, dependent)
}

func TestAHubThatIsAddedDuringAPauseStartsPaused(t *testing.T) {
	spec := tenants("hubSelector: env=prod")
	r := split(t, discovers+"rules: ["+strings.Replace(spec, "{", "{name: tenants, ", 1)+"]")
	r.api.CLI("pause")
	eu := r.addEU(spec, prod)
	owner := eu.Create(lab.Tenant, lab.Name("tenant"), lab.Finalizers(blocking))
	dependent := eu.Create(lab.ConfigMap, owner.Name+"/c")
	owner.Delete()
	r.api.WaitTask(owner, apiv1.Held, "Paused")
	lab.Untouched(dependent)
	r.api.CLI("resume")
	dependent.WaitGone()
}

func TestADiscoveredKubeconfigRunsOnlyWhatTheFileDefines(t *testing.T) {
	dir, h := t.TempDir(), remote.Use(t)
	plugin, calls := filepath.Join(dir, "plugin"), filepath.Join(dir, "calls")
	script := "#!/bin/sh\n[ $2 != refused ] || exit 1\necho \"$* $PROFILE\" >>" + calls + "\n" +
		`echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t"}}'`
	lab.Check(t, os.WriteFile(plugin, []byte(script), 0o700))
	plain, err := os.ReadFile(h.Gateway.Kubeconfig)
	lab.Check(t, err)
	_, server, _ := strings.Cut(string(plain), "server: ")
	server, _, _ = strings.Cut(server, "\n")
	withUser := func(user string) string {
		edited := strings.Replace(string(plain), "user: {}", "user: "+user, 1)
		return lab.Kubeconfig(t, "value", lab.WriteFile(t, "kubeconfig", edited))
	}
	runs := func(args string) string {
		return withUser(fmt.Sprintf("{exec: {apiVersion: client.authentication.k8s.io/v1, command: %s, args: %s}}", plugin, args))
	}
	spec := tenants(guarded, "hubSelector: "+discover.HubLabel)
	grant(t, h, spec)
	r := split(t, fmt.Sprintf(`discover: {rules: true, hubs: {namespace: hubs, plugins: [
  {command: %s, args: [token, "*"], env: {PROFILE: fleet}, servers: [%q]}]}}`, plugin, server))
	r.secret("good", runs("[token, good]"))
	r.secret("flag", runs("[token, --evil]"))
	r.secret("file", withUser("{tokenFile: "+r.api.ConfigFile+"}"))
	r.secret("empty")
	r.secret("refused", runs("[token, refused]"))
	r.secret("default", runs("[token, default]"))
	object := r.Create(lab.CleanupRule, "tenants", "spec: "+spec)

	object.WaitRuleThat("to be ready on the good hub", func(s discover.Status) bool {
		return s.Ready().Reason == discover.InForce && strings.Contains(s.Ready().Message, "away: empty, file, flag, refused")
	})
	cleansUp(h)
	r.api.WaitReady()
	r.waitSays("hubs", "with other arguments", "names a file", "under any of the keys kubeconfig, value, value.yaml",
		"The Secret hubs/default-kubeconfig is no hub: the configuration file has a hub named default")
	ran, err := os.ReadFile(calls)
	if lab.Check(t, err); strings.ReplaceAll(string(ran), "token good fleet\n", "") != "" {
		t.Errorf("the plugin ran as:\n%s", ran)
	}
}

func TestOneMetricsRuleServesManyHubs(t *testing.T) {
	controller := lab.StartLeakyController(t)
	upstreams := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprintf(w, "upstream{path=%q} 1\n", request.URL.Path)
		families, _ := controller.Registry.Gather()
		for _, family := range families {
			_, _ = expfmt.MetricFamilyToText(w, family)
		}
	}))
	t.Cleanup(upstreams.Close)
	r := allInOne(t, fmt.Sprintf("discover: {rules: true, hubs: {namespace: hubs}, credentials: [{name: flux, urls: [%s]}]}", upstreams.URL))
	watch := "{preset: flux-metrics, watch: {resources: [" + lab.Terraform.String() + "]}"
	grant(t, r.Hub, watch+"}")
	eu := r.addEU(watch+"}", prod)
	spec := watch + `, hubs: [default], hubSelector: env=prod, credentials: flux, metrics: {proxy: {tofu: "` + upstreams.URL + `/${hub}"}}}`
	waitHubs(r.Create(lab.CleanupRule, "flux", "spec: "+spec), "default", "eu")
	onlyInEU := eu.Create(lab.Terraform, "infra/"+lab.Name("network"))
	controller.Reconcile(onlyInEU)

	var targets []struct{ Labels map[string]string }
	_, listed := r.api.Fetch("/proxy/targets")
	if lab.Check(t, json.Unmarshal([]byte(listed), &targets)); len(targets) != 2 {
		t.Fatalf("the targets are %s", listed)
	}
	for _, target := range targets {
		hub := target.Labels["__param_hub"]
		lab.Eventually(t, "the series to be those of hub "+hub, func() bool {
			_, scraped := r.api.Fetch(target.Labels["__metrics_path__"] + "?hub=" + hub)
			return strings.Contains(scraped, `path="/`+hub+`"`) && (len(lab.SeriesOf(scraped, onlyInEU)) > 0) == (hub == "eu")
		})
	}
	if status, body := r.api.Fetch("/proxy/tofu/metrics"); status != http.StatusBadRequest {
		t.Errorf("a scrape that names no hub got %d: %s", status, body)
	}
}
