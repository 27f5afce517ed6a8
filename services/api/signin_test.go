package api

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
)

func TestARoleHoldsOnlyOnItsOwnHubs(t *testing.T) {
	eu, us := []string{"eu"}, []string{"us"}
	for name, c := range map[string]struct {
		held    grants
		needed  role
		hubs    []string
		refusal string
	}{
		"admin of one hub, steering":          {grants{{viewer, nil}, {admin, eu}}, admin, eu, ""},
		"admin of one hub, viewing all":       {grants{{admin, eu}, {viewer, nil}}, viewer, nil, ""},
		"a higher role includes the lower":    {grants{{admin, us}, {maintainer, eu}, {viewer, us}}, maintainer, []string{"eu", "us"}, ""},
		"too low a role everywhere":           {grants{{viewer, nil}, {maintainer, eu}}, admin, nil, "has the role maintenance, and this needs admin"},
		"no role is not the same as no limit": {nil, viewer, nil, `the user "oidc:ada" has no role on any hub`},
	} {
		who, err := caller{name: "oidc:ada", person: true, grants: c.held}.as(c.needed)
		if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) || !slices.Equal(who.hubs, c.hubs) {
			t.Errorf("%s: got %q, %v", name, who.hubs, err)
		}
	}
}

func TestASignInReturnsOnlyToTheConsole(t *testing.T) {
	const page = "/console/tasks?state=held,dead&hub=eu"
	if got := returnPath(page); got != page {
		t.Errorf("%s became %s", page, got)
	}
	for _, asked := range []string{
		"", "https://example.com/console/", "//example.com/console/", `/\example.com`, "/console/..//example.com", `/console/../\example.com`,
		"/console/%2e%2e/v1/tasks", "/console/\n", "/v1/tasks", "javascript:alert(1)", "/console/" + strings.Repeat("x", maxReturnPath),
	} {
		if got := returnPath(asked); got != consolePath {
			t.Errorf("%q leads to %s", asked, got)
		}
	}
}

func TestASignInTakesOnlyItsOwnAnswerInTime(t *testing.T) {
	now := time.Now()
	attempt, blank := loginAttempt{Verifier: "secret", Started: now}, loginAttempt{Started: now}
	state := attempt.derive("state")
	if !attempt.awaits(state, now.Add(loginPatience)) {
		t.Error("the right answer is refused")
	}
	for what, taken := range map[string]bool{
		"that is late":    attempt.awaits(state, now.Add(loginPatience+time.Second)),
		"without a state": attempt.awaits("", now),
		"to no attempt":   blank.awaits(blank.derive("state"), now),
	} {
		if taken {
			t.Errorf("an answer %s is taken", what)
		}
	}
}

func TestAMistypedStaticTokenIsRecognised(t *testing.T) {
	const written, hashed = "admin-0123456789", "known-only-by-its-hash"
	var known tokens
	known.callers.Store(&[]caller{{key: keyOf(written), near: nearKeys(written)}, {key: keyOf(hashed)}})
	for token, want := range map[string]bool{
		"admin-012345678": true, "admin-01234567899": true, "admin-0123456x89": true, "amdin-0123456789": true, hashed + "x": true,
		strings.Repeat("0f", 32): true, `"` + strings.Repeat("0f", 32) + `"`: true, strings.Repeat("A7", 26)[1:]: true,
		"alice-0123456789": false, "abcdef.0123456789abcdef": false, strings.Repeat("0f", 16): false,
		"dop_v1_" + strings.Repeat("0f", 32): false, "sha256~" + strings.Repeat("xY", 22): false,
	} {
		if known.resembles(token) != want {
			t.Errorf("%s: want %t", token, want)
		}
	}
}

func TestOnlyAVerifiedAddressNamesAPersonByItself(t *testing.T) {
	for said, want := range map[string]string{
		`{"sub": "7", "email": "ada@example.com", "email_verified": true, "groups": ["sre"]}`:  "oidc:ada@example.com",
		`{"sub": "7", "email": "ada@example.com", "email_verified": "true", "groups": "sre"}`:  "oidc:ada@example.com",
		`{"sub": "7", "email": "ada@example.com", "email_verified": false, "groups": ["sre"]}`: "oidc:ada@example.com (7)",
		`{"sub": "7", "preferred_username": "admin", "groups": ["sre"]}`:                       "oidc:admin (7)",
	} {
		var c claims
		if err := json.Unmarshal([]byte(said), &c); err != nil || c.name() != want || !slices.Equal(c.Groups, groupClaim{"sre"}) {
			t.Errorf("%s: got %s in %q, %v", said, c.name(), c.Groups, err)
		}
	}
}

func TestMistakesInAuthAreNamed(t *testing.T) {
	const good = `{kubernetes: {hub: eu, audiences: [sexton]}, oidc: {issuer: "https://id.example.com", clientID: sexton, clientSecretFile: secret,
  redirectURL: "https://sexton.example.com/auth/callback", roles: [{group: sre, role: admin, hubs: [us]}]}}`
	for _, c := range [][3]string{
		{"", "", ""},
		{"hub: eu, ", "", "kubernetes.hub: is missing"},
		{"hub: eu", "hub: euu", `did you mean "eu"`},
		{"[sexton]", "[]", "audiences: is empty"},
		{"https://id", "http://id", "issuer: must start with https://"},
		{"https://id", "id", "issuer: must be a URL"},
		{"/auth/callback", "/callback", "must have the path /auth/callback"},
		{"clientID: sexton, ", "", "clientID: is missing"},
		{"role: admin, ", "", "role: is missing"},
		{"role: admin", "role: amdin", `did you mean "admin"`},
		{"[us]", "[]", "hubs: is empty"},
		{"[us]", "[mars]", `unknown value "mars"`},
		{"[{group: sre, role: admin, hubs: [us]}]", "[]", "nobody could sign in"},
	} {
		at, err := yamlfile.Parse("auth", []byte(strings.Replace(good, c[0], c[1], 1)))
		if err != nil {
			t.Fatal(err)
		}
		checkAuth(at, manager.Spec{Hubs: []hub.Settings{{Name: "eu"}, {Name: "us"}}})
		if err := at.Err(); (err != nil) != (c[2] != "") || err != nil && !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q for %q: got %v, want %q", c[1], c[0], err, c[2])
		}
	}
}
