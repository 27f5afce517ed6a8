package brake

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
)

// budget holds what a rule has spent in its period, by owner.
type budget struct {
	// Charged is when each was charged, in Unix milliseconds. Objects is for how many.
	Charged map[string]int64 `json:"charged"`
	Objects map[string]int   `json:"objects,omitempty"`
}

// Cost is what a task asks of its rule's budget.
type Cost struct {
	// OwnerUID lets a request, the work that it starts and a second name of the hub share one charge.
	OwnerUID string
	// UnderWay says that the task was charged before, and only asks for more objects.
	UnderWay bool
	Objects  int
}

// budgetKey is the same for all names of one cluster.
func (b *Brakes) budgetKey(hub, rule string) string {
	return events.JoinTokens(slices.Min(append(b.KnownTwins(hub), hub)), "budget", rule)
}

// Charge lets a task go on with its destructive work, or returns a *guard.HeldError.
// An owner counts once in a period.
func (b *Brakes) Charge(ctx context.Context, hub string, r *rule.Rule, cost Cost) error {
	b.mu.Lock()
	breakers := b.known[hub].Value.Breakers
	b.mu.Unlock()
	stop, open := stopOf(breakers, r, b.manager.Current().Rules)
	if r.Budget.None {
		if open {
			return held(stop)
		}
		return nil
	}

	key := b.budgetKey(hub, r.Name)
	turn, _ := b.charging.LoadOrStore(key, &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	var decision policy.Decision
	_, err := b.budgets.Update(ctx, key, func(row *bus.Row[budget]) (bool, error) {
		row.Value = cmp.Or(row.Value, &budget{Charged: map[string]int64{}})
		decision = row.Value.spend(r.Budget, cost, open, time.Now())
		return decision.Allows(), nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("charging the budget: %w", err)
	case decision.Allows():
		return nil
	case decision.Reason == policy.OverBudget:
		return &guard.HeldError{Reason: decision.Reason, Message: decision.Message}
	case open:
		return held(stop)
	}
	return b.Trip(ctx, hub, r.Name, fmt.Sprintf("%s in %s", decision.Message, r.Budget.Per))
}

// spend forgets what is older than the period, and enters the cost if policy allows it.
func (b *budget) spend(limit rule.Budget, cost Cost, open bool, now time.Time) policy.Decision {
	facts := policy.BudgetFacts{Tasks: limit.Tasks, Objects: limit.Objects, BreakerOpen: open, Wanted: cost.Objects}
	for owner, at := range b.Charged {
		if now.Sub(time.UnixMilli(at)) >= limit.Per.Duration {
			delete(b.Charged, owner)
			delete(b.Objects, owner)
		}
		facts.SpentObjects += b.Objects[owner]
	}
	_, charged := b.Charged[cost.OwnerUID]
	facts.SpentTasks, facts.Charged = len(b.Charged), charged || cost.UnderWay
	decision := policy.Budget(facts)
	if !decision.Allows() {
		return decision
	}
	if !charged {
		b.Charged[cost.OwnerUID] = now.UnixMilli()
	}
	if b.Objects == nil {
		b.Objects = map[string]int{}
	}
	if cost.Objects > 0 {
		b.Objects[cost.OwnerUID] += cost.Objects
	}
	return decision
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
