package explain

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
)

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func decode[T any](t *testing.T, source string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(source), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func object(t *testing.T, resource, kind, source string) *hub.Object {
	t.Helper()
	parsed, _ := hub.ParseResource(resource)
	wrapped, err := (&hub.Type{Resource: parsed, Kind: kind}).Wrap(&unstructured.Unstructured{Object: decode[map[string]any](t, source)})
	if err != nil {
		t.Fatal(err)
	}
	return wrapped
}

func TestAControllerIsJudgedByTheEvidence(t *testing.T) {
	replicas := func(desired, ready int32) []*workload { return []*workload{{desired: desired, ready: ready}} }
	renewed := func(ago time.Duration) []lease {
		return []lease{{holder: "pod", renewed: now.Add(-ago), duration: 15 * time.Second}}
	}
	known, deleted := []string{"helm-controller"}, now.Add(-time.Hour)
	for name, c := range map[string]struct {
		clues   clues
		want    Health
		stopped int
	}{
		"ready":                         {clues{workloads: replicas(1, 1)}, Alive, 0},
		"a Lease alone":                 {clues{leases: renewed(time.Second), expected: known, searched: true}, Alive, 0},
		"ready, but no longer leading":  {clues{workloads: replicas(1, 1), leases: renewed(time.Hour)}, Down, 0},
		"crashing":                      {clues{workloads: replicas(1, 0)}, Down, 0},
		"scaled to zero":                {clues{workloads: replicas(0, 0)}, Down, 1},
		"one of two is scaled to zero":  {clues{workloads: append(replicas(0, 0), replicas(1, 1)...)}, Alive, 0},
		"known, and missing":            {clues{expected: known, searched: true}, Gone, 0},
		"known, and only an old Lease":  {clues{expected: known, searched: true, leases: renewed(time.Hour)}, Gone, 0},
		"known, but not all was read":   {clues{expected: known}, Unknown, 0},
		"a stranger is never gone":      {clues{author: "shop-operator", searched: true}, Unknown, 0},
		"it wrote during the deletion":  {clues{author: "x", deletedAt: deleted, lastWrite: now, expected: known, searched: true}, Alive, 0},
		"it wrote long ago":             {clues{author: "x", deletedAt: deleted, lastWrite: now.Add(-30 * time.Minute)}, Unknown, 0},
		"a person wrote, and no worker": {clues{author: "kubectl-edit", deletedAt: deleted, lastWrite: now}, Unknown, 0},
	} {
		got := c.clues.judge(now)
		if got.Health != c.want || len(got.stopped) != c.stopped || len(got.Evidence) == 0 {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestTheAuthorIsWhoeverOwnsThatFinalizer(t *testing.T) {
	var c clues
	c.readManagedFields(decode[[]metav1.ManagedFieldsEntry](t, `
- {manager: shop, time: "2026-03-01T10:00:00Z", fieldsV1: {"f:metadata": {"f:finalizers": {'v:"shop.io/a"': {}}}}}
- {manager: other, time: "2026-03-01T13:00:00Z", fieldsV1: {"f:metadata": {"f:finalizers": {'v:"shop.io/ab"': {}}}}}
- {manager: shop, time: "2026-03-01T12:00:00Z", subresource: status, fieldsV1: {"f:status": {}}}`), "shop.io/a")
	if c.author != "shop" || !c.lastWrite.Equal(now) {
		t.Errorf("%+v", c)
	}
}

func TestWorkloadsAreTiedToAFinalizerByName(t *testing.T) {
	d := directory{leases: []lease{{namespace: "ns", name: "1a2b3c.widgets.io", holder: "factory-7d9f-x2k_1"}}}
	for _, name := range []string{"mesh-operator", "mesh-frontend", "mesh-operator-webhook", "helm-controller", "factory", "billing"} {
		d.workloads = append(d.workloads, object(t, "deployments.apps", "Deployment", "metadata: {namespace: ns, name: "+name+"}"))
	}
	for _, c := range []struct {
		finalizer, author string
		expected          []string
		want              string
	}{
		{"mesh.example.com/cleanup", "manager", nil, "mesh-operator"},
		{"finalizers.widgets.io", "manager", nil, "factory"},
		{"example.com/agent", "billing", nil, "billing"},
		{"example.com/agent", "helm-controller", nil, ""},
		{"example.com/agent", "kubectl-create", nil, ""},
		{"finalizers.fluxcd.io", "billing", []string{"helm-controller"}, "helm-controller"},
		{"plain", "", nil, ""},
	} {
		found, _ := d.match(signatureOf(c.finalizer, c.author, c.expected))
		var names []string
		for _, w := range found {
			names = append(names, w.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s by %s: got %q, want %q", c.finalizer, c.author, got, c.want)
		}
	}
}

func TestAWebhookInterceptsWhatTheAPIServerWouldSendIt(t *testing.T) {
	app := object(t, "apps.example.com", "App", "metadata: {namespace: shop, name: a, labels: {tier: web}}")
	rule := func(fields string) string {
		return "rules: [{apiGroups: [example.com], " + fields + "}]"
	}
	matching := rule("operations: [DELETE], resources: [apps]")
	for source, want := range map[string]bool{
		matching: true,
		rule("operations: ['*'], resources: ['*/*']"):                       true,
		rule("operations: [CREATE, UPDATE], resources: [apps]"):             false,
		rule("operations: [DELETE], resources: [apps/status]"):              false,
		rule("operations: [DELETE], resources: [apps], scope: Cluster"):     false,
		"rules: [{apiGroups: [''], operations: ['*'], resources: ['*']}]":   false,
		matching + "\nobjectSelector: {matchLabels: {tier: db}}":            false,
		matching + "\nnamespaceSelector: {matchLabels: {team: shop}}":       true,
		matching + "\nnamespaceSelector: {matchLabels: {team: accounting}}": false,
	} {
		w := webhook{ValidatingWebhook: decode[admissionv1.ValidatingWebhook](t, source)}
		if w.intercepts(app, namespaceFacts{known: true, labels: map[string]string{"team": "shop"}}, admissionv1.Delete) != want {
			t.Errorf("want %v for %s", want, source)
		}
	}
}

func TestOnlyFailingConditionsAreShown(t *testing.T) {
	for condition, want := range map[string]bool{
		"{type: Ready, status: 'False', message: m}":                 true,
		"{type: Ready, status: Unknown, reason: r}":                  true,
		"{type: Ready, status: 'True', message: m}":                  false,
		"{type: Ready, status: 'False'}":                             false,
		"{type: Stalled, status: 'True', message: m}":                true,
		"{type: DiskPressure, status: 'False', message: m}":          false,
		"{type: DeletionError, message: m}":                          true,
		"{type: Deleting, status: 'False', reason: WorksRemaining}":  true,
		"{type: Progressing, status: 'False', message: m}":           false,
		"{type: [not, text], status: 'True', message: {nor: this}}":  false,
		"a string where a condition should be, as any CRD may allow": false,
	} {
		if got := failingConditions(decode[map[string]any](t, "status: {conditions: ['x', "+condition+"]}")); len(got) == 1 != want {
			t.Errorf("%s: %q", condition, got)
		}
	}
}

func TestTheLatestWarningOfEachReasonIsShown(t *testing.T) {
	got := latestWarnings(decode[[]corev1.Event](t, `
- {reason: A, message: old, lastTimestamp: "2026-03-01T10:00:00Z"}
- {reason: B, message: series, eventTime: "2026-03-01T09:00:00.000000Z", series: {lastObservedTime: "2026-03-01T11:30:00.000000Z"}}
- {reason: A, message: new, lastTimestamp: "2026-03-01T11:00:00Z"}`))
	if len(got) != 2 || !strings.HasSuffix(got[0], "series") || !strings.HasSuffix(got[1], "new") {
		t.Errorf("%q", got)
	}
}

func TestOnlyAMarkerThatStopsADeletionIsLifted(t *testing.T) {
	for source, want := range map[string]string{
		"metadata: {annotations: {cluster.x-k8s.io/paused: ''}}":   "blocks",
		"metadata: {annotations: {crossplane.io/paused: 'true'}}":  "blocks",
		"metadata: {annotations: {crossplane.io/paused: 'false'}}": "",
		"metadata: {annotations: {example.com/suspended: 'yes'}}":  "noted",
		"metadata: {annotations: {example.com/applause: loud}}":    "",
		"{metadata: {}, spec: {paused: true}}":                     "blocks",
		"{metadata: {}, spec: {suspend: true}}":                    "noted",
	} {
		got := ""
		for _, m := range markersOn(object(t, "clusters.cluster.x-k8s.io", "Cluster", source)) {
			got += map[bool]string{true: "blocks", false: "noted"}[m.blocks()]
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
	e := New(nil)
	e.adviseUnpausing(object(t, "machines.cluster.x-k8s.io", "Machine",
		"metadata: {annotations: {cluster.x-k8s.io/paused: '', clusterctl.cluster.x-k8s.io/delete-for-move: ''}}"))
	if len(e.fixes) > 0 {
		t.Errorf("unpausing would destroy a moved machine: %+v", e.fixes)
	}
}

func TestAPodIsForcedOnlyWhenNoKubeletCanAnswer(t *testing.T) {
	pod := func(deadline string) *hub.Object {
		return object(t, "pods", "Pod", fmt.Sprintf(`metadata: {deletionTimestamp: "2026-03-01T%s:00Z", deletionGracePeriodSeconds: 30}`, deadline))
	}
	node := func(ready string) *hub.Object {
		return object(t, "nodes", "Node", "{metadata: {}, status: {conditions: [{type: Ready, status: '"+ready+"'}]}}")
	}
	for _, c := range []struct {
		pod, node    *hub.Object
		known, force bool
		cause        string
	}{
		{pod("12:01"), node("Unknown"), true, false, "grace period"},
		{pod("11:00"), node("True"), true, false, "kubelet"},
		{pod("11:00"), node("Unknown"), true, true, "not ready"},
		{pod("11:00"), nil, true, true, "gone"},
		{pod("11:00"), nil, false, false, "kubelet"},
	} {
		if got := podWait(c.pod, "n", c.node, c.known, now); got.force != "" != c.force || !strings.Contains(got.cause, c.cause) {
			t.Errorf("want %q: %+v", c.cause, got)
		}
	}
}

func TestFixesWorkInTheirOrder(t *testing.T) {
	namespace := events.Ref{Resource: "namespaces", Name: "n"}
	release := func(f *findings, names ...string) {
		for _, name := range names {
			f.adviseRelease(events.Ref{Resource: "apps", Namespace: "n", Name: name}, "f", "if"+leavesBehind+"data")
		}
	}
	const a, b = "sexton release apps/a -n n --finalizer f --direct", "sexton release apps/b -n n --finalizer f --direct"
	for name, c := range map[string]struct {
		gather func(*findings)
		want   []string
	}{
		"repairs first, and once": {func(f *findings) {
			release(f, "a")
			f.advise(repairing, "", "repair")
			f.advise(repairing, "", "repair")
		}, []string{"repair", a}},
		"nothing is forced past a dead webhook": {func(f *findings) {
			release(f, "a")
			f.advise(repairing, "", "repair")
			f.refused = true
		}, []string{"repair"}},
		"one command for the contents": {func(f *findings) {
			release(f, "a", "b")
			f.releaseTogether(namespace, "f")
		}, []string{"sexton release namespaces/n --finalizer f --direct --contents"}},
		"unless one of them is to be spared": {func(f *findings) {
			release(f, "a", "b")
			f.spare("f")
			f.releaseTogether(namespace, "f")
		}, []string{a, b}},
		"a task does it, and is not given up": {func(f *findings) {
			release(f, "a")
			f.fixes = append(f.fixes, releaseByTask("t", "f", nil))
			f.advise(givingUp, "", "skip")
		}, []string{"sexton release t --finalizer f"}},
		"unless one of its blockers is to be spared": {func(f *findings) {
			release(f, "a")
			f.fixes = append(f.fixes, releaseByTask("t", "f", nil))
			f.spare("f")
		}, []string{a}},
		"giving up, if there is nothing else": {func(f *findings) { f.advise(givingUp, "", "skip") }, []string{"skip"}},
	} {
		var f findings
		c.gather(&f)
		var got []string
		for _, x := range f.ordered() {
			got = append(got, x.command)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestACrowdOfThousandsKeepsLittle(t *testing.T) {
	const terminating = `deletionTimestamp: "2026-03-01T11:00:00Z"`
	c := crowdOf(nil)
	usual := object(t, "apps", "App", "metadata: {finalizers: [f], "+terminating+"}")
	for range 5000 {
		c.add(usual)
	}
	c.add(object(t, "apps", "App", "metadata: {finalizers: [f], annotations: {crossplane.io/paused: 'true'}, "+terminating+"}"))
	if groups := c.sorted(); len(groups) != 2 || groups[0].count != 1 || len(groups[1].first) != smallGroup {
		t.Errorf("the paused one is lost among the others: %v", groups)
	}
	for i := range 2 * maxGroups {
		c.add(object(t, "apps", "App", fmt.Sprintf("metadata: {finalizers: [own-%d], %s}", i, terminating)))
	}
	if len(c.groups) != maxGroups || c.total != 5001+2*maxGroups {
		t.Errorf("%d groups of %d objects", len(c.groups), c.total)
	}
}

func TestAShellReadsACommandAsItsWords(t *testing.T) {
	words := []string{"plain", "", "it's", "$(false); `false` *", `{"a": "b"}`, "~"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", Command(append([]string{"printf", `%s\n`}, words...)...)).Output()
	if want := strings.Join(words, "\n") + "\n"; err != nil || string(out) != want {
		t.Errorf("%q, %v", out, err)
	}
}
