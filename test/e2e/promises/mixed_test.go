package promises

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// The docs say to upgrade one part at a time, so two versions share a bus for a while.
func TestPartsOfTwoVersionsWorkTogether(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, today lab.Build) {
		t.Run("today's worker", func(t *testing.T) { testMixed(t, released, released, today) })
		t.Run("today's watcher and api", func(t *testing.T) { testMixed(t, released, today, released) })
	})
}

// testMixed runs the watcher and the api of one build with the worker of another. Whatever its
// version, each part has only the roles and the bus permissions that the release asked for.
func testMixed(t *testing.T, released, front, back lab.Build) {
	h, bus := cluster.Use(t), lab.NewNATSCluster(t, lab.CurrentNATS, 1)
	bus.Start()
	confined := bus.User(documentedPermissions(t, released))
	config := fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}]\nrules:\n", h.Gateway.Kubeconfig) +
		hostsRule + tenantsRule("plain", "budget: none")
	api := lab.NewSexton(t, bus.Config(bus.Credentials)+config, "api")
	watcher := lab.NewSexton(t, bus.Config(confined)+config, "watcher", "--hub", "eu")
	worker := lab.NewSexton(t, bus.Config(confined)+config, "worker", "gc", "maintenance", "--hub", "eu")
	api.Binary, watcher.Binary, worker.Binary = front.Binary, front.Binary, back.Binary
	h.Grant(rulesOf(printedRoles(t, released, "--config", api.ConfigFile))...)
	api.Start()
	watcher.Start()
	worker.Start()

	bystander, tenant := newTenant(h, "plain", "bystander"), newTenant(h, "plain", "tenant", lab.Held)
	tenant.owner.Delete()
	waitTask(t, api, tenant.owner, "waiting", "")
	lab.Untouched(tenant.second)
	tenant.first.Release()
	tenant.waitCleanedUp()
	done := waitTask(t, api, tenant.owner, "done", "")

	host := newHost(h)
	request := requestTermination(t, api, host.owner)
	host.first.WaitTerminating()
	waitRequest(t, api, request, "waiting", "Working")
	host.first.Release()
	waitRequest(t, api, request, "done", "Completed")
	lab.Gone(host.first, host.second)
	lab.Untouched(host.owner, bystander.owner, bystander.first, bystander.second)

	// The command line of the worker's version asks the api of the other.
	shown, err := lab.RunBinary(back.Binary, api.Env, "tasks", done.ID, "--data-dir", api.DataDir, "-o", "json")
	lab.Check(t, err)
	if decode[task](t, []byte(shown)) != done {
		t.Errorf("the api has %+v, and the command line shows %s", done, shown)
	}
	letters := get(t, api, "/v1/deadletters")
	if len(decode[struct{ Items []struct{} }](t, letters).Items) > 0 {
		t.Errorf("one version could not read the other's messages: %s", letters)
	}
	for _, part := range []*lab.Sexton{watcher, worker} {
		part.Stop()
		for line := range strings.Lines(part.Log()) {
			if strings.Contains(line, "Violation") && !streamSetup.MatchString(line) {
				t.Errorf("the released bus permissions do not suffice: %s", line)
			}
		}
	}
}

var (
	// A confined part tries to set up the streams, and is meant to be refused.
	streamSetup   = regexp.MustCompile(`STREAM\.(CREATE|UPDATE)`)
	quotedSubject = regexp.MustCompile(`"([^"]+)"`)
)

// documentedPermissions returns what a release's docs give the parts of the hub "eu". The lines for
// the gc worker are repeated for maintenance requests, as those docs say to.
func documentedPermissions(t *testing.T, released lab.Build) (publish, subscribe []string) {
	_, block, _ := strings.Cut(string(sourceFile(t, released, "docs/bus.md")), "```conf\npermissions {")
	list := func(key string) (subjects []string) {
		_, rest, _ := strings.Cut(block, key+": [")
		quoted, _, _ := strings.Cut(rest, "]")
		for _, match := range quotedSubject.FindAllStringSubmatch(quoted, -1) {
			subjects = append(subjects, match[1], strings.ReplaceAll(match[1], "gc_eu", "maintenance-request_eu"))
		}
		if len(subjects) == 0 {
			t.Fatalf("the release's docs/bus.md has no %s permissions, and an empty list would allow all", key)
		}
		return slices.Compact(subjects)
	}
	return list("publish"), list("subscribe")
}
