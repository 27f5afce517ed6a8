package hypervisor

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// checkService asks policy whether the service that has the host's name, or the lack of one,
// is the owner's. It returns nil if so.
func (d *decommission) checkService(ctx context.Context) (_ *action.Outcome, err error) {
	facts := policy.ServiceFacts{
		Host: d.saved.Host, Recorded: d.status("serviceId"), AwaitedCondition: d.awaitedCondition(),
		Approval: d.a.Approval,
	}
	var blockers []events.Blocker
	if d.service != nil {
		facts.Found, blockers = d.service.ID, []events.Blocker{serviceBlocker(d.service, "may be another owner's")}
	}
	if d.service != nil && facts.Recorded == "" && !d.LooseTie {
		facts.Claimant, facts.Unasked = d.claimant(ctx)
	}
	if facts.Unasked != nil && len(d.rule.Hubs) == 1 {
		return nil, facts.Unasked
	}
	switch decision := policy.Service(facts); {
	case decision.Allows():
		return nil, nil
	case decision.Verdict == policy.Wait && d.a.Guard.DryRun:
		d.postponed = d.wait(decision.Reason, decision.Message)
		return nil, nil
	case decision.Verdict == policy.Wait:
		return d.wait(decision.Reason, decision.Message), nil
	default:
		return d.hold(decision.Reason, decision.Message, blockers...), nil
	}
}

// awaitedCondition returns AgentCondition while that is not true. An owner that is deleted
// without it will not get it any more.
func (d *decommission) awaitedCondition() string {
	if d.a.Live == nil || d.saved.Verified {
		return ""
	}
	status := d.a.Live.Condition(d.AgentCondition).Status
	if status == metav1.ConditionTrue || status == "" && d.a.Live.Terminating() {
		return ""
	}
	return d.AgentCondition
}

// claimant names a living owner that stands for the same host and is not in termination. All
// hubs of a rule share its cloud, so all are asked.
func (d *decommission) claimant(ctx context.Context) (name string, unasked error) {
	for _, hubName := range d.rule.Hubs {
		for _, resource := range d.rule.Watch.Resources {
			kind, err := d.a.Resolve(ctx, action.Query{Hub: hubName, Resource: resource})
			if err == nil {
				_, err = kind.List(ctx, d.namesakes(), true, func(other *hub.Object) error {
					host, _ := d.Host.Render(d.rule.Vars(hubName, d.rule.Describe(other)))
					stays := policy.IsClaim(other.Summary(), false, d.a.Owner.UID) && !d.rule.InMaintenance(other)
					if host == d.saved.Host && stays {
						name = other.Ref().String() + " on hub " + hubName
					}
					return nil
				})
			}
			if !hub.IsAbsent(err) {
				unasked = cmp.Or(unasked, err)
			}
		}
	}
	return name, unasked
}

// namesakes selects at least the owners that could have the host.
func (d *decommission) namesakes() hub.Selection {
	if d.Host.String() == "${owner.name}" {
		return hub.Selection{Name: d.saved.Host}
	}
	return hub.Selection{}
}
