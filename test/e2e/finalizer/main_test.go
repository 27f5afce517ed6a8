package finalizer

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) { lab.Main(m, &cluster, append(lab.CAPIFlux, lab.Tenant, lab.App)...) }

const (
	atOnce  = "grace: 0s, forceAfter: 0s"
	foreign = "example.com/backup"
)

var (
	paused    = "spec: {paused: true}"
	moved     = lab.Annotation("clusterctl.cluster.x-k8s.io/delete-for-move", "")
	protected = lab.Label("sexton.dev/protect", "true")
	// capiHeld keeps a Cluster terminating, as Cluster API does during the teardown.
	capiHeld = lab.Finalizers(lab.CAPIFinalizer)
)

func fluxRule(settings string) string {
	return "retry: {initial: 50ms, max: 200ms}\nrules: [{preset: capi-flux, flux: {" + settings + "}}]"
}

// workload creates a Cluster in a namespace of its own.
func workload(h *lab.Hub, parts ...string) lab.Object {
	return h.Create(lab.CAPICluster, lab.Name("org")+"/"+lab.Name("prod"), parts...)
}

// stuck creates a release of the cluster that is terminating, and its chart.
func stuck(h *lab.Hub, owner lab.Object, name string, parts ...string) (release, chart lab.Object) {
	release, chart = h.CreateFluxRelease(owner, name, owner.Namespace, parts...)
	release.Delete()
	return release, chart
}

func isSet(object lab.Object, field string) bool {
	set, _, _ := unstructured.NestedBool(object.Get().Object, "spec", field)
	return set
}

func names(list []events.Blocker, object lab.Object) bool {
	return slices.ContainsFunc(list, func(b events.Blocker) bool { return b.UID == object.UID })
}

func waitBlockedBy(s *lab.Sexton, owner lab.Object, reason string, blocker lab.Object) *apiv1.Task {
	return s.WaitTaskThat(owner, "is "+reason+" for "+blocker.String(), func(t *apiv1.Task) bool {
		return t.Reason == reason && names(t.Blockers, blocker)
	})
}

// steps returns each receipt as "action Kind", with a "!" if it is marked as forced.
func steps(receipts []events.Receipt) (all []string) {
	for _, receipt := range receipts {
		step := receipt.Action + " " + receipt.Target.Kind
		if receipt.Forced {
			step += "!"
		}
		all = append(all, step)
	}
	return all
}

func expectSteps(t *testing.T, receipts []events.Receipt, want ...string) {
	t.Helper()
	if got := steps(receipts); !slices.Equal(got, want) {
		t.Errorf("changes: %q\nwant:    %q", got, want)
	}
}

func expectFinalizers(t *testing.T, object lab.Object, want ...string) {
	t.Helper()
	if current := object.Get(); current == nil {
		t.Errorf("%s is gone", object)
	} else if got := current.GetFinalizers(); !slices.Equal(got, want) {
		t.Errorf("%s has the finalizers %q, want %q", object, got, want)
	}
}

func expectKept(t *testing.T, of *apiv1.Task, objects ...lab.Object) {
	t.Helper()
	for _, object := range objects {
		if !names(of.Kept, object) || names(of.Blockers, object) {
			t.Errorf("%s is not reported as kept: kept %v, blockers %v", object, of.Kept, of.Blockers)
		}
	}
}

func expectMentions(t *testing.T, message string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(message, part) {
			t.Errorf("%q does not mention %q", message, part)
		}
	}
}

func expectNoWrites(t *testing.T, h *lab.Hub) {
	t.Helper()
	// An installation that is no dry run enters itself in the hub's copy of the brakes.
	changes := func(r lab.Request) bool { return lab.Writes(r) && !r.Is(http.MethodPatch, "/sexton-brakes") }
	if writes := h.Gateway.Requests(changes); len(writes) > 0 {
		t.Errorf("Sexton wrote to the hub: %v", writes)
	}
}

// warnings returns the reason and message of each Warning Event in a namespace.
func warnings(h *lab.Hub, namespace string) (found []string) {
	for _, event := range h.List(lab.Event, namespace) {
		if event.Object["type"] == "Warning" {
			found = append(found, event.Object["reason"].(string)+": "+event.Object["message"].(string))
		}
	}
	return found
}
