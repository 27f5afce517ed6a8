package policy

import "testing"

func TestRulesOverlapUnlessTypesOrSelectorsShowOtherwise(t *testing.T) {
	for _, c := range []struct {
		a, b    string
		overlap bool
	}{
		{"", "", true},
		{"env=a", "", true},
		{"env=a", "env=a", true},
		{"env=a", "tier=b", true},
		{"env=a", "env=b", false},
		{"env=a", "env!=a", false},
		{"env!=a", "env!=b", true},
		{"env", "!env", false},
		{"env", "env notin (a,b)", true},
		{"env in (a,b)", "env in (b,c)", true},
		{"env in (a,b),tier=x", "env notin (a,b),tier=x", false},
		{"size>3", "size<9", true},
		{"env=a", "not a selector", true},
	} {
		a := Scope{Resources: []string{"apps", "tenants"}, Selector: c.a}
		b := Scope{Resources: []string{"tenants"}, Selector: c.b}
		if got := Overlap(a, b); (got == "tenants") != c.overlap {
			t.Errorf("%q and %q overlap on %q", c.a, c.b, got)
		}
		if got := Overlap(a, Scope{Resources: []string{"nodes"}, Selector: c.b}); got != "" {
			t.Errorf("other types overlap on %q", got)
		}
	}
}
