package main

// The configuration is tested here because only here is every worker's part of it known.

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/internal/config"
)

func parse(content string) (*config.Config, error) {
	return config.Parse([]byte(content), config.Source{File: "/etc/sexton/sexton.yaml"}, parts.Catalog())
}

func shown(t *testing.T, content string) string {
	t.Helper()
	c, err := parse(content)
	if err != nil {
		t.Fatalf("%v\n%s", err, content)
	}
	var out strings.Builder
	if err := c.Show(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

const clean = `version: 1
hubs:
  - name: eu
    kubeconfig: eu.kubeconfig
rules:
  - preset: ocm
    budget: {tasks: 5}
  - name: tenants
    budget: {tasks: 5}
    watch:
      resources: [tenants.example.com]
    gc:
      targets:
        - resource: configmaps
          namespace: ${owner.name}
`

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	windows := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(clean, "\n", "\r\n"))) {
		windows += string([]byte{byte(unit), byte(unit >> 8)})
	}
	anchored := strings.Replace(clean, "budget: {tasks: 5}", "budget: &small {tasks: 5}", 1)
	for name, content := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"BOM and a marker": "\ufeff---\r\n" + clean,
		"UTF-16":           windows,
		"comments":         "# about\n" + strings.ReplaceAll(clean, "\n", "  # why\n\n"),
		"markers":          "---\n# nothing\n---\n" + clean + "...\n---\n",
		"no last newline":  strings.TrimSpace(clean),
		"an anchor":        strings.Replace(anchored, "budget: {tasks: 5}", "budget: *small", 1),
		"a merge key":      "x-small: &small {budget: {tasks: 5}, name: overridden}\n" + strings.Replace(clean, "tenants\n    budget: {tasks: 5}", "tenants\n    <<: *small", 1),
	} {
		// JSON has its keys sorted.
		got, _ := yaml.YAMLToJSON([]byte(shown(t, content)))
		if want, _ := yaml.YAMLToJSON([]byte(shown(t, clean))); string(got) != string(want) || len(want) == 0 {
			t.Errorf("%s:\n%s\nwant:\n%s", name, got, want)
		}
	}
}

func TestKeysBesideAPresetAreMergedOverIt(t *testing.T) {
	c, err := parse(clean + "  - {preset: ocm, name: second, finalizer: null, budget: none, watch: {resources: [nodes]}}\nretry:\n  # max: 1h\nbus:\n")
	if err != nil {
		t.Fatal(err)
	}
	ocm, second := c.Rules.Get("ocm"), c.Rules.Get("second")
	if ocm.Budget.Tasks != 5 || ocm.Budget.Per.Duration != 10*time.Minute || ocm.Finalizer == "" || ocm.Retry.Max.Duration != 5*time.Minute {
		t.Errorf("maps did not merge: %+v", ocm)
	}
	if len(second.Watch.Resources) != 1 || second.Watch.Resources[0].Plural != "nodes" || second.Finalizer != "" || !second.Budget.None {
		t.Errorf("a list, a null or a word did not replace: %+v", second)
	}
	if c.Hubs[0].Kubeconfig != "/etc/sexton/eu.kubeconfig" {
		t.Errorf("the path is %s", c.Hubs[0].Kubeconfig)
	}
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	replaced := func(old, with string) string { return strings.Replace(clean, old, with, 1) }
	target := func(line string) string { return clean + "          " + line + "\n" }
	for _, c := range []struct{ content, want string }{
		{"", "is empty"},
		{"- a", "line 1: must be a map"},
		{replaced("version: 1", "version: 2"), "line 1: version: must be 1"},
		{replaced("kubeconfig:", "kubconfig:"), `line 4: hubs[0].kubconfig: unknown key; did you mean "kubeconfig"?`},
		{replaced("    gc:", "    cg:"), `line 12: rules[1].cg: unknown key; did you mean "gc"?`},
		{replaced("preset: ocm", "preset: OCM"), `line 6: rules[0].preset: unknown preset; did you mean "ocm"?`},
		{replaced("{tasks: 5}", "{tasks: many}"), `line 7: rules[0].budget.tasks: "many" is not a whole number`},
		{replaced("{tasks: 5}", "{tasks: 2.5}"), "not a whole number"},
		{replaced("{tasks: 5}", "{per: 10}"), `line 7: rules[0].budget.per: "10" is not a duration`},
		{replaced("budget: {tasks: 5}", "dryRun: maybe"), "line 7: rules[0].dryRun"},
		{replaced("budget: {tasks: 5}", "dryRun:"), "line 7: rules[0].dryRun: has no value"},
		{replaced("budget: {tasks: 5}", "hubs: [ue]"), `line 7: rules[0].hubs[0]: unknown value "ue"`},
		{replaced("budget: {tasks: 5}", "hubs: []"), "line 7: rules[0].hubs: is empty"},
		{replaced("budget: {tasks: 5}", "watch: {selector: }"), "line 7: rules[0].watch.selector: has no value"},
		{replaced("budget: {tasks: 5}", "after: [ocm]"), "line 7: rules[0].after[0]: \"ocm\" and \"ocm\" would wait"},
		{replaced("budget: {tasks: 5}", "after: [tenant]"), `did you mean "tenants"?`},
		{replaced("budget: {tasks: 5}", "trigger: {maintenance: [x]}"), "line 7: rules[0].trigger.maintenance: needs watch.maintenance"},
		{replaced("budget: {tasks: 5}", "finalizer: mine"), `did you mean "sexton.dev/mine"?`},
		{replaced("[tenants.example.com]", "tenants.example.com"), "line 11: rules[1].watch.resources: must be a list"},
		{replaced("[tenants.example.com]", "[Tenant]"), "line 11: rules[1].watch.resources[0]"},
		{replaced("${owner.name}", "${owner.naem}"), `line 15: rules[1].gc.targets[0].namespace: bad expression "owner.naem": owner has no field "naem"; did you mean "name"?`},
		{replaced("${owner.name}", "default"), "line 14: rules[1].gc.targets[0]: nothing ties"},
		{replaced("    kubeconfig", "\tkubeconfig"), "not tabs"},
		{target("where: object.a =="), "line 16: rules[1].gc.targets[0].where: bad expression"},
		{target("where: owner.name"), "not a bool"},
		{target("matchLabels: {app: }"), "line 16: rules[1].gc.targets[0].matchLabels.app: has no value"},
		{target("matchLabels: {app: ${owner.name}}"), "put quotes around"},
		{strings.Replace(target("hub: eu"), "hubs:", "hubs:\n  - name: us", 1), "line 17: rules[1].gc.targets[0].hub: owners of one name on different hubs"},
		{target("resource: secrets"), `line 16: "resource" is already set on line 14`},
		{clean + "  - preset: ocm\n", `line 16: rules[2].name: two rules are named "ocm"`},
		{clean + "  - {preset: ocm, name: again}\n", `line 16: rules[2].finalizer: rule "ocm" also holds`},
		{clean + "---\nversion: 1\n", "line 16: a second document"},
		{clean + "bus: {replicas: 3}\n", "line 16: bus: credentials, tls and replicas need a url"},
		{clean + "#" + strings.Repeat(" ", 1<<20), "larger than 1 MiB"},
		{clean + aliasBomb(), "aliases expand to too much"},
		{clean + "x-loop: &loop [*loop]\n", "nests too deeply"},
	} {
		if _, err := parse(c.content); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}

func aliasBomb() string {
	bomb := "x-0: &a0 [x]\n"
	for i := 1; i < 20; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return bomb
}

func TestShowHidesCredentialsAndReadsBack(t *testing.T) {
	once := shown(t, clean+"bus: {url: 'nats://user:hunter2@a:4222,nats://hunter2@b:4222'}\n")
	if strings.Contains(once, "hunter2") || !strings.Contains(once, "@a:4222,nats://") || shown(t, once) != once {
		t.Errorf("shown as:\n%s", once)
	}
}

// manualPages returns the README and every page under docs.
func manualPages() []string {
	top, _ := filepath.Glob("../../docs/*.md") // The patterns are well formed.
	below, _ := filepath.Glob("../../docs/*/*.md")
	return slices.Concat([]string{"../../README.md"}, top, below)
}

func TestEveryConfigurationInTheDocsLoads(t *testing.T) {
	loaded := 0
	for _, page := range manualPages() {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(version: 1\n.*?)```").FindAllStringSubmatch(readFile(t, page), -1) {
			if strings.Contains(block[1], "stamp:") {
				continue // The example worker is not in this build. Its own test runs this rule.
			}
			loaded++
			if _, err := config.Parse([]byte(block[1]), config.Source{File: page}, parts.Catalog()); err != nil {
				t.Error(err)
			}
		}
	}
	if loaded == 0 {
		t.Error("the docs have no configuration")
	}
}

// FuzzConfig checks that what is accepted is shown as a file that is accepted too.
func FuzzConfig(f *testing.F) {
	f.Add(clean)
	f.Add(clean + aliasBomb())
	for _, preset := range parts.Catalog().PresetNames() {
		f.Add("version: 1\nrules: [{preset: " + preset + "}]")
	}
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := parse(content); err == nil {
			shown(t, shown(t, content))
		}
	})
}
