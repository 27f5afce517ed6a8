package metrics

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/process"
)

func TestBadRulesAreRefused(t *testing.T) {
	eu := func(keys string) string { return "{preset: flux-metrics, hubs: [eu], metrics: {" + keys + "}}" }
	const proxy, gateway = `proxy: {a: "http://127.0.0.1:1"}`, `pushgateways: ["http://127.0.0.1:1"]`
	two := func(keys string) string {
		return "{name: a, hubs: [eu], watch: {resources: [pods, nodes]}, metrics: {labels: {name: a}, " + keys + "}}"
	}
	for _, c := range []struct{ rules, want string }{
		{"{preset: flux-metrics, metrics: {" + proxy + "}}", "names exactly one hub"},
		{eu(`proxy: {a: "ftp://user:hunter2@127.0.0.1"}`), "proxy.a: must be a URL"},
		{eu(`proxy: {"a/b": "http://127.0.0.1:1"}`), "a proxy's name is"},
		{eu(proxy) + ", {name: b, preset: flux-metrics, hubs: [us], metrics: {" + proxy + "}}", "also has a proxy of this name"},
		{eu(proxy + ", families: []"), "families: is missing"},
		{eu(proxy + `, families: ["gotk_.*"]`), "patterns are not supported"},
		{eu("labels: {name: kind}"), "cannot hold two things"},
		{eu("timeout: 0s"), "timeout: must be longer than zero"},
		{eu(`pushgateways: ["http://127.0.0.1:1", "http://user:hunter2@127.0.0.1:1/"]`), "is listed twice"},
		{eu(`pushgateways: ["http://127.0.0.1:1?token=hunter2"]`), "without a query"},
		{"{preset: flux-metrics, metrics: {matchLabels: {hub: eu}, " + gateway + "}}", "tells the hubs apart"},
		{"{preset: flux-metrics, finalizer: sexton.dev/a}", "would hold it for ever"},
		{"{preset: flux-metrics, watch: {maintenance: {label: a}}, trigger: {maintenance: [b]}}", "on deletion only"},
		{eu(gateway) + ", {name: b, preset: flux-metrics, finalizer: sexton.dev/b, after: [flux-metrics]}", "finalizer would prevent"},
		{"{name: a, watch: {resources: [pods]}, metrics: {" + gateway + "}}", "labels.name: is missing"},
		{"{name: a, watch: {resources: [pods, nodes]}, metrics: {labels: {name: a}}}", "labels.kind: is missing"},
		{two(proxy + ", families: [a]"), "under its type in metrics.familiesOf"},
		{two(proxy + ", families: [a], familiesOf: {pods: [b]}"), "labels.kind: is missing"},
		{two(gateway + ", familiesOf: {pods: [a], nodes: [b]}"), "a rule for each type's Pushgateway groups"},
		{two(proxy + ", familiesOf: {pods: [a], node: [b]}"), `familiesOf.node: is not in watch.resources; did you mean "nodes"?`},
		{two(proxy + ", familiesOf: {pods: [a], Node: [b]}"), "is not a resource"},
		{two(proxy + ", familiesOf: {pods: [a]}"), "has no families for nodes"},
		{two(proxy + ", familiesOf: {pods: [a], nodes: []}"), "familiesOf.nodes: is empty"},
		{two(proxy + `, familiesOf: {pods: [a], nodes: ["b.*"]}`), "patterns are not supported"},
		{eu(proxy + ", familiesOf: {buckets.source.toolkit.fluxcd.io: [gotk_suspend_status]}"), "list it in one place"},
		{eu(proxy + ", keysWithoutNamespace: true"), "the rule has no pushgateways"},
		{eu(gateway + ", keysWithoutNamespace: true, labels: {namespace: null, name: namespace}"), "cannot hold two things"},
	} {
		_, err := config.Parse([]byte("version: 1\nhubs: [{name: eu}, {name: us}]\nrules: ["+c.rules+"]"),
			config.Source{File: "sexton.yaml"}, process.Parts{Workers: []process.Worker{Worker()}}.Catalog())
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", c.rules, err, c.want)
		}
	}
}

func TestANamespacedTypeNeedsTheNamespaceLabel(t *testing.T) {
	spec := &Spec{Labels: Labels{Name: "name"}}
	if spec.checkScope(true) == nil || spec.checkScope(false) != nil {
		t.Errorf("namespaced: %v; otherwise: %v", spec.checkScope(true), spec.checkScope(false))
	}
}

func TestOnlyGroupingKeysCanDoWithoutTheNamespaceLabel(t *testing.T) {
	spec := &Spec{Labels: Labels{Name: "job"}, Pushgateways: []Endpoint{{}}}
	if err := spec.checkScope(true); err == nil || !strings.Contains(err.Error(), "set metrics.keysWithoutNamespace") {
		t.Errorf("without the opt-in: %v", err)
	}
	spec.KeysWithoutNamespace = true
	if err := spec.checkScope(true); err != nil {
		t.Errorf("with the opt-in: %v", err)
	}
	spec.Proxy = map[string]Endpoint{"a": {}}
	if spec.checkScope(true) == nil {
		t.Errorf("a proxy may guess the namespace label")
	}
}
