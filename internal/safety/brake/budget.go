package brake

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

// budget holds the tasks that a rule has started in its period.
type budget struct {
	// Charged is by task ID, in Unix milliseconds.
	Charged map[string]int64 `json:"charged"`
}

func budgetKey(hub, rule string) string { return events.JoinTokens(hub, "budget", rule) }

// Charge lets a task start its destructive work, or returns a *guard.HeldError.
// Charging a task again within the period is free.
func (b *Brakes) Charge(ctx context.Context, hub string, r *rule.Rule, taskID string) error {
	b.mu.Lock()
	stop, open := b.known[hub].Value.Breakers[r.Name]
	b.mu.Unlock()
	if r.Budget.None {
		if open {
			return held(stop)
		}
		return nil
	}
	turn, _ := b.charging.LoadOrStore(budgetKey(hub, r.Name), &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()

	var allowed bool
	_, err := b.budgets.Update(ctx, budgetKey(hub, r.Name), func(row *bus.Row[budget]) (bool, error) {
		if row.Value == nil {
			row.Value = &budget{Charged: map[string]int64{}}
		}
		charged, now := row.Value.Charged, time.Now()
		maps.DeleteFunc(charged, func(_ string, at int64) bool {
			return now.Sub(time.UnixMilli(at)) >= r.Budget.Per.Duration
		})
		_, allowed = charged[taskID]
		if allowed || open || len(charged) >= r.Budget.Tasks {
			return false, nil
		}
		charged[taskID] = now.UnixMilli()
		allowed = true
		return true, nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("charging the budget: %w", err)
	case allowed:
		return nil
	case open:
		return held(stop)
	}
	reason := fmt.Sprintf("more than %s in %s", text.Count(r.Budget.Tasks, "task"), r.Budget.Per)
	return b.Trip(ctx, hub, r.Name, reason)
}

// Trip opens a rule's breaker, and returns the *guard.HeldError for it.
func (b *Brakes) Trip(ctx context.Context, hub, rule, reason string) error {
	var opened bool
	state, err := b.change(ctx, hub, func(r *record) (bool, error) {
		_, open := r.Breakers[rule]
		opened = !open
		if opened {
			r.Breakers[rule] = Stop{Since: time.Now().UTC(), Reason: reason}
		}
		return false, nil
	})
	if err != nil {
		return err
	}
	if opened {
		slog.Warn("breaker opened; further tasks are held", "hub", hub, "rule", rule, "reason", reason)
	}
	return held(state.Breakers[rule])
}

func held(stop Stop) error {
	message := "the rule's breaker opened (" + stop.Reason + "); \"sexton approve\" lets this task run"
	return &guard.HeldError{Reason: policy.BreakerOpen, Message: message}
}
