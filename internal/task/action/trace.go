package action

import (
	"context"
	"errors"

	"github.com/sexton-hq/sexton/events"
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
