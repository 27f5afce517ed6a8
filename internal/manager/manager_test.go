package manager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
)

// recorder plans one job for each rule on a hub, and notes when they start and stop.
type recorder struct {
	mu   sync.Mutex
	seen []string
	// slow, if set, keeps the job of the rule "slow" from stopping until it is closed.
	slow chan struct{}
}

func (r *recorder) note(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, what)
}

func (r *recorder) plan(state *State, hubName string) (jobs []Job) {
	for _, written := range state.Rules.On(hubName) {
		name := hubName + "/" + written.Name + written.Digest
		start := func(ctx context.Context, job *Scope) {
			r.note("start " + name)
			job.Report(written.Name, errors.New("broken"))
			job.Go(func() {
				<-ctx.Done()
				if written.Name == "slow" {
					<-r.slow
				}
				r.note("stop " + name)
			})
		}
		jobs = append(jobs, Job{Hub: hubName, Name: written.Name, Digest: written.Digest, Start: start})
	}
	return jobs
}

// expect checks what has happened since the last call, once everything has come to rest.
func (r *recorder) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.Sorted(slices.Values(r.seen)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	r.seen = nil
}

// kubeconfig is valid, and is never connected with.
const kubeconfig = `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a}}],
  clusters: [{name: a, cluster: {server: "http://127.0.0.1:1"}}]}`

func writeKubeconfig(t *testing.T, settings hub.Settings) {
	if err := os.WriteFile(string(settings.Kubeconfig), []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
}

func newHub(t *testing.T, name string) hub.Settings {
	return hub.Settings{Name: name, Kubeconfig: yamlfile.Path(filepath.Join(t.TempDir(), name)), MaxInFlight: 1}
}

// spec takes rules as a name and a one-digit digest, such as "a1".
func spec(hubs []hub.Settings, rules ...string) Spec {
	s := Spec{Hubs: hubs}
	for _, r := range rules {
		s.Rules = append(s.Rules, &rule.Rule{Name: r[:len(r)-1], Digest: r[len(r)-1:], Hubs: hub.Names(hubs)})
	}
	return s
}

func TestOnlyWhatChangedIsStoppedAndStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		eu, us, seen := newHub(t, "eu"), newHub(t, "us"), &recorder{}
		writeKubeconfig(t, eu)
		writeKubeconfig(t, us)
		m := New(spec([]hub.Settings{eu}, "a1", "b1"), nil)
		ctx, stop := context.WithCancel(t.Context())
		jobs := m.Start(ctx, []Plan{seen.plan, seen.plan})
		seen.expect(t, "start eu/a1", "start eu/b1")

		m.Apply(spec([]hub.Settings{eu}, "a1", "b1"))
		seen.expect(t)
		m.Apply(spec([]hub.Settings{eu}, "a2", "b1"))
		seen.expect(t, "start eu/a2", "stop eu/a1")
		m.Apply(spec([]hub.Settings{eu, us}, "b1"))
		seen.expect(t, "start us/b1", "stop eu/a2")
		us.MaxInFlight++
		m.Apply(spec([]hub.Settings{eu, us}, "b1"))
		seen.expect(t, "start us/b1", "stop us/b1")
		m.Apply(spec([]hub.Settings{us}, "b1"))
		seen.expect(t, "stop eu/b1")

		if problems := jobs.Problems(); !slices.Equal(problems, []string{"hub us: b: broken"}) {
			t.Errorf("the problems of jobs that have stopped remain: %q", problems)
		}
		if recent := m.RecentHubs(); !slices.Equal(recent, []string{"eu", "us"}) {
			t.Errorf("the recent hubs are %q", recent)
		}
		stop()
		jobs.Wait()
		seen.expect(t, "stop us/b1")
	})
}

func TestAJobThatIsSlowToStopDelaysOnlyItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hubs, seen := []hub.Settings{newHub(t, "eu")}, &recorder{slow: make(chan struct{})}
		writeKubeconfig(t, hubs[0])
		m := New(spec(hubs, "a1", "slow1"), nil)
		m.Start(t.Context(), []Plan{seen.plan})
		seen.expect(t, "start eu/a1", "start eu/slow1")
		m.Apply(spec(hubs, "a2", "slow2"))
		seen.expect(t, "start eu/a2", "stop eu/a1")
		// It has been told to stop, so going back to its version starts it afresh.
		m.Apply(spec(hubs, "a2", "slow1"))
		seen.expect(t)
		close(seen.slow)
		seen.expect(t, "start eu/slow1", "stop eu/slow1")
	})
}

func TestAHubWithoutItsKubeconfigWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		eu, us, unserved, seen := newHub(t, "eu"), newHub(t, "us"), newHub(t, "asia"), &recorder{}
		writeKubeconfig(t, eu)
		jobs := New(spec([]hub.Settings{eu, us, unserved}, "a1"), []string{"eu", "us"}).Start(t.Context(), []Plan{seen.plan})
		seen.expect(t, "start eu/a1")
		if unopened := jobs.Unopened(); len(unopened) != 1 || !strings.Contains(fmt.Sprint(unopened["us"]), string(us.Kubeconfig)) {
			t.Errorf("unopened: %v", unopened)
		}
		writeKubeconfig(t, us)
		time.Sleep(reopenEvery)
		seen.expect(t, "start us/a1")
	})
}

func TestWhileEndsOnlyWithWhatItWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(spec(nil, "a1", "b1"), nil)
		ctx, stop := m.While(t.Context(), m.Current(), func(s *State) string { return s.Rules.Get("a").Digest })
		defer stop()
		for _, c := range []struct {
			rules []string
			ended bool
		}{{[]string{"a1", "b2"}, false}, {[]string{"a2", "b2"}, true}} {
			m.Apply(spec(nil, c.rules...))
			synctest.Wait()
			if ended := ctx.Err() != nil; ended != c.ended {
				t.Errorf("with %q, ended is %t", c.rules, ended)
			}
		}
	})
}
