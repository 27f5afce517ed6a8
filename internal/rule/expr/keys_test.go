package expr

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
)

func TestAnIndexHidesNoObjectThatIsSelectedOrFails(t *testing.T) {
	owner := Owner{
		Hub: "eu", Object: events.Object{Ref: events.Ref{Namespace: "team", Name: "acme", UID: "123"}},
		Values: map[string]string{"domain": "acme.example", "none": ""},
	}
	objects := []string{
		`{"spec": {"tenant": "acme", "team": "team", "tenants": ["globex", "acme"], "refs": [{"uid": "123"}], "key": "team/acme"}}`,
		`{"spec": {"tenant": "globex", "team": "team", "tenants": ["globex"], "refs": [{"uid": "456"}], "key": "other/acme"}}`,
		`{"spec": {"tenant": "acme.example", "team": "other", "tenants": {"acme": 1}, "refs": [{}], "key": ""}}`,
		`{"spec": {"tenant": 7, "tenants": "acme", "refs": null}}`,
		`{"spec": {"team": "team"}}`,
		`{}`,
	}
	// The digits are the objects that the owner's work still has to look at.
	for source, want := range map[string]string{
		`object.spec.tenant == owner.name`:                                      "045",
		`has(object.spec) && object.spec.?tenant.orValue("") == owner.name`:     "0",
		`object.?spec.?tenant.orValue("") == owner.fields.domain`:               "2",
		`object.?spec.?key.orValue("") == owner.fields.none`:                    "",
		`object.?spec.?key.orValue("") == owner.namespace + "/" + owner.name`:   "0",
		`owner.name in object.spec.tenants`:                                     "02345",
		`object.spec.refs.exists(r, r.uid == owner.uid)`:                        "02345",
		`object.spec.team == owner.namespace && object.spec.typo == owner.name`: "012345",
		`object.spec.tenant == owner.name && timestamp(object.spec.ends) < now`: "045",
		`object.spec.tenant == owner.name || object.spec.key == owner.uid`:      "0345",
		`object.spec.tenant == owner.name || object.spec.team == "team"`:        "no index",
		`object.spec.tenants["*"] == owner.name`:                                "no index",
		`object.spec.tenant.startsWith(owner.name)`:                             "no index",
		`object.?spec.?tenant.orValue("acme") == owner.name`:                    "no index",
		`object.spec.tenant == owner.fields.unknown`:                            "no keys",
	} {
		condition := conditionOf(t, source)
		index, got := condition.Index(), ""
		if index == nil {
			got = "no index"
		} else if index.KeysFor(owner) == nil {
			got = "no keys"
		}
		for i, encoded := range objects {
			if len(got) > len(objects) {
				break
			}
			var object map[string]any
			if err := json.Unmarshal([]byte(encoded), &object); err != nil {
				t.Fatal(err)
			}
			keys, filed := index.KeysFor(owner), index.KeysOf(object)
			found := slices.ContainsFunc(append(keys, Failing), func(key Key) bool { return slices.Contains(filed, key) })
			if found {
				got += string(rune('0' + i))
			}
			holds, err := condition.Holds(owner, object, time.Now())
			wakes := slices.ContainsFunc(keys, func(key Key) bool { return key.IsOf(object) })
			if (holds || err != nil) && !found || holds && !wakes {
				t.Errorf("%s: %s is hidden, though it gives %t, %v", source, encoded, holds, err)
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}
