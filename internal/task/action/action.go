// Package action is the contract between a worker and the process that runs it. An
// action reads, does what can be done now, and answers. It knows nothing of NATS.
package action

import (
	"context"
	"encoding/json"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// Action is what a worker makes of one rule's section. Every field is optional.
type Action struct {
	// Run makes one attempt at a task. A rule without it has no tasks. It may be called
	// at any time, any number of times, and from several goroutines for different owners.
	// It is also called for plans and dry runs, so every effect must go through the Guard.
	// And if the rule has maintenance triggers, it is called for owners that nobody deleted.
	//
	// A plain error is retried after a growing delay, and a Permanent one makes the task
	// dead. Return the errors of the Attempt and its Guard, wrapped or not: some of them
	// mean "wait", "hold" or "start again".
	Run func(ctx context.Context, a *Attempt) (Outcome, error)
	// Withdraw is called instead of Run when the trigger no longer holds, to say or to
	// undo something. Without it, such a task is skipped.
	Withdraw func(ctx context.Context, a *Attempt) (Outcome, error)
	// Trace lets "sexton scan" find orphans. It returns, for each dependent, every owner
	// of this type that it could belong to, whether or not that exists. The attempt has
	// no owner. An error may come with the traces that were found all the same.
	Trace func(ctx context.Context, a *Attempt, owners *hub.Type) ([]Trace, error)
	// Serve starts work that has no tasks, on one of the rule's hubs. ctx ends when the
	// rule or the hub changes or goes.
	Serve func(ctx context.Context, host Host)
	// UndoByHand returns the steps by which a person takes back what the action did outside
	// Kubernetes. It is given what the task has saved.
	UndoByHand func(saved json.RawMessage) []string
	// Expiry, if set, returns when an owner is to be deleted. That date starts the rule's tasks, and no
	// trigger does. ExpiryNeedsContent says that it reads more than the owner's metadata.
	Expiry             func(owner *hub.Object) policy.Expiry
	ExpiryNeedsContent bool
	// CheckScope returns why the action does not fit an owner that is, or is not,
	// namespaced. Only a hub can say which it is.
	CheckScope func(namespacedOwner bool) error

	// Uses lists the types that the action lists, and Access what else it needs on a
	// hub. Reading the owner and holding its finalizer need no mention.
	Uses   []Use
	Access []hub.Access
	// Endpoints names what the action serves or changes outside Kubernetes, so that its
	// worker can tell which rules share one.
	Endpoints []string

	// Replayable says that the action only removes what an owner left behind, so it may
	// be run for a deletion that is long past. One that tells or asks someone is not.
	Replayable bool
	// LateArrivals has a task that is done run once more when its owner is gone.
	LateArrivals bool
	// RunsWhenKept has the action also run for an owner that was deleted with --cascade=orphan,
	// or by "clusterctl move". That is for one that takes nothing from the owner's dependents.
	RunsWhenKept bool
	// PausesByObject says that every change goes to an object from Dependents. A Cluster API pause then
	// delays only those to live objects, and otherwise the whole action.
	PausesByObject bool
	// HoldsMissed has an inferred deletion wait for a person, unless the rule's onMissedDelete says otherwise.
	HoldsMissed bool
	// Forces names the finalizers that the action may force, so that roles can cover their checks.
	Forces []string
}

// Use is a type that an action lists and watches.
type Use struct {
	// Hub is empty for the owner's hub.
	Hub      string
	Resource hub.Resource
	// Verbs are those that it needs besides list and watch.
	Verbs []string
	// ClusterScoped may be set for a type that is known to have no namespace, which then need not be read.
	ClusterScoped bool
}

// Host is what Serve is given.
type Host struct {
	Hub *hub.Hub
	// Guard makes the rule's reports, which any goroutine may do. It has no ledger for Apply.
	Guard *guard.Guard
	// Verify returns an error unless the hub is still the cluster that its name stands for.
	Verify func(context.Context) error
	// Part names something that the process must not be ready without. It returns the
	// function to report that part's problem with, or nil once it works.
	Part func(name string) (report func(error))
	// Go runs work that returns when the context ends.
	Go func(work func())
}
