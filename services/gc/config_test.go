package gc

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/process"
)

func TestWhichRulesLoad(t *testing.T) {
	expire := func(watch, section string) string {
		return "{name: a, watch: {resources: [namespaces], " + watch + "}, expire: {" + section + "}}"
	}
	fields := func(resource, watch, target string) string {
		return "{name: a, watch: {resources: [" + resource + "], " + watch + "}, gc: {targets: [{resource: configmaps, " + target + "}]}}"
	}
	const loads, mustSaySo, byX = "", "say everyObject: true", `name: "${owner.fields.x}"`
	for rules, want := range map[string]string{
		expire("selector: env=preview", "after: 2w"):                                                    loads,
		expire("", "after: 3d, everyObject: true"):                                                      loads,
		expire("", "annotations: true"):                                                                 loads,
		expire("", "at: object.spec.until"):                                                             loads,
		expire(`where: 'object.metadata.name.startsWith("pr-")'`, "after: 3d"):                          loads,
		expire("", "after: 3d"):                                                                         mustSaySo,
		expire("", "after: 3d, annotations: true"):                                                      mustSaySo,
		expire("selector: env!=prod", "after: 3d"):                                                      mustSaySo,
		expire(`where: '!object.metadata.name.startsWith("kube-")'`, "after: 3d"):                       mustSaySo,
		expire("", "at: object.metadata.creationTimestamp"):                                             mustSaySo,
		expire(`where: 'object.status.phase == "Active"'`, "after: 3d"):                                 mustSaySo,
		expire(`where: 'object.metadata.labels["kubernetes.io/metadata.name"] != "prod"'`, "after: 3d"): mustSaySo,
		expire("selector: a=b", "notice: 1h"):                                                           "nothing gives a date",
		expire("selector: a=b", "after: 0s"):                                                            "expire.after:",
		expire("selector: a=b", "after: 3"):                                                             "is not a duration",
		expire("selector: a=b", "after: 3d, at: object.spec.until"):                                     "both after and at",
		expire("where: timestamp(object.spec.until) < now", "after: 1s"):                                "cannot wait for a time",
		"{preset: ttl}": "watch.resources: is missing",
		"{preset: ttl, watch: {resources: [pods]}, finalizer: sexton.dev/a}":        "finalizer: does not go with expire",
		"{preset: ttl, watch: {resources: [pods]}, delay: 1h}":                      "delay: does not go with expire",
		"{preset: ttl, watch: {resources: [pods]}}, {preset: ocm, after: [ttl]}":    "deletes its owners",
		"{preset: ttl, watch: {resources: [secrets]}, expire: {at: object.data.b}}": "visibleSecretKeys",

		fields("pods", "fields: {x: object.spec.nodeName}", byX):                                             loads,
		fields("configmaps", "fields: {x: object.data.b}", byX):                                              loads,
		fields("secrets", `fields: {x: 'object.?data[?"a"]'}`, byX):                                          loads,
		fields("secrets", "fields: {x: object.metadata.labels.b}", byX):                                      loads,
		fields("secrets", "fields: {x: object.data.b}", byX):                                                 `the key "b"`,
		fields("/v1/secrets", "fields: {x: object.data.b}", byX):                                             `the key "b"`,
		fields("secrets", "fields: {x: 'object.data[object.metadata.name]'}", byX):                           "only key by key",
		fields("secrets", "fields: {x: 'object.metadata.annotations[object.metadata.name]'}", byX):           "only key by key",
		fields("secrets", `fields: {x: 'object.metadata.annotations["a/last-applied"]'}`, byX):               "only key by key",
		fields("pods", "fields: {xs: object.spec.nodeName}", byX):                                            `owner.fields.x, which is not named here; did you mean "xs"?`,
		fields("pods", "fields: {a-b: object.spec.nodeName}", `name: "${owner.name}"`):                       "only letters, digits and underscores",
		fields("pods", `fields: {x: object.spec.nodeName}, where: 'owner.fields.x == "a"'`, byX):             "cannot read owner.fields",
		fields("pods", "fields: {x: object.spec.nodeName}", "where: object.metadata.name != owner.fields.x"): "nothing ties",
		fields("pods", "", `name: "${owner.spec.nodeName}"`):                                                 "name the value under watch.fields",
		fields("pods", "", `name: "${owner.name}", propagation: forground`):                                  `did you mean "foreground"?`,
	} {
		file := "version: 1\nvisibleSecretKeys: [a]\nrules: [" + rules + "]"
		_, err := config.Parse([]byte(file), config.Source{File: "sexton.yaml"}, process.Parts{Workers: []process.Worker{Worker()}}.Catalog())
		if (err == nil) != (want == loads) || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot:  %v\nwant: %s", rules, err, want)
		}
	}
}
