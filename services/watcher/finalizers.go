package watcher

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/owner"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/uninstall"
)

// candidate is an object whose finalizers need a change, and when that was seen.
type candidate struct {
	*hub.Object
	at time.Time
}

type finalizerChange struct {
	rule *config.Rule
	guard.Change
}

// finalizerChanges gives a live owner the finalizer of each rule that matches it,
// and takes off that of each rule that does not. A terminating owner's finalizers
// belong to its tasks.
func (t *tracker) finalizerChanges(object *hub.Object) (changes []finalizerChange) {
	for _, rule := range t.rules {
		if rule.Finalizer == "" || rule.DryRun || object.Terminating() {
			continue
		}
		switch matches, err := owner.Matches(rule, object); {
		case err != nil || matches == object.HasFinalizer(rule.Finalizer):
		case matches:
			changes = append(changes, finalizerChange{rule, guard.AddFinalizer(object, rule.Finalizer)})
		default:
			changes = append(changes, finalizerChange{rule, guard.RemoveFinalizer(object, rule.Finalizer)})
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
	for _, change := range t.finalizerChanges(seen.Object) {
		if change.Action == guard.ActionAddFinalizer && slices.Contains(uninstalled, change.rule.Name) {
			continue
		}
		door := t.env.Guard(t.hub, change.rule)
		door.Ledger = ledger{t, change.rule, ctx.Done()}
		_, err := door.Apply(ctx, change.Change)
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
			slog.Warn("these rules were uninstalled and add no finalizers; delete the ConfigMap and restart to undo that",
				"hub", t.hub.Name, "rules", rules, "configMap", t.hub.Namespace+"/"+uninstall.ConfigMap)
			t.warnedOf = rules
		}
		return rules, err
	})
}

// ledger writes the receipts of changes that belong to a rule, but to no task.
type ledger struct {
	*tracker
	rule     *config.Rule
	stopping <-chan struct{}
}

func (l ledger) Begin(context.Context, []events.Receipt, bool) error { return l.env.Bus.Connected() }

// Commit keeps trying, since nothing else remembers the change. Meanwhile this
// worker makes no other.
func (l ledger) Commit(ctx context.Context, made []events.Receipt) error {
	if len(made) == 0 {
		return nil
	}
	event := events.New(events.TaskReceipts, events.Data{
		Hub: l.hub.Name, Object: &events.Object{Ref: made[0].Target}, Task: &events.Task{Rule: l.rule.Name}, Receipts: made,
	}, l.rule.Name, made[0].Target.UID, made[0].Time.Format(time.RFC3339Nano))
	for {
		err := l.env.Bus.Publish(ctx, event)
		if l.env.Health.Set("event log", err); err == nil {
			return nil
		}
		select {
		case <-l.stopping:
			return err
		case <-time.After(time.Second):
		}
	}
}
