package action

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// namespaceAge is how long an attempt goes by what it has read of a Namespace.
const namespaceAge = time.Second

type namespaceKey struct{ hub, name string }

type knownNamespace struct {
	meta   *metav1.ObjectMeta
	readAt time.Time
}

// Dependents is List less what policy says must not be touched. What it keeps is reported and
// blocks nothing. What lies behind the fence holds the task once the rest is done. Any other
// objection ends the attempt, through the error.
func (a *Attempt) Dependents(ctx context.Context, query Query) (dependents []*hub.Object, _ error) {
	query.forCopies = a.KeepsCopies && !query.Content
	found, err := a.List(ctx, query)
	if err != nil {
		return nil, err
	}
	basis := query.basis()
	var objection *objectionError
	for _, object := range found {
		facts, err := a.factsOf(ctx, query, object)
		if err != nil {
			return nil, err
		}
		switch decision := policy.Dependent(facts); {
		case decision.Allows():
			object.GoingWithNamespace = policy.DeletionIsFree(facts.Namespace)
			object.Foreground = query.Foreground
			if query.Reads != nil {
				object.RestOn(basis)
			}
			if a.Observe != nil {
				a.Observe(object)
			}
			dependents = append(dependents, object)
		case decision.Verdict == policy.Skip:
		case decision.Verdict == policy.Keep:
			a.Keep(object, decision.Message)
		case decision.Reason == policy.Fenced:
			why := decision.Message
			if object.CreationTimestamp.After(facts.Fence) {
				why, a.fencedBy = why+", by "+makerOf(object), cmp.Or(a.fencedBy, makerOf(object))
			}
			a.fenced.add(object.Blocker(why))
			if object.CreationTimestamp.After(a.newestFenced) {
				a.newestFenced = object.CreationTimestamp.UTC()
			}
		default:
			objection = cmp.Or(objection, &objectionError{decision})
			objection.Blockers = append(objection.Blockers, object.Blocker(""))
		}
	}
	if objection != nil {
		return nil, objection
	}
	return dependents, nil
}

// basis returns what makes an object a dependent. Whose it is may always be said by an ownerReference.
func (q Query) basis() hub.Basis {
	basis := append(hub.Basis{hub.Field("metadata", "ownerReferences")}, q.Reads...)
	for key := range q.Labels {
		basis = append(basis, hub.Label(key))
	}
	if q.WithLabel != "" {
		basis = append(basis, hub.Label(q.WithLabel))
	}
	return basis
}

// factsOf reads what policy needs to know of a dependent.
func (a *Attempt) factsOf(ctx context.Context, query Query, object *hub.Object) (_ policy.DependentFacts, err error) {
	facts := policy.DependentFacts{
		Object: &object.ObjectMeta, IsNamespace: object.Type.Resource.String() == hub.Namespaces.String(),
		Steered: query.Steered, OwnNamespaces: object.Type.Hub.OwnNamespaces(),
		Owner: a.Owner, OwnerGone: a.Live == nil, Approval: a.Approval,
		Fence:         slices.MaxFunc([]time.Time{a.Fence, a.Approval.Fence}, time.Time.Compare),
		OwnerIsTarget: query.OwnerIsTarget, HandlesPause: query.HandlesPause,
	}
	facts.Namespace, err = a.NamespaceOf(ctx, object)
	if err == nil && query.Claimant != nil {
		facts.Claimant, err = query.Claimant(object)
	}
	if err != nil || !object.Type.Resource.HoldsObjects() || object.Terminating() {
		return facts, err
	}
	inside := func(other events.Blocker) bool { return object.Holds(other.Ref) }
	facts.FencedInside = slices.ContainsFunc(a.Fenced(), inside)
	if i := slices.IndexFunc(a.Kept(), inside); i >= 0 {
		facts.KeptInside = a.Kept()[i].String()
		return facts, nil
	}
	protected, err := object.ProtectedInside(ctx)
	if protected != nil {
		facts.KeptInside, err = protected.Ref().String(), nil
	}
	return facts, err
}

// NamespaceOf returns an object's Namespace. It returns nil without the right to read that, which
// earlier roles did not grant.
func (a *Attempt) NamespaceOf(ctx context.Context, object *hub.Object) (*metav1.ObjectMeta, error) {
	key := namespaceKey{object.Type.Hub.Name, object.Namespace}
	if known := a.namespaces[key]; object.Namespace == "" || time.Since(known.readAt) < namespaceAge {
		return known.meta, nil
	}
	namespace, err := object.Type.Hub.ReadNamespace(ctx, object.Namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	known := knownNamespace{readAt: time.Now()}
	if namespace != nil {
		known.meta = &namespace.ObjectMeta
	}
	if a.namespaces == nil {
		a.namespaces = map[namespaceKey]knownNamespace{}
	}
	a.namespaces[key] = known
	return known.meta, nil
}

// Claim returns the other owner that has a name on a hub, if that keeps what the rule selects for
// it. live is the object that has the name, or nil if none does.
func (a *Attempt) Claim(
	ctx context.Context, hubName string, name events.Ref, live *hub.Object,
) (*events.Object, error) {
	var other *events.Object
	if a.Remembered != nil && (live == nil || live.Terminating()) {
		var err error
		other, err = a.Remembered(ctx, hubName, name)
		if err != nil {
			return nil, err
		}
	}
	if live != nil {
		now := live.Summary()
		if other != nil && other.UID == now.UID {
			now.Orphaning, now.Fields = now.Orphaning || other.Orphaning, other.Fields
		}
		other = &now
	}
	if other == nil || !policy.IsClaim(*other, live == nil, a.Owner.UID) {
		return nil, nil
	}
	return other, nil
}

// MayForce decides on forcing a finalizer off a terminating dependent. What Sexton has no right
// to list does not count.
func MayForce(ctx context.Context, object *hub.Object, finalizer string) (policy.Decision, error) {
	reasons, err := finalizers.Awaited(ctx, object, finalizer)
	if reasons.Exist() || apierrors.IsForbidden(err) {
		err = nil
	}
	return policy.Force(finalizer, reasons.String()), err
}

// objectionError carries a wait or a hold out of an action.
type objectionError struct{ policy.Decision }

func (e *objectionError) Error() string { return e.Message }

// Objection returns the error that ends an attempt as policy has decided.
func Objection(decision policy.Decision) error { return &objectionError{decision} }
