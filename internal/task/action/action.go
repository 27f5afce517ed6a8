// Package action is the contract between a worker and the task runtime. An
// action looks, does what can be done now, and answers. It knows nothing of NATS.
package action

import (
	"context"
	"slices"

	"github.com/sexton-hq/sexton/internal/config"
)

// Action is implemented by the configuration section of each kind of task.
type Action interface {
	// Run makes one attempt. It may be called at any time, any number of times,
	// and from several goroutines for different owners.
	//
	// A plain error is retried after a growing delay, and a Permanent one makes
	// the task dead. Errors from the Attempt and its Guard should be returned,
	// wrapped or not: some of them mean "wait", "hold" or "start again".
	Run(ctx context.Context, a *Attempt) (Outcome, error)
}

// Withdrawer is an Action that has something to say or to undo when its trigger
// no longer holds. For any other action, such a task is skipped.
type Withdrawer interface {
	Withdraw(ctx context.Context, a *Attempt) (Outcome, error)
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

// TaskRules returns the rules on a hub that work through tasks. The others
// describe the present, and their workers watch for themselves.
func TaskRules(c *config.Config, hub string) []*config.Rule {
	return slices.DeleteFunc(c.RulesOn(hub), func(rule *config.Rule) bool {
		_, hasTasks := rule.Spec.(Action)
		return !hasTasks
	})
}
