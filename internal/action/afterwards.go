package action

import (
	"context"
	"errors"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
)

// Tracer is an Action whose tie can be read backwards, from a dependent to its
// owner. "sexton scan" finds orphans with it.
type Tracer interface {
	// Trace returns, for each dependent, every owner of this type that it could
	// belong to, whether or not that exists. The attempt has no owner. An error
	// may come with the traces that were found all the same.
	Trace(ctx context.Context, a *Attempt, owners *hub.Type) ([]Trace, error)
}

// ErrOneWay marks a tie that cannot be read backwards, which is no failure.
var ErrOneWay = errors.New("cannot be traced back to an owner")

// Trace leads from a dependent to an owner.
type Trace struct {
	Dependent *hub.Object
	// Owner has a name, a UID or both.
	Owner events.Ref
	// Doubt, if set, says why the object may never have had such an owner.
	Doubt string
}

// Sweeper is an Action that only removes what a gone owner left behind, though it
// expects no late arrivals.
type Sweeper interface{ Sweeps() }

// Replayable reports whether a rule may be run for a deletion that is long past.
// An action must say so, since one that tells or asks someone would do it twice.
func Replayable(rule *config.Rule) bool {
	_, sweeps := rule.Spec.(Sweeper)
	return rule.Trigger.Delete && (rule.Action.LateArrivals || sweeps)
}
