package safety

import (
	"encoding/base64"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

const byDomain = `
rules:
  - name: sites
    watch: {resources: [apps.example.com], selector: tier=dev, fields: {domain: "object.?spec.?domain"}}
    gc:
      targets:
        - {resource: configmaps, namespace: sites, where: 'object.metadata.annotations[?"domain"].orValue("") == owner.fields.domain'}
        - {resource: secrets, namespace: sites, name: "tls${owner.fields.domain}"}
`

func TestRule5AnEmptyFieldSelectsNothing(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(byDomain)
	spared := []lab.Object{h.Create(lab.ConfigMap, "sites/plain"), h.Create(lab.Secret, "sites/tls")}
	owner := h.Create(lab.App, "one/blank", lab.Label("tier", "dev"))
	owner.Delete()
	s.WaitTask(owner, apiv1.Done, "")
	lab.Untouched(spared...)
}

func TestRule12AValueThatALivingOwnerHasIsKept(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(byDomain)
	// It is longer than any name, and the other owner is in another namespace and outside the selector.
	domain := strings.Repeat("long.", 60) + "example"
	shared := h.Create(lab.ConfigMap, "sites/shared", lab.Annotation("domain", domain))
	first := h.Create(lab.App, "one/shop", lab.Label("tier", "dev"), "spec: {domain: "+domain+"}")
	last := h.Create(lab.App, "two/store", "spec: {domain: "+domain+"}")
	first.Delete()
	done := s.WaitTask(first, apiv1.Done, "")
	lab.Untouched(shared)
	lab.Says(t, done.Kept[0].Detail, last.String())

	last.Patch(lab.Label("tier", "dev"))
	last.Delete()
	s.WaitTask(last, apiv1.Done, "")
	lab.Gone(shared)
}

func TestRule12AKeyThatIsMissingHidesNoOwner(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`
rules:
  - name: pairs
    watch: {resources: [tenants.example.com]}
    gc:
      targets:
        - resource: configmaps
          namespace: pairs
          where: (object.data.one == owner.name || object.data.two == owner.name) && object.data.?keep.orValue("") == ""
`)
	first, shared := h.Create(lab.Tenant, "left"), h.Create(lab.ConfigMap, "pairs/both", "data: {one: left, two: right}")
	h.Create(lab.Tenant, "right")
	first.Delete()
	s.WaitTask(first, apiv1.Done, "")
	lab.Untouched(shared)
}

func TestRule11AnOwnerThatWentKeepsWhatItSharedByAField(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(byDomain)
	const spec = "spec: {domain: shared}"
	dev := lab.Label("tier", "dev")
	shared := h.Create(lab.ConfigMap, "sites/shared", lab.Annotation("domain", "shared"))
	second, first := h.Create(lab.App, "one/second", dev, spec), h.Create(lab.App, "one/first", dev, spec, lab.Label(policy.ProtectLabel, "true"))
	first.Delete()
	s.WaitTask(first, apiv1.Held, policy.Protected)
	second.Delete()
	done := s.WaitTask(second, apiv1.Done, "")
	lab.Untouched(shared)
	lab.Says(t, done.Kept[0].Detail, first.String())
}

func TestRule10AFailingConditionQuotesNoSecret(t *testing.T) {
	h := cluster.Use(t)
	const expired = `'timestamp(string(base64.decode(object.data.until))) < now'`
	s := h.Run(`
rules:
  - {name: logins, watch: {resources: [tenants.example.com]}, gc: {targets: [{resource: secrets, namespace: odd, name: "${owner.name}", where: ` + expired + `}]}}
  - {name: leases, watch: {resources: [secrets], selector: odd, where: ` + expired + `}, gc: {targets: [{resource: configmaps, name: "${owner.name}"}]}}
`)
	secret := h.Create(lab.Secret, "odd/shop", lab.Label("odd", "true"), "stringData: {until: hunter2-hunter2}")
	owner := h.Create(lab.Tenant, "shop")
	owner.Delete()
	lab.Says(t, s.WaitTask(owner, apiv1.Retrying, "").Message, secret.String(), "could quote the Secret")
	// A rule that cannot tell whether it matches must not look like one with nothing to do.
	const warning = "rule leases leaves objects alone for which its watch.where fails, such as Secret odd/shop"
	lab.Eventually(t, "a warning", func() bool { return strings.Contains(s.CLI("status"), warning) })
	if said := s.CLI("status") + s.CLI("events", "-o", "jsonl") + s.Log(); strings.Contains(said, "hunter2") {
		t.Errorf("the Secret is quoted:\n%s", said)
	}
	secret.Patch("stringData: {until: '2999-01-01T00:00:00Z'}")
	lab.Eventually(t, "the warning to go", func() bool { return !strings.Contains(s.CLI("status"), warning) })
}

func TestRule10OnlyAllowedKeysOfASecretAreKept(t *testing.T) {
	const rules = `
rules:
  - name: logins
    watch: {resources: [secrets], selector: kind=login, fields: {site: base64.decode(object.data.site)}}
    gc: {targets: [{resource: configmaps, name: "${owner.fields.site}"}]}
`
	_, err := lab.Run(nil, "config", "check", lab.WriteFile(t, "sexton.yaml", "version: 1"+rules))
	if err == nil || !strings.Contains(err.Error(), "list it under visibleSecretKeys") {
		t.Fatalf("a key that is not allowed: %v", err)
	}
	h := cluster.Use(t)
	s := h.Run("visibleSecretKeys: [site]" + rules)
	unmatched := h.Create(lab.Secret, "logins/other", "stringData: {site: not-a-login}")
	owner := h.Create(lab.Secret, "logins/shop", lab.Label("kind", "login"), "stringData: {site: shop-site, password: hunter2-hunter2}")
	dependent := h.Create(lab.ConfigMap, "logins/shop-site")
	unmatched.Delete()
	owner.Delete()
	s.WaitEvent(unmatched, events.ObjectDeleted)
	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(dependent)
	said := s.CLI("events", "-o", "jsonl") + s.CLI("tasks", "-o", "json") + s.Log()
	for _, hidden := range []string{"hunter2", base64.StdEncoding.EncodeToString([]byte("hunter2-hunter2")), "not-a-login"} {
		if strings.Contains(said, hidden) {
			t.Errorf("%s is visible", hidden)
		}
	}
}

func TestRule1ADateThatMovesAtTheLastMomentCounts(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules: [{preset: ttl, watch: {resources: [tenants.example.com]}}]")
	owner := h.Create(lab.Tenant, "reprieved", lab.Annotation("sexton.dev/expires", "2020-01-01"), lab.Label(policy.ProtectLabel, "true"))
	s.WaitTask(owner, apiv1.Waiting, "Kept")

	// The attempt after the notice has read the date, and lists the object to delete it.
	var noticed, moved atomic.Bool
	h.Gateway.Intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
		noticed.CompareAndSwap(false, r.Is(http.MethodPost, "/events"))
		if noticed.Load() && r.Is(http.MethodGet, "/tenants") && r.Query.Has("fieldSelector") && moved.CompareAndSwap(false, true) {
			owner.Patch(lab.Annotation("sexton.dev/expires", "2999-01-01"))
		}
		forward()
	})
	owner.Patch(lab.Label(policy.ProtectLabel, "false"))
	s.WaitTaskThat(owner, "has decided", func(t *apiv1.Task) bool { return t.Reason == policy.Postponed || t.State.Ended() })
	lab.Untouched(owner)
}
