package gc

import (
	"cmp"
	"context"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// report tells the owner's readers how the attempt went, with OCM's statuses and
// reasons. It returns the attempt's error, or else its own.
func (s *Spec) report(ctx context.Context, a *action.Attempt, outcome action.Outcome, failure error) error {
	if a.Live == nil {
		return failure
	}
	condition := metav1.Condition{
		Type: s.Condition, Status: metav1.ConditionFalse, Reason: outcome.Reason, Message: outcome.Message,
	}
	severity, eventReason := guard.Normal, ""
	switch {
	case action.IsFailure(failure):
		condition.Reason, condition.Message = "DeletingError", failure.Error()
		severity, eventReason = guard.Warning, s.Events.Failed
	case hub.IsNotServed(failure):
		condition.Reason, condition.Message = "DeletingError", failure.Error()
	case failure != nil:
		return failure
	case outcome.Reason == action.Recreated && a.Task.Reason != action.Recreated:
		severity, eventReason = guard.Warning, "DependentRecreated"
	case outcome.State == apiv1.Done:
		condition.Status, eventReason = metav1.ConditionTrue, s.Events.Completed
	}
	var err error
	if s.Condition != "" {
		err = a.Guard.SetCondition(ctx, a.Live, condition, nil)
	}
	if eventReason != "" && (err == nil || failure != nil) {
		a.Guard.Event(ctx, a.Live, severity, eventReason, a.Owner.String()+": "+condition.Message)
	}
	return cmp.Or(failure, err)
}

// ownMessage matches what collect says with the reasons that OCM's collector uses too.
var ownMessage = regexp.MustCompile(`^(\S+: \d+ left; waiting for |nothing is left )`)

// warnOfAnotherCollector notices another controller that reports in the rule's condition.
func (s *Spec) warnOfAnotherCollector(a *action.Attempt) {
	if a.Live == nil || s.Condition == "" {
		return
	}
	condition := a.Live.Condition(s.Condition)
	collecting := condition.Reason == "ResourceRemaining" || condition.Reason == "NoResource"
	if collecting && !ownMessage.MatchString(condition.Message) {
		a.Warn("another collector has written the owner's " + s.Condition + " condition, and obeys no pause, " +
			"budget or protect label; if it is OCM's, turn the feature gate ResourceCleanup off")
	}
}
