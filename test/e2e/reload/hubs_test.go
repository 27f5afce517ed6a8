package reload

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func hubs(named ...string) string {
	var listed []string
	for pair := range slices.Chunk(named, 2) {
		listed = append(listed, fmt.Sprintf("{name: %s, kubeconfig: %q}", pair[0], pair[1]))
	}
	return "hubs: [" + strings.Join(listed, ", ") + "]\nrules:\n" + tenants
}

func TestHubsComeAndGo(t *testing.T) {
	second := lab.NewCluster(t, lab.Tenant)
	for name, test := range map[string]func(*testing.T, *lab.Hub, *lab.Hub){
		"one without its kubeconfig stops only itself": testMissingKubeconfig,
		"one that is added during a pause is paused":   testAddedDuringAPause,
		"a pause of one hub is not inherited":          testAddedDuringAPauseOfAnother,
		"a corrected kubeconfig is taken up":           testCorrectedKubeconfig,
		"a token for a removed one stops nothing":      testTokenForARemovedHub,
		"removing one deletes nothing":                 testRemoved,
	} {
		t.Run(name, func(t *testing.T) {
			eu, us := cluster.Use(t), second.Use(t)
			grant(t, eu, "rules:\n"+tenants)
			grant(t, us, "rules:\n"+tenants)
			test(t, eu, us)
		})
	}
}

func testMissingKubeconfig(t *testing.T, eu, us *lab.Hub) {
	late := filepath.Join(t.TempDir(), "us.kubeconfig")
	s := lab.NewSexton(t, hubs("us", late, "eu", eu.Gateway.Kubeconfig), "run")
	s.Launch()
	owner, blocker := tenant(eu, lab.Held)
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")
	if status := waitStatus(t, s, true, late); !strings.Contains(status, "Hub us is away") || strings.Contains(status, "Hub eu is") {
		t.Errorf("the status:\n%s", status)
	}
	for _, command := range []string{"why", "tasks"} {
		if said := s.CLI(command, "tenant/"+owner.Name); !strings.Contains(said, "waiting") {
			t.Errorf("%s:\n%s", command, said)
		}
	}
	blocker.Release()
	owner.WaitGone()

	lab.Check(t, os.Symlink(us.Gateway.Kubeconfig, late))
	cleansUp(us)
	s.WaitReady()
	waitStatus(t, s, false, "away")
}

func testCorrectedKubeconfig(t *testing.T, eu, us *lab.Hub) {
	file := filepath.Join(t.TempDir(), "us.kubeconfig")
	copyFrom := func(h *lab.Hub, comment string) {
		content, err := os.ReadFile(h.Gateway.Kubeconfig)
		lab.Check(t, err)
		lab.Check(t, os.WriteFile(file, append(content, comment...), 0o600))
	}
	copyFrom(us, "")
	s := lab.NewSexton(t, hubs("us", file), "run")
	s.Start()
	live, kept := tenant(us)
	owner, blocker := tenant(us, lab.Held)
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")
	bystander := eu.Create(lab.ConfigMap, live.Name+"/c")

	copyFrom(eu, "")
	waitStatus(t, s, true, "--rebind")
	copyFrom(us, "# corrected\n")
	waitStatus(t, s, false, "away")
	blocker.Release()
	owner.WaitGone()
	cleansUp(us)
	lab.Untouched(live, kept, bystander)
}

func testTokenForARemovedHub(t *testing.T, eu, us *lab.Hub) {
	const limited, leaver = "us-only-0123456789", "leaver-0123456789"
	stays := "tokens:\n  - {name: us-ops, role: admin, hubs: [us], token: " + limited + "}\n"
	file := lab.WriteFile(t, "tokens.yaml", stays+"  - {name: leaver, role: admin, token: "+leaver+"}\n")
	s := lab.NewSexton(t, hubs("eu", eu.Gateway.Kubeconfig, "us", us.Gateway.Kubeconfig), "run", "--tokens-file", file)
	s.Start()
	s.Reload(hubs("eu", eu.Gateway.Kubeconfig))
	lab.Check(t, os.WriteFile(file, []byte(stays), 0o600))
	lab.Eventually(t, "the token to be revoked", func() bool {
		return s.Call(leaver, "GET", "/v1/status", "").Status == http.StatusUnauthorized
	})
	s.Stop()
	s.Start()
	s.Call(limited, "POST", "/v1/pause", "").Expect(http.StatusForbidden, "not configured: us")
	cleansUp(eu)
}

// terminating returns an owner that was deleted before Sexton knew its hub.
func terminating(h *lab.Hub) (owner, dependent lab.Object) {
	owner = h.Create(lab.Tenant, lab.Name("tenant"), lab.Finalizers(ours))
	dependent = h.Create(lab.ConfigMap, owner.Name+"/c")
	owner.Delete()
	return owner, dependent
}

func testAddedDuringAPause(t *testing.T, eu, us *lab.Hub) {
	one, both := hubs("eu", eu.Gateway.Kubeconfig), hubs("eu", eu.Gateway.Kubeconfig, "us", us.Gateway.Kubeconfig)
	s := lab.NewSexton(t, one, "run")
	s.Start()
	startsPaused := func(add func()) (owner lab.Object) {
		s.CLI("pause", "--reason", "incident")
		s.CLI("pause", "--hub", "eu", "--reason", "a narrower pause")
		owner, dependent := terminating(us)
		add()
		waitStatus(t, s, true, "Hub us: every rule is paused, by admin")
		if held := s.WaitTask(owner, apiv1.Held, policy.Paused); !strings.Contains(held.Message, "incident") {
			t.Errorf("the task does not say why: %s", held.Message)
		}
		lab.Untouched(dependent)
		return owner
	}
	owner := startsPaused(func() { s.Reload(both) })

	// A hub that has been resumed by itself does not get the pause again.
	s.CLI("resume", "--hub", "us")
	owner.WaitGone()
	s.Stop()
	s.Start()
	cleansUp(us)

	// One that was away for a later pause does, also if it comes back with a restart.
	s.Reload(one)
	owner = startsPaused(func() {
		s.Stop()
		s.Configure(both)
		s.Start()
	})
	s.CLI("resume")
	owner.WaitGone()
}

func testAddedDuringAPauseOfAnother(t *testing.T, eu, us *lab.Hub) {
	s := lab.NewSexton(t, hubs("eu", eu.Gateway.Kubeconfig), "run")
	s.Start()
	s.CLI("pause", "--hub", "eu")
	s.Reload(hubs("eu", eu.Gateway.Kubeconfig, "us", us.Gateway.Kubeconfig))
	cleansUp(us)
}

func testRemoved(t *testing.T, eu, us *lab.Hub) {
	both := hubs("eu", eu.Gateway.Kubeconfig, "us", us.Gateway.Kubeconfig)
	s := lab.NewSexton(t, both, "run")
	s.Start()
	live, kept := tenant(us)
	owner, blocker := tenant(us, lab.Held)
	owner.Delete()
	s.WaitTask(owner, apiv1.Waiting, "ResourceRemaining")

	s.Reload(hubs("eu", eu.Gateway.Kubeconfig))
	cleansUp(eu)
	requests := len(us.Gateway.Requests(func(lab.Request) bool { return true }))
	blocker.Release()
	cleansUp(eu)
	if now := len(us.Gateway.Requests(func(lab.Request) bool { return true })); now != requests || owner.Get() == nil {
		t.Errorf("the removed hub got %d more requests", now-requests)
	}

	s.Reload(both)
	owner.WaitGone()
	lab.Untouched(live, kept)
	if lists := eu.Gateway.Requests(func(r lab.Request) bool {
		return r.Is(http.MethodGet, "/tenants") && r.Query.Get("limit") != "1"
	}); len(lists) != 1 {
		t.Errorf("the hub that stayed was listed %d times", len(lists))
	}
}
