package hub

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func parsed(t *testing.T, source string) *Object {
	t.Helper()
	content := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(source), &content.Object); err != nil {
		t.Fatal(err)
	}
	object, err := (&Type{}).Wrap(content)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func TestABasisChangesOnlyWithItsParts(t *testing.T) {
	has := func(path ...string) Part { return Part{Path: path, Presence: true} }
	const ready = "status: {conditions: [{type: Ready, status: 'True'}]}"
	for _, c := range []struct {
		part        Part
		before, now string
		changed     bool
		pins        string
	}{
		{Label("a"), "metadata: {labels: {a: x}}", "metadata: {labels: {a: x, b: z}}", false, "[{[metadata labels a] x}]"},
		{Label("a"), "metadata: {labels: {a: x}}", "metadata: {labels: {a: z}}", true, "[{[metadata labels a] x}]"},
		{Label("a"), "spec: {}", "metadata: {labels: {b: z}}", false, "[{[metadata labels] <nil>}]"},
		{Label("a"), "metadata: {labels: {b: z}}", "metadata: {labels: {a: ''}}", true, "[{[metadata labels a] <nil>}]"},
		{has("spec"), "spec: {a: x}", "spec: {a: z}", false, "[{[spec sexton.dev/no-such-key] <nil>}]"},
		{has("spec", "a"), "spec: {a: x}", "spec: {}", true, "[{[spec a] x}]"},
		{Field(), "metadata: {resourceVersion: '1'}", "metadata: {resourceVersion: '2'}", true, "[{[metadata resourceVersion] 1}]"},
		{
			ConditionStatus("Ready"), ready, "status: {conditions: [{type: Up}, {type: Ready, status: 'True', message: x}]}", false,
			"[{[status conditions 0 type] Ready} {[status conditions 0 status] True}]",
		},
		{ConditionStatus("Ready"), "status: {}", ready, true, "[]"},
	} {
		basis, before := Basis{c.part}, parsed(t, c.before)
		if got := basis.Changed(before, parsed(t, c.now)); (got != "") != c.changed {
			t.Errorf("%s, from %s to %s: changed in %q", c.part, c.before, c.now, got)
		}
		document, err := before.Document()
		if got := fmt.Sprint(basis.Pins(document)); err != nil || got != c.pins {
			t.Errorf("%s of %s is pinned by %s: %v", c.part, c.before, got, err)
		}
	}
}

func TestADecisionThatNamesNoBasisRestsOnTheWholeObject(t *testing.T) {
	before, now := parsed(t, "metadata: {resourceVersion: '1'}"), parsed(t, "metadata: {resourceVersion: '2'}")
	if before.Basis().Changed(before, now) == "" {
		t.Error("a later version passes for the same")
	}
	before.RestOn(nil)
	if changed := before.Basis().Changed(before, now); changed != "" {
		t.Errorf("with an empty basis it has changed in %s", changed)
	}
}

func TestTheManagerIsTheFirstThatWroteTheObjectItself(t *testing.T) {
	object := parsed(t, `metadata: {managedFields: [
		{manager: labeller, time: "2026-01-01T00:00:09Z"}, {manager: operator, time: "2026-01-01T00:00:05Z"},
		{manager: reporter, subresource: status, time: "2026-01-01T00:00:01Z"}]}`)
	if object.Manager != "operator" {
		t.Errorf("the manager is %q", object.Manager)
	}
}
