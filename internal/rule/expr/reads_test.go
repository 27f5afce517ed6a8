package expr

import (
	"slices"
	"strings"
	"testing"
)

// paths writes "?" after a presence, and "*" for the whole object.
func paths(reads []Read) string {
	var all []string
	for _, read := range reads {
		path := strings.Join(read.Path, "/")
		if read.Presence {
			path += "?"
		} else if path == "" {
			path = "*"
		}
		all = append(all, path)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestWhatAConditionReadsIsNeverTooLittle(t *testing.T) {
	for source, want := range map[string][2]string{
		`object.spec.tenant == owner.name`:                               {"spec/tenant", ""},
		`object["spec"]["a.b"] == owner.labels["x/y"]`:                   {"spec/a.b", "metadata/labels/x/y"},
		`object.?spec.?tier.orValue("") == owner.annotations.tier`:       {"spec/tier", "metadata/annotations/tier"},
		`object.metadata.labels[?"t"].orValue("") == "a"`:                {"metadata/labels/t", ""},
		`has(object.spec.a) && "b" in owner.labels`:                      {"spec/a?", "metadata/labels/b?"},
		`owner.name in object.spec.tenants`:                              {"spec/tenants", ""},
		`object.data[owner.name] == "x"`:                                 {"data", ""},
		`owner.labels[object.spec.key] == "x"`:                           {"spec/key", "metadata/labels"},
		`object.spec.items[0].name == "x"`:                               {"spec/items", ""},
		`object.status.conditions.exists(c, c.type == "Ready")`:          {"status/conditions", ""},
		`(owner.name == "a" ? object.spec : object.status).phase == "x"`: {"spec status", ""},
		`[object].exists(o, o.spec.a == 1)`:                              {"*", ""},
		`size(object) > size(owner.annotations)`:                         {"*", "metadata/annotations"},
	} {
		c := conditionOf(t, source)
		if got := [2]string{paths(c.ObjectReads()), paths(c.OwnerReads())}; got != want {
			t.Errorf("%s reads %q, want %q", source, got, want)
		}
	}
}
