package undo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/snapshot"
)

// Result is what has become of an item.
type Result int

// The results.
const (
	// Missing is an object that is still to be created.
	Missing Result = iota
	Restored
	Present
	Failed
	// LeftOut is an object that is better not created.
	LeftOut
)

// The steps of a plan. The waves follow, the one that was deleted last first.
const (
	containerStep = iota
	ownerStep
	firstWaveStep
)

const (
	namespaces  = "namespaces"
	claims      = "persistentvolumeclaims"
	volumes     = "persistentvolumes"
	definitions = "customresourcedefinitions.apiextensions.k8s.io"
)

// Item is one object to put back.
type Item struct {
	Hub string
	// Ref has the UID that the object had.
	events.Ref
	Task *Task
	// Manifest is what is created, less its ownerReferences.
	Manifest *unstructured.Unstructured
	// Notes say how it differs from what was deleted, beyond what is always dropped.
	Notes  []string
	Result Result
	// Err is why the result is Failed.
	Err error

	// uncopied marks a Namespace that has no copy, and that copies need.
	uncopied bool
	owners   []metav1.OwnerReference
	// needs holds the items that must exist first. They are all in earlier steps.
	needs []*Item
	step  int
	// claim is the item that a volume was bound to, and is freed for.
	claim *Item
	// liveUID is that of the object which has the name now.
	liveUID types.UID
}

// place is a name on a hub.
type place struct{ hub, resource, namespace, name string }

func placeOf(hubName string, ref events.Ref) place {
	return place{hubName, ref.Resource, ref.Namespace, ref.Name}
}

func (i *Item) place() place { return placeOf(i.Hub, i.Ref) }

func (i *Item) note(format string, args ...any) {
	i.Notes = append(i.Notes, fmt.Sprintf(format, args...))
}

func (i *Item) fail(err error) { i.Result, i.Err = Failed, err }

// Plan is what an undo creates.
type Plan struct {
	Tasks []*Task
	// Items are in the order of their creation.
	Items []*Item

	byPlace map[place]*Item
	// byUID has every UID that an item's name has had.
	byUID map[string]*Item
}

// candidate is the copy that stands for a name so far.
type candidate struct {
	copy   snapshot.Copy
	object *unstructured.Unstructured
	task   *Task
	// wave counts the snapshots of the task's owner from the first.
	wave int
	// removed holds the finalizers that Sexton took off, and uids all that had the name.
	removed, uids []string
	// owners holds the ownerReferences of every copy of the object.
	owners []metav1.OwnerReference
}

// NewPlan works out what to create for opened tasks, and in which order. It contacts nothing.
func NewPlan(tasks []*Task, now time.Time) *Plan {
	p := &Plan{Tasks: tasks, byPlace: map[place]*Item{}, byUID: map[string]*Item{}}
	candidates, waves := choose(tasks)
	// The steps of a task come after all those of the task that deleted its owner.
	steps := firstWaveStep
	for _, count := range waves {
		steps = max(steps, firstWaveStep+count)
	}
	for at, c := range candidates {
		item := &Item{Hub: at.hub, Ref: c.copy.Ref, Task: c.task, Manifest: c.object}
		item.owners = c.object.GetOwnerReferences()
		switch {
		case at.resource == namespaces || at.resource == definitions:
			item.step = containerStep
		case item.UID == c.task.Owner.UID:
			item.step = c.task.depth()*steps + ownerStep
		default:
			item.step = c.task.depth()*steps + firstWaveStep + waves[c.task.Owner.UID] - c.wave
		}
		item.clean(c.copy.OwnStatus, c.removed, now)
		p.add(item)
		for _, uid := range c.uids {
			p.byUID[uid] = item
		}
	}
	for at, c := range candidates {
		p.recoverOwners(p.byPlace[at], c.owners)
		p.freeForClaim(p.byPlace[at])
	}
	p.sort() // So that a cycle is always broken at the same place.
	for _, item := range slices.Clone(p.Items) {
		p.addNamespaceOf(item)
	}
	visiting, visited := map[*Item]bool{}, map[*Item]bool{}
	for _, item := range p.Items {
		p.link(item, visiting, visited)
	}
	p.sort()
	return p
}

// choose returns the copy to restore for each name, and how many waves each owner has. Of
// several objects that had one name it takes the last. Of several copies of one object it takes
// the last that was not terminating, or else the first: teardown only ever removes things.
func choose(tasks []*Task) (chosen map[place]*candidate, waves map[string]int) {
	chosen, waves = map[place]*candidate{}, map[string]int{}
	byTime := func(a, b *Task) int { return a.CopiedAt.Compare(b.CopiedAt) }
	for _, task := range slices.SortedStableFunc(slices.Values(tasks), byTime) {
		for _, wave := range task.Waves {
			waves[task.Owner.UID]++
			for _, c := range wave {
				object, err := decode(&c)
				if err != nil {
					task.Unopened = append(task.Unopened, fmt.Errorf("the copy of %s is damaged", c.Ref))
					continue
				}
				at := placeOf(c.Hub, c.Ref)
				best := cmp.Or(chosen[at], &candidate{})
				if best.copy.UID != c.UID {
					best.owners = nil
				}
				best.owners = append(best.owners, object.GetOwnerReferences()...)
				if best.copy.UID != c.UID || object.GetDeletionTimestamp() == nil {
					best.copy, best.object, best.task, best.wave = c, object, task, waves[task.Owner.UID]
				}
				best.removed, best.uids = append(best.removed, c.Finalizer), append(best.uids, c.UID)
				chosen[at] = best
			}
		}
	}
	return chosen, waves
}

// decode gives the object the identity that the plan shows for it.
func decode(c *snapshot.Copy) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := kubejson.Unmarshal(c.Object, &object.Object); err != nil {
		return nil, err
	}
	object.SetAPIVersion(c.APIVersion)
	object.SetKind(c.Kind)
	object.SetNamespace(c.Namespace)
	if beginning, cut := strings.CutSuffix(c.Name, "..."); cut && strings.HasPrefix(object.GetName(), beginning) {
		c.Name = object.GetName() // Only the copy has all of a very long name.
	}
	object.SetName(c.Name)
	_, err := hub.ParseResource(c.Resource)
	return object, err
}

// recoverOwners gives back the references that only earlier copies have, to owners that were
// deleted too. Kubernetes takes such a reference off an object that has another owner.
func (p *Plan) recoverOwners(item *Item, earlier []metav1.OwnerReference) {
	for _, reference := range earlier {
		same := func(other metav1.OwnerReference) bool { return other.UID == reference.UID }
		if p.byUID[string(reference.UID)] != nil && !slices.ContainsFunc(item.owners, same) {
			item.owners = append(item.owners, reference)
		}
	}
}

func (p *Plan) add(item *Item) {
	p.Items = append(p.Items, item)
	p.byPlace[item.place()] = item
}

func (p *Plan) sort() {
	slices.SortFunc(p.Items, func(a, b *Item) int {
		return cmp.Or(cmp.Compare(a.step, b.step), cmp.Compare(a.Hub, b.Hub), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// addNamespaceOf adds a bare Namespace for an item whose own has no copy. Another controller
// often deletes it once the owner is gone.
func (p *Plan) addNamespaceOf(item *Item) {
	ref := events.Ref{Resource: namespaces, Kind: "Namespace", Name: item.Namespace}
	if item.Namespace == "" || item.Result == LeftOut || p.byPlace[placeOf(item.Hub, ref)] != nil {
		return
	}
	manifest := &unstructured.Unstructured{}
	manifest.SetAPIVersion("v1")
	manifest.SetKind(ref.Kind)
	manifest.SetName(ref.Name)
	p.add(&Item{
		Hub: item.Hub, Ref: ref, Task: item.Task, Manifest: manifest, step: containerStep, uncopied: true,
		Notes: []string{"has no copy, so it is made anew, without its labels or anything else that it held"},
	})
}

// link moves an item to a step after all that it needs, unless that would close a cycle.
func (p *Plan) link(item *Item, visiting, visited map[*Item]bool) {
	if visited[item] {
		return
	}
	visiting[item] = true
	needed := []*Item{
		p.byPlace[place{item.Hub, namespaces, "", item.Namespace}],
		p.byPlace[place{item.Hub, "serviceaccounts", item.Namespace, item.serviceAccount()}],
	}
	for _, owner := range item.owners {
		needed = append(needed, p.byUID[string(owner.UID)])
	}
	for _, other := range needed {
		if other == nil || visiting[other] {
			continue
		}
		p.link(other, visiting, visited)
		item.needs, item.step = append(item.needs, other), max(item.step, other.step+1)
	}
	visiting[item], visited[item] = false, true
}

// With returns the items that have a result.
func (p *Plan) With(result Result) []*Item {
	return slices.DeleteFunc(slices.Clone(p.Items), func(item *Item) bool { return item.Result != result })
}

// Has reports whether the plan has a copy of the object with this UID.
func (p *Plan) Has(uid string) bool { return p.byUID[uid] != nil }

// Copied returns the items that have a copy and are worth creating.
func (p *Plan) Copied() []*Item {
	return slices.DeleteFunc(slices.Clone(p.Items), func(item *Item) bool {
		return item.uncopied || item.Result == LeftOut
	})
}

// Clusters returns, by hub, the UID of the kube-system namespace of each cluster concerned.
func (p *Plan) Clusters() map[string]string {
	clusters := map[string]string{}
	for _, task := range p.Tasks {
		clusters[task.Hub] = task.Clusters[task.Hub]
	}
	for _, item := range p.Items {
		clusters[item.Hub] = item.Task.Clusters[item.Hub]
	}
	return clusters
}
