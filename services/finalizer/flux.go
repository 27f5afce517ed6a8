package finalizer

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/rule/expr"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
)

const fluxFinalizer = "finalizers.fluxcd.io"

var (
	helmReleases   = hub.Resource{Group: "helm.toolkit.fluxcd.io", Plural: "helmreleases"}
	kustomizations = hub.Resource{Group: "kustomize.toolkit.fluxcd.io", Plural: "kustomizations"}
	helmCharts     = hub.Resource{Group: "source.toolkit.fluxcd.io", Plural: "helmcharts"}

	clusterLabels = []string{"giantswarm.io/cluster", "cluster.x-k8s.io/cluster-name"}
	// releaseReads is what says whose a release is, how far it has got, and which chart it has.
	releaseReads = hub.Basis{
		hub.Label(clusterLabels[0]), hub.Label(clusterLabels[1]), hub.Field("spec", "kubeConfig"),
		hub.Field("spec", "suspend"), hub.Field("spec", "chartRef"), hub.Field("spec", "chart", "spec", "sourceRef"),
		hub.Field("status", "helmChart"),
	}
)

// What may become of a release that nobody has deleted.
const (
	liveLeave   = "leave"
	liveSuspend = "suspend"
	liveDelete  = "delete"
)

// Flux is the flux section of a rule. Here a release is a HelmRelease or a Kustomization.
type Flux struct {
	Grace                yamlfile.Duration `yaml:"grace" doc:"How long Flux has to uninstall a terminating release before Sexton suspends the release. Default: 2m."`
	ForceAfter           yamlfile.Duration `yaml:"forceAfter" doc:"When Sexton removes Flux's finalizer from a terminating release. It cannot be shorter than grace. Default: 5m."`
	Live                 string            `yaml:"live" doc:"What to do with releases that nobody has deleted: leave, suspend or delete. Default: leave."`
	IncludeLabelled      bool              `yaml:"includeLabelled" doc:"With true, Sexton also takes releases that have the cluster's label and no kubeconfig. Default: false."`
	Unpause              bool              `yaml:"unpause" doc:"With true, Sexton unpauses a Cluster that is both being deleted and paused. Default: false."`
	KubeconfigSecrets    []expr.Template   `yaml:"kubeconfigSecrets" doc:"Templates for the names of the cluster's kubeconfig Secrets. Default: ${owner.name}-kubeconfig."`
	KubeconfigConfigMaps []expr.Template   `yaml:"kubeconfigConfigMaps" doc:"Templates for the names of the ConfigMaps that releases name in kubeConfig.configMapRef. Default: none."`

	owners []hub.Resource
}

func (f *Flux) build(r *rule.Rule, at yamlfile.Place) action.Action {
	f.owners = r.Watch.Resources
	at.Key("live").OneOf(f.Live, liveLeave, liveSuspend, liveDelete)
	if f.ForceAfter.Duration < f.Grace.Duration {
		at.Key("forceAfter").Errorf("%s is shorter than grace, %s; both count from the same moment",
			f.ForceAfter, f.Grace)
	}
	if len(r.Trigger.Maintenance) > 0 {
		r.Place.Key("trigger").Key("maintenance").Errorf("the flux action is only for a cluster that is being deleted")
	}
	checkNames(f.KubeconfigSecrets, at.Key("kubeconfigSecrets"))
	checkNames(f.KubeconfigConfigMaps, at.Key("kubeconfigConfigMaps"))
	verbs := []string{"patch"}
	access := []hub.Access{hub.CanRecordEvents()}
	if f.Live == liveDelete {
		verbs = append(verbs, "delete")
	}
	if f.Unpause {
		for _, resource := range r.Watch.Resources {
			access = append(access, resource.Can("patch"))
		}
	}
	return action.Action{
		Run: f.run, Trace: f.trace, CheckScope: f.checkScope, Replayable: true, LateArrivals: true, HoldsMissed: true,
		PausesByObject: true,
		Access:         access, Uses: []action.Use{
			{Resource: helmReleases, Verbs: verbs}, {Resource: kustomizations, Verbs: verbs},
			{Resource: helmCharts, Verbs: []string{"patch", "delete"}},
		},
	}
}

func (f *Flux) checkScope(namespacedOwner bool) error {
	if !namespacedOwner {
		return errors.New("the flux action finds releases in their cluster's namespace, and this owner has none")
	}
	return nil
}

func (f *Flux) run(ctx context.Context, a *action.Attempt) (action.Outcome, error) {
	p, err := converge(ctx, a, f.reconcile)
	if err == nil {
		err = f.resume(ctx, p)
	}
	if err != nil {
		return action.Outcome{}, err
	}
	outcome, err := p.outcome()
	return a.OnceSettled(outcome), err
}

func (f *Flux) reconcile(ctx context.Context, p *pass) error {
	// Every HelmRelease of the namespace by name, the cluster's or not.
	present := map[string]*hub.Object{}
	releases, err := f.find(ctx, p, helmReleases, func(release *hub.Object) { present[release.Name] = release })
	listed := err == nil
	if err := p.tolerateRead(err); err != nil {
		return err
	}
	if listed {
		p.claimCharts(releases, present)
	}
	more, err := f.find(ctx, p, kustomizations, func(*hub.Object) {})
	if err := p.tolerateRead(err); err != nil {
		return err
	}
	if err := f.advance(ctx, p, append(releases, more...)); err != nil {
		return err
	}
	if p.Live != nil {
		p.since(p.Live) // The wait before unpausing counts from the first pass.
	}
	p.settled = len(p.releasing) == 0 && !p.partial
	if !listed {
		return nil
	}
	return f.collectCharts(ctx, p, present)
}

// find returns the cluster's releases of one type, and shows visit all in its namespace.
func (f *Flux) find(
	ctx context.Context, p *pass, resource hub.Resource, visit func(*hub.Object),
) ([]*hub.Object, error) {
	found, err := p.Dependents(ctx, action.Query{
		Resource: resource, Selection: hub.Selection{Namespace: p.Owner.Namespace}, Content: true,
		Where: func(release *hub.Object) (bool, error) {
			visit(release)
			return f.takes(p, release), nil
		},
		Claimant:     func(release *hub.Object) (string, error) { return f.claimant(ctx, p, release) },
		HandlesPause: true, Reads: releaseReads,
	})
	if hub.IsAbsent(err) {
		return nil, nil
	}
	return found, err
}

// advance takes each release as far as its time allows.
func (f *Flux) advance(ctx context.Context, p *pass, releases []*hub.Object) error {
	live, terminating := byState(releases)
	overdue := f.pastGrace(p, terminating)
	// From here on a release may go, and with it the way to its chart.
	if err := p.save(ctx); err != nil {
		return err
	}
	fate, pause := f.Live, policy.OwnerPause(p.Owner, p.Live == nil, p.Approval)
	// The rule's own unpausing comes after the releases, so they cannot wait for it.
	unpauses := f.Unpause && p.Live != nil
	if fate != liveLeave && len(live) > 0 && !pause.Allows() && !unpauses {
		fate, p.delayed = liveLeave, pause
	}
	switch fate {
	case liveDelete:
		planned, err := p.remove(ctx, live)
		if err != nil {
			return err
		}
		terminating = append(terminating, planned...)
		overdue = append(overdue, f.pastGrace(p, planned)...)
	case liveSuspend:
		overdue = append(filter(live, isActive), overdue...)
		fallthrough
	default:
		p.leave(live)
	}
	if err := p.apply(ctx, overdue, suspend); err != nil {
		return err
	}
	return p.force(ctx, terminating, f.ForceAfter.Duration, fluxFinalizer)
}

// pastGrace returns the terminating releases that Flux has had its time to uninstall.
func (f *Flux) pastGrace(p *pass, terminating []*hub.Object) []*hub.Object {
	return filter(terminating, func(release *hub.Object) bool {
		return release.HasFinalizer(fluxFinalizer) && isActive(release) && p.due(release, f.Grace.Duration)
	})
}

func isActive(release *hub.Object) bool { return !flag(release, "spec", "suspend") }

// suspend is the change that has Flux let go of a release without uninstalling it.
// That loses as much as forcing does, so it is charged and announced alike. It is
// not marked as forced, since Flux removes its own finalizer.
func suspend(release *hub.Object) guard.Change {
	fields := map[string]any{"spec": map[string]any{"suspend": true}}
	change := guard.Patch(release, "suspend", "Flux skips the uninstall", fields)
	change.Destructive = true
	return change.WithWarning(release, "UninstallSkipped",
		"Sexton set spec.suspend, as the cluster is deleted. Flux will not remove what it installed.")
}

func field(object *hub.Object, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Content, path...)
	return value
}

func flag(object *hub.Object, path ...string) bool {
	value, _, _ := unstructured.NestedBool(object.Content, path...)
	return value
}
