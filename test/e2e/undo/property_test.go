package undo

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/test/lab"
)

// TestUndoRestoresRandomGraphs takes SEEDS=N for a longer run.
func TestUndoRestoresRandomGraphs(t *testing.T) {
	seeds, err := strconv.Atoi(os.Getenv("SEEDS"))
	if err != nil {
		seeds = 4
	}
	cluster.Use(t).RunAgent(0, lab.App) // It would disturb other tests, so they wait for this one.
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, random := newSite(t), rand.New(rand.NewPCG(seed, 16))
			kinds := []lab.Kind{lab.ConfigMap, lab.Secret, lab.App, lab.ClusterRole, service, serviceAccount, claim, job, deployment}
			random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
			withNamespace := seed%4 == 0 // Kubernetes takes 5 s to delete one.
			if withNamespace {
				kinds = append(kinds, lab.Namespace)
			}
			s.start(s.rule(kinds...))
			graph := s.randomGraph(random, kinds)
			before := describe(t, graph)

			done := s.cleanUp(graph[0])
			lab.Gone(graph...)
			if withNamespace {
				expectText(t, done.Undo.Message, "partly", "what Kubernetes deletes with a Namespace")
			}
			expectText(t, s.undo(done.ID), fmt.Sprintf("Restored %d, present 0, failed 0.", len(graph)))
			for i := range graph {
				graph[i] = graph[i].Again()
			}
			graph[0].WaitFinalizer(s.finalizer)
			s.waitCollected()
			lab.Untouched(graph...)
			for i, after := range describe(t, graph) {
				if !reflect.DeepEqual(after, before[i]) {
					t.Errorf("%s\n was %v\n  is %v", graph[i], before[i], after)
				}
			}
			expectText(t, s.undo(done.ID), fmt.Sprintf("Restored 0, present %d, failed 0.", len(graph)))
		})
	}
}

// randomGraph returns an owner and its dependents. Each has up to two owners, which are of its own
// wave or a later one: Kubernetes would delete the dependent of an earlier one before its turn.
func (s *site) randomGraph(random *rand.Rand, waves []lab.Kind) []lab.Object {
	bystander := s.hub.Create(lab.Tenant, lab.Name("bystander"))
	tenant := s.tenant(randomContent(random, lab.Tenant)...)
	graph, owners := []lab.Object{tenant}, []lab.Object{tenant, bystander}
	for _, kind := range slices.Backward(waves) {
		if kind.Kind == lab.Namespace.Kind {
			graph = append(graph, s.hub.Create(kind, tenant.Name, randomContent(random, kind)...))
			continue
		}
		for range random.IntN(4) {
			name := lab.Name("object")
			if kind.Namespaced {
				name = tenant.Name + "/" + name
			}
			var chosen []lab.Object
			for _, i := range random.Perm(len(owners))[:random.IntN(3)] {
				if kind.Namespaced || !owners[i].Kind.Namespaced {
					chosen = append(chosen, owners[i])
				}
			}
			object := s.hub.Create(kind, name, append(randomContent(random, kind), lab.Label("tenant", tenant.Name), ownedBy(chosen...))...)
			graph, owners = append(graph, object), append(owners, object)
		}
	}
	return graph
}

func randomContent(random *rand.Rand, kind lab.Kind) []string {
	word := func() string {
		pieces := []string{"a", "é", "🪦", "<&>", "\n", `"`, `\`, " ", "null", "007", "yes", "${owner.name}"}
		var text strings.Builder
		for range random.IntN(12) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		return text.String()
	}
	parts := []string{lab.Label("n", strconv.Itoa(random.IntN(100))), lab.Annotation("example.com/text", word())}
	switch kind.Kind {
	case "ConfigMap":
		parts = append(parts, fmt.Sprintf("{data: {text: %q}, immutable: %t}", word(), random.IntN(2) == 0))
	case "Secret":
		parts = append(parts, fmt.Sprintf("data: {bytes: %q}", base64.StdEncoding.EncodeToString([]byte("\x00\xff"+word()))))
	case "App", "Tenant":
		parts = append(parts, fmt.Sprintf("spec: {large: %d, part: 0.25, list: [{text: %q}, [], {}]}", random.Int64(), word()))
		if kind.Kind == "App" && random.IntN(2) == 0 {
			parts = append(parts, lab.Held)
		}
	case "Service":
		parts = append(parts, []string{"spec: {clusterIP: None}", "spec: {type: NodePort}", ""}[random.IntN(3)])
	case "Deployment":
		parts = append(parts, fmt.Sprintf("spec: {replicas: %d}", random.IntN(5)))
	}
	return parts
}

// describe returns what must come back of each object. It checks that each ownerReference has the
// UID of a living object, and leaves those UIDs out.
func describe(t *testing.T, graph []lab.Object) (described []map[string]any) {
	uids := map[string]string{}
	for _, o := range graph {
		uids[o.Name+o.Kind.Kind] = o.UID
	}
	for _, o := range graph {
		object := o.Get()
		var owners []string
		for _, reference := range object.GetOwnerReferences() {
			uid, inGraph := uids[reference.Name+reference.Kind]
			if inGraph && uid != string(reference.UID) {
				t.Errorf("%s points at the old %s", o, reference.Name)
			}
			owners = append(owners, reference.Kind+" "+reference.Name)
		}
		slices.Sort(owners)
		object.Object["owners"] = owners
		unstructured.RemoveNestedField(object.Object, "status")
		for _, name := range []string{"uid", "resourceVersion", "creationTimestamp", "managedFields", "ownerReferences"} {
			unstructured.RemoveNestedField(object.Object, "metadata", name)
		}
		if o.Kind.Kind == job.Kind {
			unstructured.RemoveNestedField(object.Object, "spec", "suspend")
			object.Object = map[string]any{"with its UID left out": strings.ReplaceAll(fmt.Sprint(object.Object), o.UID, "")}
		}
		described = append(described, object.Object)
	}
	return described
}
