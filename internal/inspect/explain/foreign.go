package explain

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// foreignFinalizer says who should remove a finalizer, and what keeps that controller from it.
func (e *Explainer) foreignFinalizer(ctx context.Context, object *hub.Object, name string) apiv1.Node {
	known := finalizers.LookupOn(name, object.Type.Resource)
	if IsSextons(object, name) {
		return e.ruleless(object, name)
	}
	node := Node(apiv1.NodeFinalizer, "finalizer %s: %s", name, whose(known))
	if !object.Terminating() {
		// Once it is deleted, this finalizer may be the next cause.
		e.unfinished = e.unfinished || object.Ref() != e.root
		return node
	}
	controller := e.Controller(ctx, object, name)
	node.Text += "; " + controller.Health.sentence()
	var evidence []apiv1.Node
	if known.WaitsFor != "" {
		evidence = append(evidence, note("it waits for %s", known.WaitsFor))
	}
	for _, line := range controller.Evidence {
		evidence = append(evidence, note("%s", line))
	}
	node.Children = e.once(evidence...)

	owned := e.lingering(ctx, object)
	if len(owned) > 0 {
		children := note("it may be waiting for what it owns")
		children.Children = e.crowd(ctx, crowdOf(owned), len(owned))
		node.Children = append(node.Children, e.once(children)...)
	}
	paused := finalizers.IsPaused(object)
	users, _ := finalizers.Users(ctx, object) // Kubernetes' own finalizer reports what cannot be read.
	what := "finalizer " + name + ", " + controller.Health.Clause()

	// In each case but the last, forcing would fail or do needless harm.
	switch gone := controller.Health == Gone; {
	case isMoving(object):
		e.blame(object, "clusterctl move to finish; do not unpause it, or what it stands for is destroyed")
	case paused && !gone:
		e.blame(object, PauseCause)
		e.adviseUnpausing(object)
	case users.Exist():
		node.Children = append(node.Children, note("its work comes once the object is no longer in use"))
	case len(controller.stopped) > 0:
		e.blameFinalizer(object, name, what)
		for _, w := range controller.stopped {
			e.fixes = append(e.fixes, w.start())
		}
	case len(owned) > 0 && !gone:
		for _, child := range owned[:min(len(owned), smallGroup)] {
			if !child.Terminating() {
				e.blame(object, "the end of the pause of "+child.Ref().String())
				e.adviseUnpausing(child)
			}
		}
	case e.isProtected(ctx, object):
		e.blameFinalizer(object, name, what)
		node.Children = append(node.Children, note("the label %s forbids forcing it", policy.ProtectLabel))
		e.adviseOnProtection(object)
	case e.paused(ctx) != nil:
		e.blameFinalizer(object, name, what)
		pause := note("nothing can be forced now: %s", quote(e.paused(ctx).Error()))
		node.Children = append(node.Children, e.once(pause)...)
	default:
		e.blameFinalizer(object, name, what)
		for _, w := range controller.running {
			e.fixes = append(e.fixes, w.inspect())
		}
		e.adviseRelease(object.Ref(), name, forcingPurpose(known, name, controller.Health, paused))
		if paused {
			e.spare(name) // A release of a Namespace's contents would leave it.
		}
		return node
	}
	e.spare(name)
	e.unfinished = true
	return node
}

// PauseCause is what a paused object waits for.
const PauseCause = "the end of its pause"

// IsSextons reports whether the object itself shows that a finalizer is for one of Sexton's rules.
func IsSextons(object *hub.Object, finalizer string) bool {
	return policy.IsOwn(finalizer, object.Added(finalizer))
}

// SextonsCause is what an object with such a finalizer waits for.
func SextonsCause(finalizer string) string {
	return "finalizer " + finalizer + ", which is for a rule of Sexton's"
}

// ruleless explains a finalizer that Sexton added, for a rule that nobody here knows.
func (e *Explainer) ruleless(object *hub.Object, name string) apiv1.Node {
	node := Node(apiv1.NodeFinalizer, "finalizer %s: Sexton's, but no rule here acts on it", name)
	if object.Terminating() {
		node.Children = e.once(note(`ask the server that has its rule; if there is none, bring the rule back, ` +
			`or take the finalizer off with "sexton uninstall"`))
		e.blameFinalizer(object, name, SextonsCause(name))
		e.spare(name)
	}
	return node
}

func (e *Explainer) adviseUnpausing(object *hub.Object) {
	for _, m := range markersOn(object) {
		if m.blocks() && !isMoving(object) {
			purpose := "find out why " + object.Ref().String() + " was paused; then let its controller " +
				"delete what it stands for"
			e.advise(repairing, purpose, m.lift...)
		}
	}
}

// adviseOnProtection gives no command, as lifting the label is for whoever set it.
func (e *Explainer) adviseOnProtection(object *hub.Object) {
	e.advise(looking, "ask whoever put the label "+policy.ProtectLabel+" on "+object.Ref().String()+
		", or on its Namespace, whether it may go")
}

func (e *Explainer) isProtected(ctx context.Context, object *hub.Object) bool {
	return !policy.Object(&object.ObjectMeta).Allows() ||
		!policy.Object(&metav1.ObjectMeta{Labels: e.namespaceOf(ctx, object).labels}).Allows()
}

func whose(known finalizers.Known) string {
	switch {
	case known.Abandoned:
		return "abandoned by its project; " + known.Controller + " takes it over"
	case known.Controller != "":
		return "removed by " + known.Controller
	}
	return "another controller's"
}

// forcingPurpose says when a finalizer may be forced, and at what price.
func forcingPurpose(known finalizers.Known, finalizer string, health Health, paused bool) string {
	condition := "if the controller behind " + finalizer + " is gone for good, force it"
	switch health {
	case Gone:
		condition = "install the controller again, and it will finish; or else force " + finalizer
		if paused {
			condition = "install the controller again and lift the pause, and it will finish; or else force " + finalizer
		}
	case Alive, Down:
		condition = "as a last resort, if the controller can never finish, force " + finalizer
	}
	return condition + leavesBehind + cmp.Or(known.Leaks, "whatever the controller would have cleaned up")
}
