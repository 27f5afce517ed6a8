package action

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/view"
)

// look is an attempt's latest answer to one question.
type look struct {
	*view.Look
	// empty says that the answer had nothing. alive holds what the action was given of it, unless that was terminating.
	empty bool
	alive []types.UID
	// unproven is what Guard.Unproven returned just before the answer.
	unproven int
	// ahead says that the answer was for an attempt's Aside, before the objects had their turn.
	ahead bool
}

// List returns the objects that exist now, and has the task woken when they
// change. For objects that the action may change, use Dependents.
func (a *Attempt) List(ctx context.Context, query Query) ([]*hub.Object, error) {
	kind, err := a.Resolve(ctx, query)
	if err != nil {
		return nil, err
	}
	if !kind.Namespaced && query.Namespace != "" {
		return nil, Permanent(fmt.Errorf("%s is not namespaced, so a namespace cannot narrow it", query.Resource))
	}
	question := a.question(kind, query)
	interest := Interest{Hub: kind.Hub.Name, Resource: query.Resource, Selection: query.Selection, Keys: question.Keys}
	interest.Content = query.Content && question.Index != nil
	a.Runtime.Watch(interest)

	var found []*hub.Object
	now := &look{empty: true, unproven: a.Guard.Unproven()}
	visit := func(object *hub.Object) (err error) {
		now.empty = false
		wanted := !a.Guard.AssumedGone(object)
		if wanted && query.Where != nil {
			wanted, err = query.Where(object)
		}
		if wanted {
			found = append(found, object)
		}
		if wanted && !object.Terminating() {
			now.alive = append(now.alive, object.UID)
		}
		return err
	}
	id := fmt.Sprint(interest, question.Detail, question.Index)
	before := a.looks[id]
	if objects, told := a.lookAgain(ctx, question, before, query.MayTrail); told {
		now.Look, err = before.Look, view.Each(objects, visit)
	} else {
		now.Look, err = a.feed(interest).List(ctx, question, a.sharedSince(before), visit)
	}
	if err != nil {
		return nil, err
	}
	if a.looks == nil {
		a.looks = map[string]*look{}
	}
	a.looks[id] = now
	return found, nil
}

func (a *Attempt) question(kind *hub.Type, query Query) view.Question {
	question := view.Question{Kind: kind, Selection: query.Selection}
	if query.Index != nil && a.Feed != nil {
		question.Keys = query.Index.KeysFor(a.Vars())
	}
	if question.Keys != nil {
		question.Index = query.Index
	}
	switch {
	case query.Content:
		question.Detail = view.Content
	case query.forCopies && question.Index == nil: // Most of a shared list is other owners'.
		question.Detail = view.Copies
	}
	return question
}

func (a *Attempt) feed(interest Interest) *view.Feed {
	if a.Feed == nil {
		return nil
	}
	return a.Feed(interest)
}

// lookAgain answers a question that the attempt has asked before, if that takes no consistent list. Such a
// list would wait up to 100 ms for the server's cache to hear of writes to other types.
func (a *Attempt) lookAgain(
	ctx context.Context, question view.Question, before *look, mayTrail bool,
) (_ []*hub.Object, told bool) {
	switch {
	case before == nil || before.ahead && !mayTrail:
		return nil, false
	case before.empty:
		// Its turn is over. All that is asked now is whether it has gained a newcomer.
		if objects, told := before.Lately(); told && mayTrail {
			return objects, true
		}
		return nil, question.Index == nil && question.Kind.SeemsEmpty(ctx, question.Selection)
	case before.ahead || a.Guard.DryRun && mayTrail:
		return before.Lately()
	case before.unproven != a.Guard.Unproven():
		return nil, false
	}
	kept := func(uid types.UID) bool { return !a.Guard.Deleted(uid) }
	return before.After(ctx, slices.DeleteFunc(before.alive, kept))
}

// sharedSince returns the time after which a list that tasks share must have been true.
func (a *Attempt) sharedSince(before *look) time.Time {
	lately := time.Now().Add(-view.MaxLag)
	if before != nil && before.empty {
		return lately
	}
	return slices.MaxFunc([]time.Time{lately, a.Since, a.Guard.ChangedAt()}, time.Time.Compare)
}

// Adopt keeps the lists in which an Aside has found objects, so that those need no second list when their turn comes.
func (a *Attempt) Adopt(aside *Attempt) {
	for id, l := range aside.looks {
		if a.looks != nil && a.looks[id] == nil && !l.empty {
			l.ahead, a.looks[id] = true, l
		}
	}
}

// EmptyLooks returns all that the attempt has listed, if none of it had an object in the end.
func (a *Attempt) EmptyLooks() (looks []*view.Look, allEmpty bool) {
	for _, l := range a.looks {
		if !l.empty {
			return nil, false
		}
		looks = append(looks, l.Look)
	}
	return looks, !a.metUnserved
}
