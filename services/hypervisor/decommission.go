package hypervisor

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/services/hypervisor/openstack"
)

// progress is what a task saves. Once the service is deleted, Nova can no longer
// say which providers were its own.
type progress struct {
	Cloud     string `json:"cloud"`
	Host      string `json:"host"`
	ServiceID string `json:"serviceId"`
	Nodes     []node `json:"nodes,omitempty"`
	// Aggregates names those that the host was in.
	Aggregates []string `json:"aggregates,omitempty"`
	// Verified says that fresh reads have shown all of the above gone.
	Verified bool `json:"verified,omitempty"`
	// Withdrawn says that the request has ended. The next one may be for another
	// service of the same name.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// node identifies a compute node, and its root provider.
type node struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// decommission is one attempt on one host.
type decommission struct {
	*Spec
	a     *action.Attempt
	saved progress
	// service and nodes are what Nova had when the attempt began.
	service *openstack.Service
	nodes   []node
	// postponed is the wait that a dry run has passed over, to plan what follows.
	postponed *action.Outcome
}

// A step returns an outcome to end the attempt, or nil to go on.
type step func(context.Context) (*action.Outcome, error)

func (s *Spec) begin(a *action.Attempt) (*decommission, error) {
	saved, err := action.Load[progress](a)
	return &decommission{Spec: s, a: a, saved: saved}, err
}

func (s *Spec) attempt(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	d, err := s.begin(a)
	if err != nil {
		return action.Outcome{}, err
	}
	decision := policy.Host(policy.HostFacts{
		Live: a.Live != nil, Terminated: a.Live != nil && d.requested(),
		UnderWay: d.saved.ServiceID != "" && !d.saved.Withdrawn,
	})
	if decision.Verdict == policy.Withdraw {
		return d.skipWithdrawn(ctx, decision.Reason, decision.Message)
	}
	if !decision.Allows() {
		return action.Decided(decision)
	}
	outcome, err := d.run(ctx)
	return outcome, d.report(ctx, outcome, err)
}

// requested reports whether a live owner that triggers the rule wants its host gone.
func (d *decommission) requested() bool {
	return d.OnAnyDelete || d.rule.InMaintenance(d.a.Live) ||
		d.a.Live.Condition("Terminating").Status == metav1.ConditionTrue
}

func (d *decommission) run(ctx context.Context) (action.Outcome, error) {
	steps := []step{
		d.identify, d.disable, d.awaitDrain, d.awaitAgent, d.leaveAggregates, d.restoreProviders,
		d.deleteService, d.clearPlacement, d.verify,
	}
	for _, step := range steps {
		outcome, err := step(ctx)
		if err != nil {
			return action.Outcome{}, fmt.Errorf("decommissioning %s: %w", d.subject(), err)
		}
		if outcome != nil {
			return *outcome, nil
		}
	}
	if d.postponed != nil {
		return *d.postponed, nil
	}
	message := d.subject() + " has no compute service, and Placement is clear"
	if d.service != nil && !d.service.Stopped(d.AgentSilence.Duration) {
		message += "; nova-compute was still running, and will create a provider again unless it is stopped"
	}
	return action.Done("Offboarded", message), nil
}

func (d *decommission) subject() string {
	if d.saved.Host == "" {
		return d.a.Owner.String()
	}
	return "host " + d.saved.Host
}

// verify trusts none of the answers that the changes got.
func (d *decommission) verify(ctx context.Context) (*action.Outcome, error) {
	if d.a.Guard.DryRun {
		return nil, nil
	}
	providers, err := d.providers(ctx)
	if err != nil {
		return nil, err
	}
	if outcome, err := d.confirmNoService(ctx); outcome != nil || err != nil {
		return outcome, err
	}
	if len(providers) > 0 {
		message := "Placement has a provider again; is nova-compute still running?"
		return d.wait("ProviderRemaining", message, providers[0].blocker("")), nil
	}
	if outcome, err := d.checkStrayProviders(ctx); outcome != nil || err != nil {
		return outcome, err
	}
	d.saved.Verified = true
	return nil, d.save(ctx)
}

func (d *decommission) save(ctx context.Context) error { return action.Save(ctx, d.a, d.saved) }

func (d *decommission) wait(reason, message string, blockers ...events.Blocker) *action.Outcome {
	return new(action.Wait(reason, message, blockers...).Within(d.Recheck.Duration))
}

func (d *decommission) hold(reason, message string, blockers ...events.Blocker) *action.Outcome {
	return new(action.Hold(reason, message, blockers...).Within(d.Recheck.Duration))
}

// apply announces a change on the owner, and makes it. Even disabling the service takes
// capacity away, so each is destructive.
func (d *decommission) apply(
	ctx context.Context, doing string, receipt events.Receipt, do func(context.Context) error,
) error {
	if err := d.setCondition(ctx, offboarding, doing+" "+receipt.Target.String()); err != nil {
		return err
	}
	receipt.Where = d.cloud.Source.String()
	change := guard.Change{Receipt: receipt, Destructive: true, Do: do}
	_, err := d.a.Guard.Apply(ctx, change)
	return err
}

// unlessGone is for changes that have nothing to do if their target is gone.
func unlessGone(err error) error {
	if openstack.IsNotFound(err) {
		return guard.ErrUnchanged
	}
	return err
}
