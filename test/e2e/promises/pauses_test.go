package promises

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// A release that knows one stop for each rule drops all else whenever it writes the brakes.
func TestPausesOutlastTheWritesOfARelease(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, _ lab.Build) {
		h, bus := cluster.Use(t), lab.StartNATS(t)
		config := bus.Config() + fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}]\nrules:\n", h.Gateway.Kubeconfig) +
			tenantsRule("plain", "") + tenantsRule("other", "")
		old, s := lab.NewSexton(t, config, "run"), lab.NewSexton(t, config, "api")
		old.Binary = released.Binary
		h.Grant(rulesOf(printedRoles(t, released, "--config", old.ConfigFile))...)
		old.Start()
		s.Start()
		ask := func(server *lab.Sexton, verb, body string) {
			t.Helper()
			server.Call(adminToken(t, server), http.MethodPost, "/v1/"+verb, body).Expect(http.StatusOK)
		}
		type record struct{ ID, Rule, Reason string }
		type status struct {
			Hubs []struct {
				Brakes struct {
					Pauses  map[string]struct{}
					Records []record
				}
			}
		}
		expect := func(want string) []record {
			t.Helper()
			var got []string
			records := decode[status](t, get(t, s, "/v1/status")).Hubs[0].Brakes.Records
			for _, r := range records {
				got = append(got, r.Rule+":"+r.Reason)
			}
			if strings.Join(got, " ") != want {
				t.Fatalf("the pauses are %v, want %s", got, want)
			}
			return records
		}

		tenant := newTenant(h, "plain", "tenant")
		ask(s, "pause", `{"rule": "plain", "reason": "first"}`)
		ask(s, "pause", `{"rule": "plain", "reason": "second"}`)
		ask(old, "pause", `{"rule": "other", "reason": "beside"}`)
		ask(old, "pause", `{"rule": "plain", "reason": "third"}`)
		records := expect("other:beside plain:first plain:second plain:third")
		if seen := decode[status](t, get(t, old, "/v1/status")).Hubs[0].Brakes.Pauses; len(seen) != 2 {
			t.Errorf("the release sees %v", seen)
		}

		ask(s, "resume", fmt.Sprintf(`{"id": %q}`, records[1].ID))
		ask(old, "resume", `{"rule": "other"}`)
		expect("plain:second plain:third")
		tenant.owner.Delete()
		waitTask(t, s, tenant.owner, "held", "Paused")
		lab.Untouched(tenant.first, tenant.second)

		ask(old, "resume", `{"rule": "plain"}`)
		expect("")
		tenant.waitCleanedUp()
		ask(old, "pause", `{"rule": "plain", "reason": "fourth"}`)
		expect("plain:fourth")
	})
}
