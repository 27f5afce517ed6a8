package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/finalizers"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

const (
	// batchSize is how many objects are changed between two reads of the brakes.
	batchSize = 50
	// maxTries bounds the tries for an object that others keep writing to.
	maxTries = 5
	// exactTries is how many of them insist on the very version that was copied.
	exactTries = 3
)

// Outcome is what became of one object.
type Outcome struct {
	Object events.Ref
	// Removed says that the finalizer was taken off, and Remaining which ones are still on.
	// With neither that nor Err, the object or the finalizer had gone by itself.
	Removed   bool
	Remaining []string
	Err       error
}

// Apply frees the objects of the plan, and no other. A person may have taken long to answer,
// so everything is read and decided again. Each object is copied before it is changed.
// An error says that Apply stopped early; what went wrong with one object is in its outcome.
func (p Plan) Apply(ctx context.Context, copies *Copies, report func(Outcome)) error {
	run := applying{Plan: p, copies: copies, warning: p.warning(ctx)}
	for batch := range slices.Chunk(p.Free, batchSize) {
		around, err := p.surroundings(ctx, p.namespace)
		if err != nil {
			return err
		}
		outcomes := make([]Outcome, len(batch))
		var group errgroup.Group
		group.SetLimit(p.Hub.MaxInFlight)
		for i, shown := range batch {
			group.Go(func() error {
				outcomes[i] = run.free(ctx, shown, around)
				return nil
			})
		}
		_ = group.Wait() // Failures are in the outcomes.
		for _, outcome := range outcomes {
			report(outcome)
		}
	}
	return nil
}

// warning returns the message of the Kubernetes Event. The reason comes last, where a long one is cut.
func (p Plan) warning(ctx context.Context) string {
	user, err := p.Hub.User(ctx)
	if err != nil {
		user = "A user whom the API server did not name"
	}
	warning := user + " removed the finalizer " + p.Finalizer + " by hand. The work behind it was skipped."
	if len(p.Unchecked) > 0 {
		warning += " Not checked: " + strings.Join(p.Unchecked, ", ") + "."
	}
	if p.Reason != "" {
		warning += " Reason: " + p.Reason
	}
	return warning
}

type applying struct {
	Plan
	copies  *Copies
	warning string
}

func (a applying) free(ctx context.Context, shown *hub.Object, around surroundings) (outcome Outcome) {
	for try := range maxTries {
		outcome = a.try(ctx, shown, around, try < exactTries)
		if !errors.Is(outcome.Err, guard.ErrStale) {
			break
		}
	}
	return outcome
}

func (a applying) try(ctx context.Context, shown *hub.Object, around surroundings, exact bool) Outcome {
	outcome := Outcome{Object: shown.Ref()}
	object, err := shown.Type.AsStored().Get(ctx, shown.Namespace, shown.Name)
	if err != nil || object == nil || object.UID != shown.UID {
		outcome.Err = err
		return outcome
	}
	switch decision := a.decide(ctx, object, around); {
	case decision.Verdict == policy.Skip:
		return outcome
	case !decision.Allows():
		outcome.Err = errors.New(decision.Message)
		return outcome
	}
	if err := a.copies.save(object); err != nil {
		outcome.Err = fmt.Errorf("saving a copy: %w", err)
		return outcome
	}
	isForced := func(name string) bool { return name == a.Finalizer }
	remaining := slices.DeleteFunc(slices.Clone(object.Finalizers), isForced)
	if !exact {
		object.RestOn(finalizers.PauseReads())
	}
	var made []events.Receipt
	g := &guard.Guard{Ledger: guard.LedgerFunc(func(receipts []events.Receipt) { made = receipts })}
	_, err = g.Apply(ctx, guard.ForceFinalizerSaying(object, a.Finalizer, a.warning))
	switch {
	case err != nil && len(made) > 0:
		outcome.Err = fmt.Errorf("the change may have been made, as no answer came: %w", err)
	case err != nil:
		outcome.Err = err
	case len(made) == 0:
		outcome.Err = guard.ErrStale // Or it is gone, which the next try finds out.
	default:
		outcome.Removed, outcome.Remaining = true, remaining
	}
	return outcome
}
