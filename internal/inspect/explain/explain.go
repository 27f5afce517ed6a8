// Package explain follows an object that does not go away down to what holds it, and finds
// the least destructive fix. It needs only a hub, and it only reads. What it may not read,
// it names, and it never takes that for absence.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxExplained bounds the objects that one answer looks into, and so its requests and its length.
const maxExplained = 60

// Explainer builds one answer.
type Explainer struct {
	*Cluster
	// Work, if set, says what Sexton's rules have to do with an object further down the chain.
	Work func(context.Context, *hub.Object) apiv1.Work

	// swept holds the Namespaces of which all the contents could be read.
	explained, swept map[types.UID]bool
	// chain leads from the first object down to the one that is being explained.
	chain []types.UID
	// shown holds the evidence that the answer has already, which is not repeated.
	shown map[string]bool
	findings
}

// New returns an explainer for one answer.
func New(cluster *Cluster) *Explainer {
	return &Explainer{
		Cluster: cluster, explained: map[types.UID]bool{}, swept: map[types.UID]bool{}, shown: map[string]bool{},
	}
}

// Node returns one line of an explanation.
func Node(kind apiv1.NodeKind, format string, args ...any) apiv1.Node {
	return apiv1.Node{Kind: kind, Text: fmt.Sprintf(format, args...)}
}

func note(format string, args ...any) apiv1.Node { return Node(apiv1.NodeNote, format, args...) }

// Explain returns what hangs under an object in its explanation. The causes, the fixes in
// their order, and what could not be read come last. The object is nil if only its tasks are left.
func (e *Explainer) Explain(ctx context.Context, object *hub.Object, work apiv1.Work) (nodes []apiv1.Node) {
	if object == nil {
		nodes = e.rules(ctx, work.Rules)
	} else {
		e.root = object.Ref()
		nodes = e.holds(ctx, cmp.Or(e.whole(ctx, object), object), work.Rules)
	}
	nodes = append(nodes, e.takeAdvice(work.Notes)...)
	nodes = append(nodes, e.conclusion()...)
	for _, line := range e.Unread() {
		nodes = append(nodes, Node(apiv1.NodeUnread, "%s", line))
	}
	return nodes
}

// State completes a sentence that starts with the object's name.
func State(object *hub.Object) string {
	if !object.Terminating() {
		return "is not being deleted"
	}
	return "has been terminating for " + text.Age(deletedAt(object))
}

// deletedAt returns when the deletion was asked for. The deletionTimestamp is the end of the grace period.
func deletedAt(object *hub.Object) time.Time {
	return object.DeletionTimestamp.Add(-gracePeriod(object))
}

func gracePeriod(object *hub.Object) time.Duration {
	if object.DeletionGracePeriodSeconds == nil {
		return 0
	}
	return time.Duration(*object.DeletionGracePeriodSeconds) * time.Second
}

// link explains an object that another one waits for.
func (e *Explainer) link(ctx context.Context, object *hub.Object) apiv1.Node {
	node := Node(apiv1.NodeBlocker, "%s %s", object.Ref(), State(object))
	if e.explained[object.UID] {
		node.Text += ", as above"
		return node
	}
	node.Children = e.follow(ctx, object)
	return node
}

// follow is holds for an object further down the chain, of which only metadata may be known.
func (e *Explainer) follow(ctx context.Context, object *hub.Object) []apiv1.Node {
	if e.explained[object.UID] {
		return nil
	}
	if len(e.explained) >= maxExplained {
		e.unfinished = true
		e.spare(object.Finalizers...)
		return nil
	}
	whole := e.whole(ctx, object)
	if whole == nil {
		return []apiv1.Node{note("it has just gone")}
	}
	var work apiv1.Work
	if e.Work != nil && whole.Terminating() && len(whole.Finalizers) > 0 {
		work = e.Work(ctx, whole)
	}
	return e.holds(ctx, whole, work.Rules)
}

// holds returns everything that keeps one object from going.
func (e *Explainer) holds(ctx context.Context, object *hub.Object, rules []apiv1.RuleWork) (nodes []apiv1.Node) {
	e.explained[object.UID] = true
	e.chain = append(e.chain, object.UID)
	defer func() { e.chain = e.chain[:len(e.chain)-1] }()
	obstacles := e.obstacles(ctx, object)

	byFinalizer := map[string]apiv1.RuleWork{}
	var others []apiv1.RuleWork
	for _, rule := range rules {
		if _, taken := byFinalizer[rule.Finalizer]; object.HasFinalizer(rule.Finalizer) && !taken {
			byFinalizer[rule.Finalizer] = rule
		} else {
			others = append(others, rule)
		}
	}
	for _, name := range object.Finalizers {
		rule, ours := byFinalizer[name]
		switch {
		case ours:
			nodes = append(nodes, e.ourFinalizer(ctx, object, rule))
		case finalizers.IsBuiltIn(name):
			nodes = append(nodes, e.builtInFinalizer(ctx, object, name))
		default:
			nodes = append(nodes, e.foreignFinalizer(ctx, object, name))
		}
	}
	if object.Terminating() {
		nodes = append(nodes, e.heldByKubernetes(ctx, object)...)
	}
	nodes = append(nodes, e.rules(ctx, others)...)
	nodes = append(nodes, obstacles...)
	for _, marker := range markersOn(object) {
		nodes = append(nodes, note("%s", marker.text))
	}
	return append(nodes, e.symptoms(ctx, object)...)
}

// heldByKubernetes explains the waits that are not among an object's finalizers.
func (e *Explainer) heldByKubernetes(ctx context.Context, object *hub.Object) []apiv1.Node {
	switch {
	case is(object, hub.Namespaces):
		return e.namespace(ctx, object)
	case is(object, hub.Pods) && gracePeriod(object) > 0:
		return []apiv1.Node{e.pod(ctx, object)}
	case len(object.Finalizers) > 0:
		return nil
	}
	e.blame(object, "a deletion that was cut short")
	e.advise(deleting, "finish the deletion", deleteCommand(object)...)
	return []apiv1.Node{note("it has no finalizer left, so its deletion was cut short")}
}

func is(object *hub.Object, resource hub.Resource) bool {
	return object.Type.Resource.String() == resource.String()
}

// once returns the nodes unless the answer has the same ones already.
func (e *Explainer) once(nodes ...apiv1.Node) []apiv1.Node {
	key := fmt.Sprint(nodes)
	if e.shown[key] {
		return nil
	}
	e.shown[key] = true
	return nodes
}
