package api

import (
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/task"
)

func TestASearchTakesWhatPeopleSeeAndType(t *testing.T) {
	owner := &events.Object{Ref: events.Ref{Resource: "tenants.example.com", Kind: "Tenant", Namespace: "team-a", Name: "tenant-5", UID: "u"}}
	started := events.Rule{Name: "tenants", Worker: "gc"}
	id := task.ID("eu", started, owner.UID)
	deleted := events.New(events.ObjectDeleting, events.Data{Hub: "eu", Object: owner, Rules: []events.Rule{started}})
	receipts := events.New(events.TaskReceipts, events.Data{Hub: "eu", Object: owner, Task: &events.Task{ID: id}, Receipts: []events.Receipt{
		{Target: events.Ref{Resource: "manifestworks.work.io", Kind: "ManifestWork", Namespace: "prod-7", Name: "shop"}},
		{Target: events.Ref{Resource: "networkpolicies.networking.k8s.io", Kind: "NetworkPolicy", Namespace: "prod-7", Name: "deny.all"}},
		{Target: events.Ref{Kind: "Server", Name: "R&D <Größe>"}},
	}})
	const neither, dependent, both = 0, 1, 2
	for typed, want := range map[string]int{
		"": both, "  Tenant-5 ": both, "team-a/tenant-5": both, "Tenant team-a/tenant-5": both, "ant team": both, "a/ten": both,
		"tenant/tenant-5": both, "tenants/tenant-5": both, "Tenant.example.com/tenant-5": both, "tenants.v1.example.com/tenant-5": both,
		"tenant/team-a/tenant-5": both, id: both, " " + strings.ToUpper(id[:4]): both,

		"Prod-7": dependent, "ManifestWork shop": dependent, "shop manifestworks": dependent, "manifestwork/shop": dependent,
		"ManifestWork prod-7/shop": dependent, "networkpolicies/deny.all": dependent, "deny.all": dependent, "server r&d <GRÖßE>": dependent,

		"NetworkPolicy shop": neither, "Tenant shop": neither, "tenants.other.io/tenant-5": neither, "secret/shop": neither,
		"team-b/tenant-5": neither, id[:3]: neither, id[1:]: neither, ".*": neither,
	} {
		s, got := parseSearch(typed), 0
		for _, event := range []events.Event{deleted, receipts} {
			encoded, err := event.MarshalJSON()
			if err != nil {
				t.Fatal(err)
			}
			if s.matchesEvent(event.Data) {
				got++
				if !s.skim(encoded) {
					t.Errorf("%q: skimming loses %s", typed, event.Type)
				}
			}
		}
		if got != want {
			t.Errorf("%q finds %d events, want %d", typed, got, want)
		}
	}
}
