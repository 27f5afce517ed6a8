package watcher

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/safety/uninstall"
)

// candidate is an object whose finalizers need a change, and when that was seen.
type candidate struct {
	*hub.Object
	at time.Time
}

type finalizerChange struct {
	rule *rule.Rule
	guard.Change
	// reads is what must not have changed meanwhile. An owner is not left unguarded because something in
	// a "where" keeps changing: a finalizer too many comes off again.
	reads   hub.Basis
	removes bool
}

// finalizerChanges gives a live owner the finalizer of each rule that matches it,
// and takes off that of each rule that does not, as far as policy allows.
func (t *tracker) finalizerChanges(object *hub.Object, uninstalled []string) (changes []finalizerChange) {
	for _, r := range t.rules() {
		// An object that was read under earlier rules may lack what this one needs.
		if r.Finalizer == "" || r.NeedsContent() && object.Content == nil {
			continue
		}
		matches, err := r.Matches(object)
		add, remove := policy.Finalizer(policy.FinalizerFacts{
			Carried: object.HasFinalizer(r.Finalizer), Matches: matches && !object.NameTooLong(), Own: r.OwnsFinalizer(object),
			Terminating: object.Terminating(), DryRun: r.DryRun,
			Refused:     r.CheckScope(object.Type.Namespaced) != nil,
			Uninstalled: slices.Contains(uninstalled, r.Name) || r.Deleted(),
		})
		switch {
		case err != nil:
		case add:
			changes = append(changes,
				finalizerChange{r, guard.AddFinalizer(object, r.Finalizer), r.Watch.Selector.Reads(), false})
		case remove:
			changes = append(changes, finalizerChange{r, guard.RemoveFinalizer(object, r.Finalizer), r.Watch.Reads(), true})
		}
	}
	return changes
}

// adjustFinalizers needs no retry for a conflict: the change that caused it is
// on its way through the watch.
func (t *tracker) adjustFinalizers(ctx context.Context, _ string, seen candidate) (later error) {
	uninstalled, err := t.uninstalledSince(ctx, seen.at)
	if err != nil {
		return err
	}
	changes := t.finalizerChanges(seen.Object, uninstalled)
	// Each patch brings a later version, which must not differ in what the next one was decided on.
	var basis hub.Basis
	for _, change := range changes {
		basis = append(basis, change.reads...)
	}
	seen.RestOn(basis)
	for _, change := range changes {
		if change.removes {
			if anothers, err := t.brakes.IsAnothers(ctx, t.hub, change.rule, seen.Labels); err != nil {
				return err
			} else if anothers {
				continue
			}
		}
		g := t.brakes.Guard(t.hub, change.rule)
		g.Ledger = ledger{t.watcher, t.hub, change.rule, ctx.Done()}
		_, err := g.Apply(ctx, change.Change)
		if _, paused := errors.AsType[*guard.HeldError](err); paused || errors.Is(err, brake.ErrUnknown) {
			later = errLater
		} else if err != nil {
			return err
		}
	}
	return later
}

// uninstalledSince returns the rules that "sexton uninstall" had stopped at some
// time after at. The command marks a rule before it removes a finalizer, so that
// removal is never undone; and the thousands of objects in one list share a few reads.
func (t *tracker) uninstalledSince(ctx context.Context, at time.Time) ([]string, error) {
	return t.uninstalled.Since(at, func() ([]string, error) {
		rules, err := uninstall.Marked(ctx, t.hub)
		if len(rules) > 0 && !slices.Equal(rules, t.warnedOf) {
			slog.Warn("these rules were uninstalled and add no finalizers; "+
				"delete the ConfigMap and restart to undo that",
				"hub", t.hub.Name, "rules", rules, "configMap", t.hub.Namespace+"/"+uninstall.ConfigMap)
			t.warnedOf = rules
		}
		return rules, err
	})
}

// ledger writes the receipts of changes that belong to a rule, but to no task.
type ledger struct {
	*watcher
	hub      *hub.Hub
	rule     *rule.Rule
	stopping <-chan struct{}
}

func (l ledger) Admit(context.Context, []events.Receipt, bool) error { return l.bus.Connected() }

func (l ledger) Begin(context.Context, []events.Receipt) error { return nil }

// Commit keeps trying, since nothing else remembers the change. Meanwhile this
// worker makes no other. A full log does not stop it, or new owners would go unguarded.
func (l ledger) Commit(ctx context.Context, made []events.Receipt) error {
	if len(made) == 0 {
		return nil
	}
	event := events.New(events.TaskReceipts, events.Data{
		Hub: l.hub.Name, Object: &events.Object{Ref: made[0].Target},
		Task: &events.Task{Rule: l.rule.Name}, Receipts: made,
	}, l.rule.Name, made[0].Target.UID, made[0].Time.Format(time.RFC3339Nano))
	for {
		err := l.bus.PublishOrDefer(ctx, event)
		l.health.Met("event log", err)
		if err == nil {
			return nil
		}
		select {
		case <-l.stopping:
			return err
		case <-time.After(time.Second):
		}
	}
}
