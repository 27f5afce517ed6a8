package action

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/view"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Attempt is what an action is given. By then the owner has been read, and policy has
// allowed the work.
type Attempt struct {
	// Task is the task as the attempt found it. In a plan it has only an ID.
	Task *apiv1.Task
	Hub  *hub.Hub
	// Guard makes every change. It confirms the owner before each batch.
	Guard *guard.Guard

	// Owner is the owner as just read, or as last known if it is gone.
	Owner events.Object
	// Live is the whole owner, or nil if it is gone.
	Live *hub.Object
	// Fence is the second of a gone owner's deletion. Inferred says that the
	// deletion was found afterwards, so Owner may miss its last changes.
	Fence    time.Time
	Inferred bool
	// FoundDeleting says that the owner was already terminating when Sexton saw it next.
	FoundDeleting bool
	// Approval is what a person who saw this task held has allowed.
	Approval policy.Approval
	// Foresees asks an action that waits for a date to plan as if that had come.
	Foresees bool

	// The rest is for whoever runs the attempt.

	Rule    Rule
	Runtime Runtime
	// Remembered, if set, returns the latest owner of a name on a hub as the watcher last saw it, or nil.
	Remembered func(ctx context.Context, hub string, name events.Ref) (*events.Object, error)
	// GoneOwners, if set, visits the owners of a type on a hub that have gone since this one was created.
	GoneOwners func(ctx context.Context, hub, resource string, visit func(events.Object)) error
	// Feed, if set, returns the watch behind an interest that the Runtime has been told of.
	Feed func(Interest) *view.Feed
	// Since is a time after what has caused this attempt. No list is older, not even one that tasks share.
	Since time.Time
	// Observe, if set, is shown each object that Dependents returns.
	Observe func(*hub.Object)
	// KeepsCopies has Dependents read objects whole, so that a snapshot needs no read of its own.
	KeepsCopies bool
	// Ahead may be set by an action before it deletes. It returns the dependents that have their turn
	// later, and that Kubernetes may take sooner. It is called, and unset, when the next batch is copied.
	Ahead func(context.Context) ([]*hub.Object, error)
	// Lineages, if set, is the task's memory of what it has deleted. Delete adds to it.
	Lineages Lineages

	// counted holds the objects whose generation is in Lineages.
	counted      sets.Set[types.UID]
	kept, fenced blockerSet
	newestFenced time.Time
	// fencedBy says who made the first object behind the fence.
	fencedBy   string
	warning    string
	namespaces map[namespaceKey]knownNamespace
	// looks holds the latest answer to each question. metUnserved says that a type could not be asked about.
	looks       map[string]*look
	metUnserved bool
}

// Rule is what an attempt needs of its rule.
type Rule struct {
	Action         Action
	Finalizer      string
	OnMissedDelete string
	// SameOwner reports whether two reads of an owner agree in all that the rule decides on.
	SameOwner func(before, now *hub.Object) bool
	// Unkept returns what the action reads of a stored owner that may have been trimmed away, or "".
	Unkept func(owner events.Object) string
	// Vars returns an owner as the rule's expressions see it.
	Vars func(hub string, owner events.Object) expr.Owner
	// MissingField returns why a field that the action reads has no value, or nil.
	MissingField func(owner events.Object) error
}

// Runtime is what an attempt needs from whoever runs it.
type Runtime interface {
	// OtherHub returns a hub other than the owner's, with its identity checked.
	OtherHub(ctx context.Context, name string) (*hub.Hub, error)
	// Watch has the task woken when something of interest changes from now on.
	Watch(Interest)
	Saved() json.RawMessage
	Save(ctx context.Context, saved json.RawMessage) error
}

// Interest names objects whose changes concern a task.
type Interest struct {
	Hub      string       `json:"hub"`
	Resource hub.Resource `json:"resource"`
	hub.Selection
	// Keys, if set, narrow it to the objects that have one of them. Content says that they lie outside the metadata.
	Keys    []expr.Key `json:"keys,omitempty"`
	Content bool       `json:"content,omitempty"`
}

// Query selects objects to read.
type Query struct {
	// Hub is empty for the owner's hub.
	Hub      string
	Resource hub.Resource
	hub.Selection
	// Content asks for whole objects instead of metadata.
	Content bool
	// Where, if set, narrows the selection.
	Where func(*hub.Object) (bool, error)
	// Index, if set, is that of a condition which every object that passes Where fulfils.
	Index *expr.Index
	// MayTrail lets a watch that is up to view.MaxLag behind say that an empty selection is still so.
	MayTrail bool

	forCopies bool

	// The rest is for Dependents; see policy.DependentFacts.

	// Reads is what Where, Claimant and the action read of an object. If it is nil, that is taken to be
	// everything, and an object that is written all the time can never be changed.
	Reads hub.Basis
	// Claimant, if set, names a living owner for which the rule selects an object too, or returns "".
	Claimant                             func(*hub.Object) (string, error)
	Steered, OwnerIsTarget, HandlesPause bool
	// Foreground has the objects deleted so that each stays until what it owns is gone.
	Foreground bool
}

// Aside returns an attempt for reading ahead. What it finds, keeps or would watch leaves this one as it is.
func (a *Attempt) Aside() *Attempt {
	return &Attempt{
		Task: a.Task, Rule: a.Rule, Hub: a.Hub, Guard: &guard.Guard{DryRun: true}, Approval: a.Approval,
		Owner: a.Owner, Live: a.Live, Fence: a.Fence, Inferred: a.Inferred, FoundDeleting: a.FoundDeleting,
		Remembered: a.Remembered, GoneOwners: a.GoneOwners, KeepsCopies: a.KeepsCopies, Feed: a.Feed, Since: a.Since,
		Runtime: &Scratch{Hubs: a.Runtime.OtherHub, Watched: func(Interest) {}},
	}
}

// Vars returns the owner as expressions see it.
func (a *Attempt) Vars() expr.Owner { return a.Rule.Vars(a.Hub.Name, a.Owner) }

// Deleting reports whether the owner is terminating or gone.
func (a *Attempt) Deleting() bool { return a.Live == nil || a.Live.Terminating() }

// Resolve returns the type that the query is for. If it is not served, the error
// makes the task wait until it is; see hub.IsAbsent to go on without it.
func (a *Attempt) Resolve(ctx context.Context, query Query) (*hub.Type, error) {
	on := a.Hub
	if query.Hub != "" && query.Hub != on.Name {
		other, err := a.Runtime.OtherHub(ctx, query.Hub)
		if err != nil {
			a.Runtime.Watch(Interest{Hub: query.Hub, Resource: query.Resource, Selection: query.Selection})
			return nil, &awayError{hub: query.Hub, cause: err}
		}
		on = other
	}
	kind, err := on.Resolve(ctx, query.Resource)
	if hub.IsNotServed(err) {
		a.metUnserved = true
		a.Runtime.Watch(Interest{Hub: on.Name, Resource: query.Resource, Selection: query.Selection})
	}
	return kind, err
}

// Warn tells people of something that does not stop the work. The task keeps the latest warning.
func (a *Attempt) Warn(message string) { a.warning = message }

// Warning returns the attempt's latest warning, or "".
func (a *Attempt) Warning() string { return a.warning }

// Keep reports an object that is left alone on purpose.
func (a *Attempt) Keep(object *hub.Object, why string) { a.kept.add(object.Blocker(why)) }

// Kept returns what the attempt has left alone on purpose.
func (a *Attempt) Kept() []events.Blocker { return a.kept.items }

// Fenced returns the dependents that are newer than the gone owner's fence.
func (a *Attempt) Fenced() []events.Blocker { return a.fenced.items }

// NewestFenced returns when the newest of the Fenced was created.
func (a *Attempt) NewestFenced() time.Time { return a.newestFenced }

// awayError says that another hub, where dependents live, cannot be used now.
type awayError struct {
	hub   string
	cause error
}

func (e *awayError) Error() string { return fmt.Sprintf("hub %s is away: %v", e.hub, e.cause) }

type blockerSet struct {
	items []events.Blocker
	seen  map[string]bool
}

func (s *blockerSet) add(blocker events.Blocker) {
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	if !s.seen[blocker.UID] {
		s.seen[blocker.UID] = true
		s.items = append(s.items, blocker)
	}
}
