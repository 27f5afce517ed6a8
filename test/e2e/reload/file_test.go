package reload

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

func TestABadFileLeavesTheLastGoodOneInForce(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("rules:\n" + tenants)
	stale := func() bool {
		_, metrics := s.Fetch("/metrics")
		return strings.Contains(metrics, "\nsexton_config_stale 1\n")
	}
	for says, spoil := range map[string]func(){
		`line 5: rules[0].finaliser: unknown key; did you mean "finalizer"?`: func() {
			s.Configure("rules:\n" + strings.Replace(tenants, "finalizer", "finaliser", 1))
		},
		"the file is empty": func() { lab.Check(t, os.Truncate(s.ConfigFile, 0)) },
		"no such file":      func() { lab.Check(t, os.Remove(s.ConfigFile)) },
		"needs a restart to take up bus.maxLogSize, bus.retention": func() {
			s.Configure("bus: {retention: 1d, maxLogSize: 1Gi}\nrules:\n" + tenants)
		},
	} {
		spoil()
		s.Signal(syscall.SIGHUP)
		waitStatus(t, s, true, says)
		if status, _ := s.Fetch("/readyz"); status != http.StatusOK || !stale() {
			t.Errorf("with %q: /readyz answers %d, and the gauge says %t", says, status, stale())
		}
		cleansUp(h)
	}
	s.Configure("rules:\n" + tenants)
	waitStatus(t, s, false, `"sexton run"`)
	if stale() {
		t.Error("the gauge stays at 1")
	}
}

// mount writes a configuration as the kubelet does for a ConfigMap or a Secret: into a
// new folder, to which it then swaps a link.
func mount(t *testing.T, dir, config string) (file string) {
	version := lab.Name("..version")
	lab.Check(t, os.Mkdir(filepath.Join(dir, version), 0o700))
	lab.Check(t, os.WriteFile(filepath.Join(dir, version, "sexton.yaml"), []byte("version: 1\n"+config), 0o600))
	lab.Check(t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
	lab.Check(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	file = filepath.Join(dir, "sexton.yaml")
	if err := os.Symlink("..data/sexton.yaml", file); !errors.Is(err, fs.ErrExist) {
		lab.Check(t, err)
	}
	return file
}

func TestSeparatePartsFollowTheirMountedFiles(t *testing.T) {
	h, bus := cluster.Use(t), lab.StartNATS(t)
	before, after := bus.Config()+"rules:\n"+apps, bus.Config()+"rules:\n"+apps+tenants
	grant(t, h, after)
	tokens := lab.WriteFile(t, "tokens.yaml", "tokens: [{name: one, role: viewer, hubs: [default], token: 0123456789abcdef}]")
	start := func(dir string, args ...string) *lab.Sexton {
		s := lab.NewSexton(t, before, args...)
		s.ConfigFile, s.Env = mount(t, dir, before), append(s.Env, "KUBECONFIG="+h.Gateway.Kubeconfig)
		s.Start()
		return s
	}
	first, second, third := t.TempDir(), t.TempDir(), t.TempDir()
	api := start(first, "api", "--tokens-file", tokens)
	start(first, "watcher")
	behind := start(second, "worker", "gc")

	mount(t, first, after)
	mount(t, second, after+"    dryRun: perhaps\n")
	if status := waitStatus(t, api, true, `"sexton worker gc" cannot load`); !strings.Contains(status, "rules[1].dryRun") {
		t.Errorf("the status does not name the worker's mistake:\n%s", status)
	}
	limited := api.Call("0123456789abcdef", http.MethodGet, "/v1/status", "").Expect(http.StatusOK, "the file has a mistake")
	if strings.Contains(limited.Body, "rules[1]") {
		t.Errorf("a token for one hub sees the file: %s", limited.Body)
	}

	// A replica that lacks the rule may get a task's message first, and must not lose it.
	start(third, "worker", "gc")
	mount(t, third, after)
	owners := make([]lab.Object, 6)
	for i := range owners {
		owners[i], _ = tenant(h)
		owners[i].Delete()
	}
	for _, owner := range owners {
		owner.WaitGone()
	}
	behind.Stop()
	waitStatus(t, api, false, "cannot load")
}
