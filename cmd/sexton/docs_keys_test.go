package main

import (
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
)

// In the introduction, an apostrophe stands for a backtick.
const keysIntroduction = `# Configuration keys

This page lists every key of the configuration file. [Configuration](configuration.md) says how the file is
read, and [Concepts](../concepts.md) explains words such as owner, hub and task. Every file starts with
'version: 1'. This is the smallest one:

'''yaml
version: 1
rules:
  - preset: ocm
'''

In the tables, 'tls.ca' means the key 'ca' inside 'tls', and 'plugins[].args' means the key 'args' in each entry of
the list 'plugins'. A duration is written like '90s', '10m' or '30d', and a size like '512Mi'.
`

// keyGuide is what a section of the page has besides the schema. Its example is the lines of a file,
// which TestEveryConfigurationInTheDocsLoads loads.
type keyGuide struct{ key, page, example string }

const ocmRule = "\nrules:\n  - preset: ocm"

// keyGuides has an entry for each top-level key and each action, in the page's order.
var keyGuides = []keyGuide{
	{"bus", "bus.md", "bus: {url: \"nats://a:4222,nats://b:4222\", credentials: nats.creds, replicas: 3}" + ocmRule},
	{"hubs", "deployment.md", "hubs:\n  - {name: eu, kubeconfig: eu.kubeconfig}\n  - {name: us, kubeconfig: us.kubeconfig}" + ocmRule},
	{"discover", "discovery.md", "discover:\n  rules: true\n  hubs: {namespace: sexton-hubs}"},
	{"snapshots", "undo.md", "snapshots: {retention: 14d, maxSize: 4Gi}" + ocmRule},
	{"auth", "sign-in.md", `auth:
  kubernetes: {audiences: [sexton]}
  oidc:
    issuer: https://id.example.com
    clientID: sexton
    clientSecretFile: oidc.secret
    redirectURL: https://sexton.example.com/auth/callback
    roles: [{group: sre, role: admin}]` + ocmRule},
	{"notifications", "maintenance.md", "notifications:\n  - {name: ops, format: slack, urlFile: slack.url, states: [held, stuck, dead]}" + ocmRule},
	{"alertmanager", "maintenance.md", `alertmanager:
  - match: {alertname: HostFailing}
    resource: hypervisors.kvm.cloud.sap
    nameLabel: node
    state: auto
rules:
  - preset: hypervisor`},
	{"retry", "runbook.md", "retry: {max: 1m, giveUpAfter: 48h}" + ocmRule},
	{"visibleSecretKeys", "rules.md#fields-of-a-secret", "visibleSecretKeys: [name, server]" + ocmRule},
	{"rules", "rules.md", `rules:
  - name: tenants
    watch: {resources: [tenants.example.com], selector: tier=dev}
    finalizer: sexton.dev/tenants
    budget: {tasks: 50, per: 10m}
    gc:
      targets: [{resource: configmaps, namespace: "${owner.name}"}]`},
	{"gc", "rules.md", "rules:\n  - preset: ocm\n    gc: {priorityAnnotation: example.com/cleanup-order}"},
	{"expire", "expiry.md", "rules:\n  - name: previews\n    watch: {resources: [namespaces], selector: env=preview}\n    expire: {after: 3d, annotations: true}"},
	{"flux", "finalizers.md", "rules:\n  - preset: capi-flux\n    flux: {grace: 5m, forceAfter: 15m}"},
	{"release", "finalizers.md", "rules:\n  - preset: stuck-namespace\n    release: {finalizers: [example.com/backup], forceAfter: 1h}"},
	{"decommission", "hypervisor.md", "rules:\n  - preset: hypervisor\n    decommission: {cloud: prod, region: eu-1}"},
	{"metrics", "metrics.md", "rules:\n  - preset: flux-metrics\n    metrics: {pushgateways: [\"http://pushgateway.monitoring:9091\"]}"},
	{"counts", "counts.md", "rules:\n  - preset: fleet-counts\n    counts: {write: status}"},
	{"maintenance", "maintenance.md", "rules:\n  - preset: medik8s\n    maintenance: {state: manual}"},
	{"webhook", "maintenance.md", `rules:
  - name: inventory
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/inventory
    webhook: {url: "https://cmdb.example.com/hooks/sexton", secretFile: webhook.secret}`},
	{"targets", "rules.md#targets", `rules:
  - name: tenants
    watch: {resources: [tenants.example.com]}
    gc:
      targets:
        - resource: configmaps
          namespace: "*"
          matchLabels: {example.com/tenant: "${owner.name}"}`},
}

// keySections holds the parts of the schema that have a heading of their own, by key.
type keySections map[string]*yamlfile.Schema

// keysPage returns docs/reference/keys.md.
func keysPage(t *testing.T) string {
	catalog := parts.Catalog()
	file := keySections(catalog.Schema().Properties)
	delete(file, "version")
	// An offer has a section for each action, and otherwise only keys that are not maps.
	actions := keySections{}
	for key, schema := range catalog.OfferSchema().Properties {
		if schema.Takes("object") {
			schema.Description = "This action " + strings.ToLower(schema.Description[:1]) + schema.Description[1:]
			actions[key] = schema
		}
	}
	targets := *actions["gc"].Properties["targets"]
	targets.Description = "A target selects one type of an owner's dependents. Every action that has the key targets takes a list of these."
	shared := keySections{"targets": &targets}
	all := keySections{}
	for _, group := range []keySections{file, actions, shared} {
		maps.Copy(all, group)
	}

	var out strings.Builder
	fmt.Fprintf(&out, generatedNote, "the doc tags in the code")
	out.WriteString(strings.ReplaceAll(keysIntroduction, "'", "`"))
	fmt.Fprintf(&out, "\n- The top-level keys are %s.\n- A rule has exactly one action: %s.\n- A [preset](#presets) is a rule that ships with Sexton.\n",
		file.links(), actions.links())
	for _, group := range []struct {
		title    string
		sections keySections
	}{{"Top-level keys", file}, {"Actions", actions}, {"Keys that actions share", shared}} {
		fmt.Fprintf(&out, "\n## %s\n", group.title)
		for _, guide := range keyGuides {
			if group.sections[guide.key] != nil {
				all.writeSection(&out, guide)
			}
		}
	}
	for key := range all {
		if !slices.ContainsFunc(keyGuides, func(guide keyGuide) bool { return guide.key == key }) {
			t.Errorf("%s needs a guide and an example in keyGuides", key)
		}
	}
	writePresets(&out)
	return out.String()
}

func (s keySections) links() string {
	var links []string
	for _, guide := range keyGuides {
		if s[guide.key] != nil {
			links = append(links, fmt.Sprintf("[`%s`](#%s)", guide.key, strings.ToLower(guide.key)))
		}
	}
	return strings.Join(links, ", ")
}

func (s keySections) writeSection(out *strings.Builder, guide keyGuide) {
	schema := s[guide.key]
	fmt.Fprintf(out, "\n### %s\n\n%s\n[The guide](../guides/%s) explains how to use it. For example:\n\n```yaml\nversion: 1\n%s\n```\n",
		guide.key, asMarkdown(schema.Description), guide.page, guide.example)
	if len(keysOf(schema)) == 0 {
		return
	}
	out.WriteString("\n")
	if schema.Items != nil {
		fmt.Fprintf(out, "Each entry of `%s` takes these keys.\n\n", guide.key)
	} else {
		fmt.Fprintf(out, "`%s` takes these keys.\n\n", guide.key)
	}
	out.WriteString("| Key | Type | Meaning |\n|---|---|---|\n")
	s.writeRows(out, "", schema)
}

// writeRows writes a row for each key at any depth. Keys that have a section of their own are linked instead.
func (s keySections) writeRows(out *strings.Builder, prefix string, schema *yamlfile.Schema) {
	keys := keysOf(schema)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		value, path := keys[key], prefix+key
		if section := s[key]; section != nil && reflect.DeepEqual(keysOf(section), keysOf(value)) {
			fmt.Fprintf(out, "| `%s` | see [%s](#%[2]s) | %s |\n", path, key, asMarkdown(value.Description))
			continue
		}
		fmt.Fprintf(out, "| `%s` | %s | %s |\n", path, typeName(value), asMarkdown(value.Description))
		switch {
		case value.Items != nil:
			path += "[]"
		case value.Values != nil:
			path += ".NAME"
		}
		s.writeRows(out, path+".", value)
	}
}

// keysOf returns the fixed keys of a map, or those of each entry in a list or in a map whose keys are free.
func keysOf(schema *yamlfile.Schema) map[string]*yamlfile.Schema {
	if schema.Items != nil {
		return keysOf(schema.Items)
	}
	if entry := schema.Values[yamlfile.AnyKey]; entry != nil {
		return keysOf(entry)
	}
	return schema.Properties
}

func typeName(schema *yamlfile.Schema) string {
	switch {
	case schema.Items != nil:
		return "list"
	case schema.Takes("object") && schema.Takes("string"):
		return "map or string"
	case schema.Takes("object"):
		return "map"
	case schema.Pattern != "":
		return "duration"
	case schema.Takes("string") && schema.Takes("integer"):
		return "size"
	}
	return schema.Types[0]
}

func writePresets(out *strings.Builder) {
	out.WriteString("\n## Presets\n\nA rule with `preset: NAME` starts from the YAML below, and its own keys are merged over that.\n" +
		"`sexton config show` prints the result.\n")
	for _, name := range parts.Catalog().PresetNames() {
		for _, worker := range parts.Workers {
			if worker.Presets == nil {
				continue
			}
			if content, err := fs.ReadFile(worker.Presets, "presets/"+name+".yaml"); err == nil {
				fmt.Fprintf(out, "\n### %s\n\n```yaml\n%s```\n", name, content)
			}
		}
	}
}
