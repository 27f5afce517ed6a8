package api

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, lab.Tenant) }

const (
	viewer     = "viewer-0123456789"
	maintainer = "maintenance-0123456789"
	admin      = "admin-0123456789"
	euAdmin    = "eu-admin-0123456789"
)

var tokens = fmt.Sprintf(`tokens:
  - {name: wall, role: viewer, token: %s}
  - {name: dcim, role: maintenance, sha256: %x}
  - {name: ops, role: admin, token: %s}
  - {name: eu-ops, role: admin, token: %s, hubs: [eu]}
`, viewer, sha256.Sum256([]byte(maintainer)), admin, euAdmin)

// prepare returns a server with two hubs, which have the same objects, and its tokens file.
func prepare(t *testing.T, part, bus string, flags ...string) (*lab.Hub, *lab.Sexton, string) {
	h, file := cluster.Use(t), lab.WriteFile(t, "tokens.yaml", tokens)
	h.Gateway.PoseAsAnotherCluster()
	s := lab.NewSexton(t, bus+fmt.Sprintf(`
hubs: [{name: eu, kubeconfig: %s}, {name: us, kubeconfig: %s, namespace: default}]
rules:
  - name: tenants
    watch: {resources: [tenants.example.com], maintenance: {field: spec.state}}
    gc: {targets: [{resource: configmaps, namespace: default, name: "${owner.name}"}]}
`, h.DirectKubeconfig(), h.Gateway.Kubeconfig), append([]string{part, "--tokens-file", file}, flags...)...)
	h.Grant(lab.Roles(t, "--config", s.ConfigFile, "--hub", "eu")...)
	return h, s, file
}

func TestAHubLimitHidesAndProtectsOtherHubs(t *testing.T) {
	h, s, _ := prepare(t, "run", "")
	s.Start()
	s.WaitInventory(h, lab.Tenant)
	lab.Eventually(t, "a task on each hub", func() bool { return len(s.Tasks("state=done")) == 2 })
	other := s.Tasks("hub=us")[0].ID

	for _, path := range []string{"/v1/tasks", "/v1/events", "/v1/status"} {
		if body := s.Call(euAdmin, "GET", path, "").Expect(200, `"eu"`).Body; strings.Contains(body, `"us"`) {
			t.Errorf("%s shows the other hub: %s", path, body)
		}
		s.Call(euAdmin, "GET", path+"?hub=us", "").Expect(403, `"eu-ops"`, `"us"`)
	}
	s.Call(euAdmin, "GET", "/v1/tasks/"+other, "").Expect(404)
	s.Call(euAdmin, "POST", "/v1/tasks/"+other+"/retry", "").Expect(404)
	s.Call(euAdmin, "POST", "/v1/pause", "").Expect(200)
	if pauses := s.Events("type=operator.pause"); len(pauses) != 1 || pauses[0].Data.Hub != "eu" || pauses[0].Data.Actor != "eu-ops" {
		t.Errorf("want one pause, of eu and by eu-ops: %+v", pauses)
	}
}

func TestTheTokensFileIsReloadedAndABadOneChangesNothing(t *testing.T) {
	_, s, file := prepare(t, "run", "")
	s.Start()
	s.Call(admin, "POST", "/v1/resume", "").Expect(200)
	following, ended := make(chan struct{}, 8), make(chan error, 1)
	go func() {
		ended <- apiv1.GetEach(context.Background(), &apiv1.Client{Server: s.URL, Token: viewer}, "/v1/events",
			map[string][]string{"follow": {"true"}, "type": {"operator"}}, func(events.Event) error { following <- struct{}{}; return nil })
	}()
	<-following

	lab.Check(t, os.WriteFile(file, []byte("tokens: [{name: new, role: veiwer, token: another-0123456789}]"), 0o600))
	lab.Eventually(t, "the complaint", func() bool { _, page := s.Fetch("/metrics"); return strings.Contains(page, "\nsexton_tokens_stale 1") })
	s.Call(viewer, "GET", "/v1/tasks", "").Expect(200)

	lab.Check(t, os.WriteFile(file, []byte("tokens: [{name: new, role: viewer, token: another-0123456789}]"), 0o600))
	lab.Eventually(t, "the new token", func() bool { return s.Call("another-0123456789", "GET", "/v1/tasks", "").Status == http.StatusOK })
	s.Call(viewer, "GET", "/v1/tasks", "").Expect(401)
	lab.Eventually(t, "the revoked token's stream to end", func() bool { return len(ended) == 1 })
	if log := s.Log(); strings.Contains(log, "0123456789") || !strings.Contains(log, "tokens[0].role") {
		t.Errorf("the log has a token, or lacks the mistake")
	}
}

func TestABadTokensFileStopsTheStartAndShowsNoToken(t *testing.T) {
	_, s, file := prepare(t, "run", "")
	for content, want := range map[string]string{
		"": "the file is empty",
		"tokens: [{name: a, token: 0123456789abcdef}]":                                  "line 1: tokens[0].role: is missing",
		"tokens: [{name: a, role: admin, token: 0123456789}]":                           "at least 16 characters",
		"tokens: [{name: a, role: admin, token: 0123456789abcdef, hubs: []}]":           "hubs: is empty",
		"tokens: [{name: a, role: admin, token: 0123456789abcdef, hub: eu}]":            `did you mean "hubs"`,
		"tokens: [{name: a, role: admin, token: 0123456789abcdef, states: [on]}]":       "limits only",
		fmt.Sprintf("tokens: [{name: a, role: admin, sha256: %x}]", sha256.Sum256(nil)): "hash of nothing",
	} {
		lab.Check(t, os.WriteFile(file, []byte(content), 0o600))
		if s.Launch(); s.ExitCode() == 0 || !strings.Contains(s.Log(), want) || strings.Contains(s.Log(), "0123456789") {
			t.Errorf("%s: want %q, got %s", content, want, s.Log())
		}
	}
}

func TestTheAPIStartsWithoutADataFolder(t *testing.T) {
	_, s, file := prepare(t, "api", lab.StartNATS(t).Config())
	s.DataDir = filepath.Join(file, "not-a-folder")
	s.Start()
	s.Call(viewer, "GET", "/v1/tasks", "").Expect(200)
}

func TestARequestNeedsAHubThatTheTokenSees(t *testing.T) {
	h, s, _ := prepare(t, "run", "")
	s.Start()
	name := h.Create(lab.Tenant, lab.Name("tenant")).Name
	ask := func(token, hub string) lab.Answer {
		return s.Call(token, "POST", "/v1/maintenance", fmt.Sprintf(`{"hub": %q, "resource": "tenant", "name": %q, "state": "on"}`, hub, name), "Idempotency-Key", "k")
	}
	ask(euAdmin, "us").Expect(403, `"us"`)
	ask(admin, "").Expect(400, "the hub is missing")
	ask(admin, "eu").Expect(202)
	ask(admin, "us").Expect(409, "another request")
	ask(euAdmin, "").Expect(202, `"repeat":false`) // Keys are a token's own.
}
