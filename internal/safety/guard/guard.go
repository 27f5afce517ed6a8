// Package guard makes every change to a hub or another system. A Guard asks policy, applies the
// dry run and the brakes, confirms the owner, and has the receipts written.
package guard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// What a Change's Do may return besides a failure. Neither leaves a receipt.
var (
	// ErrUnchanged says that there was nothing left to change.
	ErrUnchanged = errors.New("nothing to change")
	// ErrStale says that the target changed after it was read: read it again.
	ErrStale = errors.New("the object changed meanwhile")
)

// Change is one change to the outside.
type Change struct {
	// Receipt is what is recorded for it. The guard sets the time.
	events.Receipt
	// Destructive changes are charged to the rule's budget.
	Destructive bool
	// Do makes the change. It must be safe to repeat.
	Do func(context.Context) error

	// object is the Kubernetes object that is changed, unless the change only concerns
	// Sexton's own finalizer. removes says that it is meant to make the object disappear.
	object  *hub.Object
	removes bool
	// going is what must be copied first, if anything.
	going Going
	// reread, if set, is called just before Do, and may refuse it. The request must then leave within maxReadAge.
	reread func(context.Context) error
	// ended, if set, is told the result.
	ended func(error)
}

// MaxBatchSize bounds a batch's receipts in bytes, since its task and then an event must hold them.
const MaxBatchSize = 192 << 10

func (c Change) size() int { return text.Size(c.Receipt) }

// Ledger is where a guard's changes are accounted for.
type Ledger interface {
	// Admit is called before each batch, and may refuse it.
	Admit(ctx context.Context, intended []events.Receipt, destructive bool) error
	// Begin follows once the batch has its snapshot, and may still refuse it.
	Begin(ctx context.Context, intended []events.Receipt) error
	// Commit records what became of the batch.
	Commit(ctx context.Context, made []events.Receipt) error
}

// LedgerFunc is a Ledger that refuses nothing, and is given the receipts of each batch.
type LedgerFunc func(made []events.Receipt)

// Admit implements Ledger.
func (LedgerFunc) Admit(context.Context, []events.Receipt, bool) error { return nil }

// Begin implements Ledger.
func (LedgerFunc) Begin(context.Context, []events.Receipt) error { return nil }

// Commit implements Ledger.
func (f LedgerFunc) Commit(_ context.Context, made []events.Receipt) error {
	f(made)
	return nil
}

// HeldError is a refusal that only a person can lift.
type HeldError struct {
	Reason, Message string
	Blockers        []events.Blocker
	// Recheck is set for a refusal whose cause may also pass by itself.
	Recheck time.Duration
}

func (e *HeldError) Error() string { return e.Message }

// Guard makes the changes of one attempt. Its methods are not for concurrent
// use: pass Apply many changes instead.
type Guard struct {
	// DryRun collects a plan and changes nothing.
	DryRun bool
	// Parallel is how many changes of a batch are made at once.
	Parallel int
	Ledger   Ledger
	// Snapshot, if set, stands between the brakes and each batch.
	Snapshot Snapshot
	// Paused, if set, is asked before every single change, with where it is made, and may refuse it.
	Paused func(where string) error
	// Withheld, if set, is why no destructive change may be made, or even planned.
	Withheld *HeldError

	plan    []events.Receipt
	removed map[string]bool
	// What has become of this guard's deletes.
	deleted   sets.Set[types.UID]
	contended map[types.UID]contention
	unproven  int
	changedAt time.Time
}

// Apply makes changes that do not depend on each other, in parallel. One that
// fails does not stop the rest. It returns how many were made or turned out
// stale, which is when listing again is worthwhile.
func (g *Guard) Apply(ctx context.Context, changes ...Change) (progress int, err error) {
	if err := g.withhold(changes); err != nil {
		return 0, err
	}
	if g.DryRun {
		for _, change := range changes {
			g.plan = append(g.plan, change.Receipt)
			if change.removes {
				g.assumeGone(change.object)
			}
		}
		return len(changes), nil
	}
	var failures []error
	for batch := range text.Chunks(changes, events.MaxReceipts, MaxBatchSize, Change.size) {
		results, err := g.applyBatch(ctx, batch)
		g.noteBatch(batch, results)
		if err != nil {
			return progress, err
		}
		for i, result := range results {
			if batch[i].ended != nil {
				batch[i].ended(result)
			}
			if _, held := errors.AsType[*HeldError](result); held {
				return progress, result
			}
			alreadyGone := errors.Is(result, ErrUnchanged) && batch[i].removes
			if result == nil || errors.Is(result, ErrStale) || alreadyGone {
				progress++
			} else if !errors.Is(result, ErrUnchanged) {
				failures = append(failures, fmt.Errorf("%s %s: %w", batch[i].Action, batch[i].Target, result))
			}
		}
	}
	if len(failures) > 1 {
		return progress, fmt.Errorf("%w (and %s)", failures[0], text.Count(len(failures)-1, "more failure"))
	}
	return progress, errors.Join(failures...)
}

func (g *Guard) noteBatch(batch []Change, results []error) {
	g.changedAt = time.Now()
	for i, result := range results {
		if result != nil || !batch[i].going.Exact {
			g.unproven++
		}
	}
}

// Unproven counts the changes that were tried, other than deletes of the very version that was
// read which have succeeded. Only for those is it known what a watch shows next of the object.
func (g *Guard) Unproven() int { return g.unproven }

// ChangedAt returns a time after the latest change, or the zero time.
func (g *Guard) ChangedAt() time.Time { return g.changedAt }

// withhold returns the hold on these changes, with their targets, or nil.
func (g *Guard) withhold(changes []Change) error {
	if g.Withheld == nil {
		return nil
	}
	held, names := *g.Withheld, []string{}
	for _, change := range changes {
		if change.Destructive {
			held.Blockers = append(held.Blockers, events.Blocker{Ref: change.Target, Detail: "needs approval"})
			names = append(names, change.Target.String())
		}
	}
	if len(names) == 0 {
		return nil
	}
	held.Message += "; approve this task to go on with " + text.List(names, 3)
	return &held
}

func (g *Guard) applyBatch(ctx context.Context, batch []Change) ([]error, error) {
	if err := g.paused(batch[0].Where); err != nil {
		return nil, err
	}
	intended := make([]events.Receipt, len(batch))
	for i, change := range batch {
		intended[i] = change.Receipt
		intended[i].Time = time.Now().UTC()
	}
	destructive := slices.ContainsFunc(batch, func(change Change) bool { return change.Destructive })
	if err := g.Ledger.Admit(ctx, intended, destructive); err != nil {
		return nil, err
	}
	results, err := g.snapshot(ctx, batch, intended)
	if err != nil {
		return nil, err
	}
	if err := g.Ledger.Begin(ctx, intended); err != nil {
		return nil, err
	}

	made := make([]events.Receipt, len(batch))
	var group errgroup.Group
	group.SetLimit(max(g.Parallel, 1))
	for i, change := range batch {
		group.Go(func() error {
			defer func() {
				if cause := recover(); cause != nil {
					results[i] = fmt.Errorf("internal error: %v", cause)
				}
			}()
			results[i] = errors.Join(results[i], ctx.Err(), change.refusal(), g.paused(change.Where))
			if results[i] == nil && change.reread != nil {
				results[i] = change.reread(ctx)
			}
			if results[i] != nil {
				return nil
			}
			results[i] = change.Do(hub.WithLastCheck(ctx, g.lastCheck(change, time.Now())))
			if results[i] == nil || unanswered(results[i]) {
				made[i] = change.Receipt
				made[i].Time, made[i].Unconfirmed = time.Now().UTC(), results[i] != nil
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are in results.
	made = slices.DeleteFunc(made, func(receipt events.Receipt) bool { return receipt.Time.IsZero() })
	return results, g.Ledger.Commit(context.WithoutCancel(ctx), made)
}

// lastCheck returns what is asked when a change's request has got its turn at the hub.
func (g *Guard) lastCheck(change Change, begun time.Time) func() error {
	return func() error {
		if change.reread != nil && time.Since(begun) > maxReadAge {
			return ErrStale
		}
		return g.paused(change.Where)
	}
}

// refusal returns why policy forbids the change, or nil.
func (c Change) refusal() error {
	if c.object == nil {
		return nil
	}
	if decision := policy.Change(&c.object.ObjectMeta, c.Forced); !decision.Allows() {
		return errors.New("refused: " + decision.Message)
	}
	return nil
}

// unanswered reports whether a request may have been carried out although it failed.
func unanswered(err error) bool {
	if _, held := errors.AsType[*HeldError](err); held || errors.Is(err, ErrStale) {
		return false // It was never sent, or was refused.
	}
	if _, file := errors.AsType[*fs.PathError](err); file {
		return false // Its errno would pass for a net.Error.
	}
	_, network := errors.AsType[net.Error](err)
	return network && !errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, context.Canceled) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// Spend charges the task to its rule's budget, for an answer on which others will take something away.
func (g *Guard) Spend(ctx context.Context) error {
	if g.DryRun {
		return nil
	}
	if err := g.Ledger.Admit(ctx, nil, true); err != nil {
		return err
	}
	return g.Ledger.Begin(ctx, nil)
}

// Report makes a change that only tells people something, such as a condition.
// It obeys the dry run and a pause, but is in no plan and leaves no receipt.
func (g *Guard) Report(ctx context.Context, do func(context.Context) error) error {
	if g.DryRun {
		return nil
	}
	if err := g.paused(""); err != nil {
		return err
	}
	return do(ctx)
}

func (g *Guard) paused(where string) error {
	if g.Paused == nil {
		return nil
	}
	return g.Paused(where)
}

// Plan returns the changes that a dry run would have made, in order.
func (g *Guard) Plan() []events.Receipt { return g.plan }

// AssumedGone reports whether a dry run has planned the object away. Hiding such
// objects lets an action's own code go on to its next step.
func (g *Guard) AssumedGone(object *hub.Object) bool { return g.removed[string(object.UID)] }

func (g *Guard) assumeGone(object *hub.Object) {
	if g.removed == nil {
		g.removed = map[string]bool{}
	}
	g.removed[string(object.UID)] = true
}
