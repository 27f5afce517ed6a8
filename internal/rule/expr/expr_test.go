package expr

import (
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
)

func conditionOf(t *testing.T, source string) (c Condition) {
	t.Helper()
	if err := c.UnmarshalText([]byte(source)); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestOnlyEqualityTiesACondition(t *testing.T) {
	const name, none = TieName, Tie(0)
	for source, want := range map[string]Tie{
		`object.spec.tenant == owner.name`:                                            name,
		`owner.name + "-db" == object.metadata.name`:                                  name,
		`object.metadata.labels[?"t"].orValue("") == owner.name`:                      name,
		`owner.name in object.spec.tenants`:                                           name,
		`object.spec.a == owner.name && object.spec.b == owner.namespace`:             name | TieNamespace,
		`object.spec.a == owner.name || object.spec.b == owner.name`:                  name,
		`object.metadata.ownerReferences.exists(r, r.uid == owner.uid)`:               TieUID,
		`object.spec.tenant != owner.name`:                                            none,
		`!(object.spec.tenant == owner.name)`:                                         none,
		`object.spec.a == owner.name || object.spec.b == owner.fields.b`:              name,
		`object.spec.a == owner.uid || object.spec.b == owner.fields.b`:               name,
		`object.spec.a == owner.name || object.spec.b == owner.namespace`:             none,
		`object.spec.tenant == owner.name || true`:                                    none,
		`owner.name == owner.name`:                                                    none,
		`owner.name == "prod"`:                                                        none,
		`object.metadata.name.startsWith(owner.name)`:                                 none,
		`object.metadata.ownerReferences.all(r, r.uid == owner.uid)`:                  none,
		`["prod"].exists(n, n == owner.name)`:                                         none,
		`object.metadata.ownerReferences.exists(r, ["a"].exists(n, n == owner.name))`: none,
	} {
		if got := conditionOf(t, source).Tie(); got != want {
			t.Errorf("%s is tied to %03b, want %03b", source, got, want)
		}
	}
}

func TestTemplates(t *testing.T) {
	owner := Owner{Hub: "eu", Object: events.Object{
		Ref: events.Ref{Kind: "Tenant", Name: "a,b=c"}, Labels: map[string]string{"empty": "", "}": "brace"},
	}}
	for _, c := range []struct {
		source, want, problem string
		tie                   Tie
	}{
		{source: "plain $ {}", want: "plain $ {}"},
		{source: "${owner.hub}-${owner.name}!", want: "eu-a,b=c!", tie: TieHub | TieName},
		{source: `${owner.labels["}"]}`, want: "brace"},
		{source: `${true ? "x" : owner.name}`, want: "x"},
		{source: "x-${owner.namespace}", problem: "yields nothing", tie: TieNamespace},
		{source: "${owner.labels.empty}", problem: "yields nothing"},
		{source: "${owner.annotations.missing}", problem: "yields nothing"},
		{source: "${owner.name", problem: "without its"},
		{source: "${owner.nmae}", problem: `did you mean "name"`},
		{source: "${object.metadata.name}", problem: "undeclared"},
		{source: "${1}", problem: "not a string"},
	} {
		var template Template
		got, err := "", template.UnmarshalText([]byte(c.source))
		if err == nil {
			got, err = template.Render(owner)
		}
		if got != c.want || (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) || template.Tie() != c.tie {
			t.Errorf("%s gave %q, %v and the tie %03b", c.source, got, err, template.Tie())
		}
	}
}

func TestAMissingFieldIsAnErrorAndNotFalse(t *testing.T) {
	if _, err := conditionOf(t, `object.sepc.tenant == owner.name`).Holds(Owner{}, map[string]any{}, time.Time{}); err == nil || !strings.Contains(err.Error(), "sepc") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyMetadataIsReadWhenThatIsEnough(t *testing.T) {
	for source, want := range map[string]bool{`object.metadata.name == "a"`: false, `has(object.spec)`: true, `object["spec"] == 1`: true} {
		if got := conditionOf(t, source).NeedsContent(); got != want {
			t.Errorf("%s needs content: %t", source, got)
		}
	}
}
