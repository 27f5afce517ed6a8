package undo

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
)

var now = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// copyOf makes a copy from "RESOURCE [NAMESPACE/]NAME UID" and YAML.
func copyOf(t *testing.T, identity, content string) snapshot.Copy {
	words := strings.Fields(identity)
	namespace, name, namespaced := strings.Cut(words[1], "/")
	if !namespaced {
		namespace, name = "", namespace
	}
	object, err := yaml.YAMLToJSON([]byte("{" + content + "}"))
	if err != nil {
		t.Fatal(err)
	}
	ref := events.Ref{Resource: words[0], Kind: "K", Namespace: namespace, Name: name, UID: words[2]}
	return snapshot.Copy{Hub: "eu", Ref: ref, APIVersion: "v1", Object: object}
}

func taskWith(waves ...[]snapshot.Copy) *Task {
	task := &Task{Waves: waves}
	task.Hub, task.Owner.UID = "eu", "owner"
	task.Triggers = []apiv1.Trigger{
		{Hub: "eu", Resource: "hosts", Source: "field:spec.maintenance", States: []string{"termination"}},
		{Hub: "eu", Resource: "hosts", Source: "label:example.com/state", States: []string{"*"}},
		{Hub: "us", Resource: "hosts", Source: "label:elsewhere", States: []string{"*"}},
	}
	return task
}

func TestWhatIsDropped(t *testing.T) {
	const uidLabels = "{controller-uid: u, batch.kubernetes.io/controller-uid: u, app: a}"
	for _, c := range []struct{ resource, copied, want, note string }{
		{"configmaps", `metadata: {uid: u, resourceVersion: "1", generation: 2, creationTimestamp: "2026-01-01T00:00:00Z",
			deletionTimestamp: "2026-01-02T00:00:00Z", deletionGracePeriodSeconds: 0, managedFields: [{}], ownerReferences: [{uid: x}]},
			data: {a: b}, status: {c: d}`, "data: {a: b}", ""},
		{"configmaps", "metadata: {finalizers: [orphan, foregroundDeletion, sexton.dev/a, forced, other]}", "metadata: {finalizers: [other]}", ""},
		{"helmreleases", "metadata: {finalizers: [forced]}, spec: {suspend: true}", "spec: {suspend: true}", "is suspended"},
		{"clusters", `metadata: {annotations: {clusterctl.cluster.x-k8s.io/delete-for-move: "", a: b}}`, "metadata: {annotations: {a: b}}", ""},
		{"configmaps", `metadata: {annotations: {sexton.dev/expires: "2026-02-28", janitor/expires: "2026-03-02T10:00"}}`,
			`metadata: {annotations: {janitor/expires: "2026-03-02T10:00"}}`, "sexton.dev/expires=2026-02-28, which has passed"},
		{"configmaps", `metadata: {creationTimestamp: "2026-02-20T00:00:00Z", labels: {sexton.dev/ttl: 1w, janitor/ttl: 10d}, annotations: {janitor/ttl: forever}}`,
			"metadata: {labels: {janitor/ttl: 10d}, annotations: {janitor/ttl: forever}}", "sexton.dev/ttl=1w"},
		{"hosts", "metadata: {labels: {example.com/state: any, elsewhere: any}}, spec: {maintenance: termination, a: b}",
			"metadata: {labels: {elsewhere: any}}, spec: {a: b}", `state "termination"`},
		{"hosts", "spec: {maintenance: manual}", "spec: {maintenance: manual}", ""},
		{"jobs.batch", "metadata: {labels: " + uidLabels + "}, spec: {selector: {}, template: {metadata: {labels: " + uidLabels + "}}}",
			"metadata: {labels: {app: a}}, spec: {suspend: true, template: {metadata: {labels: {app: a}}}}", "does not run again"},
		{"jobs.batch", "spec: {manualSelector: true, selector: {a: b}, suspend: true}", "spec: {manualSelector: true, selector: {a: b}, suspend: true}", ""},
		{"pods", "spec: {restartPolicy: Always, nodeName: node, priority: 1, ephemeralContainers: []}", "spec: {restartPolicy: Always}", ""},
		{"pods", "spec: {restartPolicy: Never}", "spec: {restartPolicy: Never, schedulingGates: [{name: sexton.dev/restored}]}", "does not run again"},
		{"pods", "metadata: {ownerReferences: [{kind: Job, name: j, controller: true}]}", "", "left out, as Job j"},
		{"persistentvolumeclaims", `metadata: {annotations: {pv.kubernetes.io/bind-completed: "yes", volume.kubernetes.io/selected-node: node, a: b}}, spec: {volumeName: v}`,
			"metadata: {annotations: {a: b}}, spec: {volumeName: v}", ""},
		{"persistentvolumes", `spec: {claimRef: {name: c, uid: u, resourceVersion: "1"}}`, "spec: {claimRef: {name: c, uid: u}}", "stays tied to its old claim"},
		{"persistentvolumes", "spec: {claimRef: {uid: u}, persistentVolumeReclaimPolicy: Delete}",
			"spec: {claimRef: {uid: u}, persistentVolumeReclaimPolicy: Retain}", "Retain instead of Delete"},
		{"secrets", "type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.uid: u, a: b}}, data: {token: t, c: d}",
			"type: kubernetes.io/service-account-token, metadata: {annotations: {a: b}}, data: {c: d}", "new token"},
	} {
		copied := copyOf(t, c.resource+" a 1", c.copied)
		copied.Finalizer = "forced"
		item := NewPlan([]*Task{taskWith([]snapshot.Copy{copied})}, now).Items[0]
		want, _ := decode(new(copyOf(t, c.resource+" a 1", c.want)))
		notes := strings.Join(item.Notes, "; ")
		if !reflect.DeepEqual(item.Manifest, want) || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%s\n got %v, %q\nwant %v, %q", c.copied, item.Manifest, notes, want, c.note)
		}
	}
}

func TestTheOrderAndTheChoiceOfCopies(t *testing.T) {
	const terminating = `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, `
	ownedBy := func(uid string) string { return "metadata: {ownerReferences: [{uid: '" + uid + "'}]}" }
	wave := func(copies ...string) (wave []snapshot.Copy) {
		for _, c := range copies {
			identity, content, _ := strings.Cut(c, ": ")
			wave = append(wave, copyOf(t, identity, content))
		}
		return wave
	}
	for want, task := range map[string]*Task{
		"ns | tenant | c | b | a": taskWith(wave("apps ns/a 1"), wave("apps ns/b 2"), wave("apps ns/c 3"), wave("namespaces ns 4"), wave("tenants tenant owner")),
		"bare | a":                taskWith(wave("apps bare/a 1")),
		"parent | child":          taskWith(wave("apps parent 1"), wave("apps child 2: "+ownedBy("1"))),
		"y | x":                   taskWith(wave("apps x 1: "+ownedBy("2"), "apps y 2: "+ownedBy("1"))),
		"z | lost":                taskWith(wave("apps z 1", "apps lost 2: "+ownedBy("1")), wave("apps lost 2")),
		"ns | sa | token":         taskWith(wave("serviceaccounts ns/sa 1"), wave("secrets ns/token 2: metadata: {annotations: {kubernetes.io/service-account.name: sa}}")),
		"a=last-live":             taskWith(wave("apps a 1: v: stale"), wave("apps a 1: v: last-live"), wave("apps a 1: "+terminating+"v: forced")),
		"a=first":                 taskWith(wave("apps a 1: "+terminating+"v: first"), wave("apps a 1: "+terminating+"v: stripped")),
		"a=newer":                 taskWith(wave("apps a 1: v: older"), wave("apps a 2: "+terminating+"v: newer")),
	} {
		var got strings.Builder
		items := NewPlan([]*Task{task}, now).Items
		for i, item := range items {
			if i > 0 && item.step > items[i-1].step {
				got.WriteString(" | ")
			}
			got.WriteString(item.Name)
			if version := item.text("v"); version != "" {
				fmt.Fprint(&got, "=", version)
			}
		}
		if got.String() != want {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	}
}
