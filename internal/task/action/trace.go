package action

import (
	"errors"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
)

// ErrOneWay marks a tie that cannot be read backwards, which is no failure.
var ErrOneWay = errors.New("cannot be traced back to an owner")

// Trace leads from a dependent to an owner.
type Trace struct {
	Dependent *hub.Object
	// Owner has a name, a UID or both, unless only Fields are known.
	Owner events.Ref
	// Fields are the values that the dependent shows of the rule's watch.fields.
	Fields map[string]string
	// Doubt, if set, says why the object may never have had such an owner.
	Doubt string
}
