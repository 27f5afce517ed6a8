package metrics

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/mirror"
	"github.com/sexton-hq/sexton/internal/rule"
)

// threeTypes has a family for each type, one that two types share, and one that goes by the kind label.
func threeTypes(t *testing.T) *Spec {
	t.Helper()
	s := &Spec{
		Labels: Labels{Kind: "kind", Namespace: "namespace", Name: "name"}, Families: []string{"any"},
		FamiliesOf: map[string][]string{
			"vaults.a.io": {"vault"}, "stores.a.io": {"store", "both"}, "a.io/v1/keys": {"key", "both", "took", "runs_total"},
		},
	}
	r, at := &rule.Rule{}, yamlfile.BuiltIn("{}")
	for _, plural := range []string{"vaults", "stores", "keys"} {
		r.Watch.Resources = append(r.Watch.Resources, hub.Resource{Group: "a.io", Plural: plural})
	}
	s.checkFamiliesOf(r, at)
	if err := at.Err(); err != nil {
		t.Fatal(err)
	}
	return s
}

// threeViews has one object of each type, named after it. keys is the state of the third.
func threeViews(keys mirror.State) []view {
	only := func(namespace, name string) func(mirror.Key) bool {
		return func(key mirror.Key) bool { return key == mirror.Key{Namespace: namespace, Name: name} }
	}
	return []view{
		{"vaults.a.io", mirror.State{Type: &hub.Type{Kind: "Vault"}, Current: true}, only("", "vault")},
		{"stores.a.io", mirror.State{Type: &hub.Type{Kind: "Store", Namespaced: true}, Current: true}, only("a", "store")},
		{"keys.a.io", keys, only("a", "key")},
	}
}

var (
	keyType = &hub.Type{Kind: "Key", Namespaced: true}
	synced  = mirror.State{Type: keyType, Current: true}
)

func filterBy(t *testing.T, s *Spec, views []view, contentType, body string) (left string, gone absent, doubt error) {
	t.Helper()
	parsed, err := s.parse(contentType, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	gone, doubt = s.missing(parsed.subjects(), views)
	var out strings.Builder
	if err := parsed.write(&out, sets.KeySet(gone)); err != nil {
		t.Fatal(err)
	}
	return out.String(), gone, doubt
}

func TestAFamilyTellsTheType(t *testing.T) {
	states := map[string]mirror.State{"synced": synced, "unlisted": {}, "broken": {Type: keyType}, "absent": {Absent: true}}
	const always = "synced unlisted broken absent"
	for series, droppedWhile := range map[string]string{
		`vault{namespace="",name="vault"}`:           "",
		`vault{namespace="",name="gone"}`:            always,
		`vault{namespace="a",name="gone"}`:           "",
		`store{namespace="a",name="store"}`:          "",
		`store{namespace="a",name="key"}`:            always,
		`store{name="gone"}`:                         "",
		`store{kind="Store",namespace="a",name="x"}`: always,
		`store{kind="Other",namespace="a",name="x"}`: "",
		`key{namespace="a",name="key"}`:              "",
		`key{namespace="a",name="store"}`:            "synced",
		`took_bucket{namespace="a",name="store"}`:    "synced",
		`runs_created{namespace="a",name="store"}`:   "synced",
		`both{namespace="a",name="store"}`:           "",
		`both{namespace="a",name="key"}`:             "",
		`both{namespace="a",name="gone"}`:            "synced",
		`any{kind="Store",namespace="a",name="key"}`: "synced broken absent",
		`any{namespace="a",name="gone"}`:             "",
		`other{namespace="a",name="gone"}`:           "",
	} {
		for name, state := range states {
			left, _, doubt := filterBy(t, threeTypes(t), threeViews(state), "text/plain", series+" 1\n")
			if want := slices.Contains(strings.Fields(droppedWhile), name); (left == "") != want {
				t.Errorf("%s, while keys are %s: dropped is %v", series, name, !want)
			}
			if name == "unlisted" && doubt == nil || state.Current && doubt != nil {
				t.Errorf("%s, while keys are %s: the doubt is %v", series, name, doubt)
			}
		}
	}
}

func TestProtobufIsFilteredByFamilyToo(t *testing.T) {
	format := expfmt.NewFormat(expfmt.TypeProtoDelim)
	encoded := func(lines string) string {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(lines))
		var out bytes.Buffer
		for _, name := range sets.List(sets.KeySet(families)) {
			if err == nil {
				err = expfmt.NewEncoder(&out, format).Encode(families[name])
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	const (
		stays = `key{namespace="a",name="key"} 1` + "\n" + `store{namespace="a",name="store"} 1` + "\n"
		goes  = `key{namespace="a",name="store"} 1` + "\n" + `store{namespace="a",name="key"} 1` + "\n"
	)
	if left, _, _ := filterBy(t, threeTypes(t), threeViews(synced), string(format), encoded(stays+goes)); left != encoded(stays) {
		t.Errorf("got %q", left)
	}
}

func TestAnObjectInSeveralFamiliesCountsOnce(t *testing.T) {
	_, gone, _ := filterBy(t, threeTypes(t), threeViews(synced), "text/plain", `
store{namespace="a",name="gone"} 1
any{kind="Store",namespace="a",name="gone"} 1
key{namespace="a",name="gone"} 1`)
	if len(gone) != 3 || gone.objects() != 2 {
		t.Errorf("%d subjects are %d objects", len(gone), gone.objects())
	}
}
