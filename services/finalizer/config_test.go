package finalizer

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/process"
)

func load(rules string) (*config.Config, error) {
	return config.Parse([]byte("version: 1\nrules: ["+rules+"]"), config.Source{File: "sexton.yaml"}, process.Parts{Workers: []process.Worker{Worker()}}.Catalog())
}

func TestDefaults(t *testing.T) {
	c, err := load("{preset: capi-flux}, {preset: stuck-namespace, release: {finalizers: [example.com/a]}}")
	if err != nil {
		t.Fatal(err)
	}
	minutes := func(n time.Duration) yamlfile.Duration { return yamlfile.Duration{Duration: n * time.Minute} }
	var flux Flux
	var release Release
	yamlfile.Decode(c.Rules[0].Place.Key("flux"), &flux)
	yamlfile.Decode(c.Rules[1].Place.Key("release"), &release)
	if got := fmt.Sprint(flux.KubeconfigSecrets, flux.KubeconfigConfigMaps); got != "[${owner.name}-kubeconfig] []" {
		t.Errorf("capi-flux goes by the names %s", got)
	}
	flux.KubeconfigSecrets = nil
	if got, want := flux, (Flux{Grace: minutes(2), ForceAfter: minutes(5), Live: liveLeave}); !reflect.DeepEqual(got, want) {
		t.Errorf("capi-flux is %+v, want %+v", got, want)
	}
	if got := release.ForceAfter; got != minutes(5) {
		t.Errorf("stuck-namespace forces after %s", got)
	}
	for _, rule := range c.Rules {
		if rule.Finalizer != "" {
			t.Errorf("%s holds a finalizer", rule.Name)
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	namespaces := func(keys string) string { return "{preset: stuck-namespace, release: {" + keys + "}}" }
	tenants := func(keys string) string {
		return "{name: a, watch: {resources: [tenants.example.com]}, release: {finalizers: [example.com/a], " + keys + "}}"
	}
	for rules, want := range map[string]string{
		"{preset: capi-flux, flux: {live: delet}}":                                           `flux.live: unknown value "delet"; did you mean "delete"?`,
		"{preset: capi-flux, flux: {grace: 10m}}":                                            "flux.forceAfter: 5m is shorter than grace, 10m",
		"{preset: capi-flux, watch: {maintenance: {label: a}}, trigger: {maintenance: [b]}}": "only for a cluster that is being deleted",

		"{preset: stuck-namespace}":                                                     "release.finalizers: is missing or empty; list the finalizers",
		namespaces("finalizers: ['*']"):                                                 "has a wildcard",
		namespaces("finalizers: ['example.com/*']"):                                     "has a wildcard",
		namespaces("finalizers: [kubernetes]"):                                          "a Namespace's own finalizer",
		namespaces("finalizers: [a.io/a, a.io/a]"):                                      "listed twice",
		namespaces("finalizers: ['not a name']"):                                        "is not a name",
		namespaces("finalizers: [a.io/a], apiGroups: [example.com/v1]"):                 "is not an API group",
		namespaces("finalizers: [a.io/a], apiGroups: []"):                               "release.targets: is missing",
		namespaces("finalizers: [a.io/a], targets: []"):                                 "release.targets: is missing or empty",
		"{preset: capi-flux, finalizer: a.io/a}, " + namespaces("finalizers: [a.io/a]"): `belongs to rule "capi-flux"`,

		tenants(""):                 "release.targets: is missing",
		tenants("apiGroups: ['*']"): "must watch only namespaces",
		tenants("targets: [{resource: configmaps}]"): "nothing ties this target to one owner",
	} {
		if _, err := load(rules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot:  %v\nwant: %s", rules, err, want)
		}
	}
}
