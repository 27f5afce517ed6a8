package expr

import (
	"fmt"
	"testing"
)

func TestTemplatesAreReadBackwards(t *testing.T) {
	for _, c := range []struct{ template, value, want string }{
		{"${owner.name}", "a-b", "[map[hub:eu name:a-b]]"},
		{"team-${owner.name}-data", "team-a-data-data", "[map[hub:eu name:a-data]]"},
		{`${owner.hub + "." + owner.uid}`, "eu.123", "[map[hub:eu uid:123]]"},
		{"${owner.hub}.${owner.uid}", "us.123", "[]"},
		{"team-${owner.name}", "team-", "[]"},
		{"${owner.name}-${owner.name}", "a-b", "[]"},
		{"${owner.namespace}-${owner.name}", "a-b-c", "[map[hub:eu name:b-c namespace:a] map[hub:eu name:c namespace:a-b]]"},
		{"${owner.name.lowerAscii()}", "a", "one way"},
		{`${owner.name}-${owner.labels["a"]}`, "a-b", "one way"},
	} {
		var template Template
		if err := template.UnmarshalText([]byte(c.template)); err != nil {
			t.Fatal(err)
		}
		got := "one way"
		if pattern, ok := template.Pattern(); ok {
			got = fmt.Sprint(pattern.Read(c.value, Reading{"hub": "eu"}))
		}
		if got != c.want {
			t.Errorf("%s from %q: got %s, want %s", c.template, c.value, got, c.want)
		}
	}
}

func TestWhatAConditionEquatesAndReads(t *testing.T) {
	for _, c := range []struct {
		source, paths string
		onlyLabels    bool
	}{
		{`object.spec.tenant == owner.name && object.spec.size > 1`, "[[spec tenant]]", false},
		{`owner.uid == object.metadata.labels["a.io/b"]`, "[[metadata labels a.io/b]]", true},
		{`object.?spec.?ref.orValue("") == owner.name + "-x"`, "[[spec ref]]", false},
		{`object.?spec.?ref.orValue("a") == owner.name`, "[]", false},
		{`object.metadata.labels.a == owner.name || has(object.metadata.labels)`, "[]", true},
		{`object.metadata.labels.a != owner.name`, "[]", true},
		{`has(object.metadata.finalizers)`, "[]", false},
		{`size(object.metadata) > 1`, "[]", false},
	} {
		condition := conditionOf(t, c.source)
		var paths [][]string
		for _, equation := range condition.Branches()[0] {
			paths = append(paths, equation.Path)
		}
		if fmt.Sprint(paths) != c.paths || condition.ReadsOnly("labels") != c.onlyLabels {
			t.Errorf("%s: equates %v, reads only labels: %t", c.source, paths, condition.ReadsOnly("labels"))
		}
	}
}
