package hypervisor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
)

// The condition's reasons. The first two are the hypervisor operator's.
const (
	offboarding = "Offboarding"
	offboarded  = "Offboarded"
	withdrawn   = "Withdrawn"
	reinstalled = "Reinstalled"
)

func (d *decommission) setCondition(ctx context.Context, reason, message string) error {
	if d.a.Live == nil || d.Condition == "" {
		return nil
	}
	condition := metav1.Condition{Type: d.Condition, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	var fields map[string]any
	if reason == offboarded {
		condition.Status = metav1.ConditionTrue
		fields = map[string]any{"evicted": true}
	}
	return d.a.Guard.SetCondition(ctx, d.a.Live, condition, fields)
}

// report tells the owner's readers how the attempt went. It returns the attempt's
// error, or else its own.
func (d *decommission) report(ctx context.Context, outcome action.Outcome, failure error) error {
	switch {
	case action.IsFailure(failure) && !d.saved.Verified: // An outage does not undo a finished decommission.
		return cmp.Or(failure, d.setCondition(ctx, offboarding, text.Redact(failure.Error())))
	case failure != nil:
		return failure
	case outcome.Reason == reinstalled:
		return d.setCondition(ctx, reinstalled, outcome.Message)
	case outcome.State == apiv1.Done:
		return d.setCondition(ctx, offboarded, outcome.Message)
	}
	return d.setCondition(ctx, offboarding, outcome.Reason+": "+outcome.Message)
}

// withdraw undoes nothing: only a person knows whether the host is fit for servers again.
func (s *Spec) withdraw(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	d, err := s.begin(a)
	if err != nil {
		return action.Outcome{}, err
	}
	return d.skipWithdrawn(ctx, policy.NotTriggered, "termination was withdrawn")
}

// skipWithdrawn skips the task, and says what it has done so far.
func (d *decommission) skipWithdrawn(ctx context.Context, reason, why string) (action.Outcome, error) {
	if d.saved.Host != "" {
		d.saved.Withdrawn = true
		if err := d.save(ctx); err != nil {
			return action.Outcome{}, err
		}
	}
	outcome := action.Skip(reason, why+"; "+d.doneSoFar(ctx))
	if before := d.a.Live.Condition(d.Condition).Reason; before != offboarding && before != reinstalled {
		return outcome, nil
	}
	return outcome, d.setCondition(ctx, withdrawn, outcome.Message)
}

// doneSoFar asks Nova, since a crash may have come between a change and its record.
// It does not depend on an answer, so that an outage keeps no finalizer in place.
func (d *decommission) doneSoFar(ctx context.Context) string {
	switch {
	case d.saved.Verified:
		return d.subject() + " had already been decommissioned"
	case d.saved.ServiceID == "" || d.a.Guard.DryRun:
		return "nothing was changed"
	}
	enable := fmt.Sprintf("to enable it, run: openstack compute service set --enable %s nova-compute", d.saved.Host)
	service, err := d.cloud.Service(ctx, d.saved.Host)
	var aggregates []openstack.Aggregate
	if err == nil && len(d.saved.Aggregates) > 0 {
		aggregates, err = d.cloud.Aggregates(ctx, d.saved.Host)
	}
	if err != nil {
		return fmt.Sprintf("%s may be disabled or partly removed (%s); %s",
			d.subject(), text.Redact(err.Error()), enable)
	}
	done := d.subject()
	left := slices.DeleteFunc(slices.Clone(d.saved.Aggregates), func(name string) bool {
		return slices.ContainsFunc(aggregates, func(a openstack.Aggregate) bool { return a.Name == name })
	})
	if len(left) > 0 {
		done += " has left the aggregates " + text.List(left, 20) + ", and"
	}
	switch {
	case service == nil || service.ID != d.saved.ServiceID:
		return done + " has had its service deleted, and may still have providers in Placement"
	case service.Disabled():
		return done + " stays disabled; " + enable
	}
	return done + " is enabled"
}
