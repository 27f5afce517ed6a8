package finalizer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// The labels by which helm-controller, from v0.37, marks a chart as a release's.
const (
	releaseNameLabel      = "helm.toolkit.fluxcd.io/name"
	releaseNamespaceLabel = "helm.toolkit.fluxcd.io/namespace"
)

// claim leads from a HelmRelease to the HelmChart that Flux generated for it.
type claim struct {
	// Chart is "namespace/name".
	Chart string `json:"chart"`
	// Guessed is set when the release's status did not say, so only labels can prove it.
	Guessed bool `json:"guessed,omitempty"`
}

// claimOf returns the zero value for a release that generates no chart.
func claimOf(release *hub.Object) claim {
	if field(release, "spec", "chartRef", "name") != "" {
		return claim{}
	}
	recorded := field(release, "status", "helmChart")
	if namespace, name, _ := strings.Cut(recorded, "/"); namespace != "" && name != "" {
		return claim{Chart: recorded}
	}
	namespace := cmp.Or(field(release, "spec", "chart", "spec", "sourceRef", "namespace"), release.Namespace)
	return claim{Chart: namespace + "/" + release.Namespace + "-" + release.Name, Guessed: true}
}

// chartOf returns the "namespace/name" of the HelmChart that a release uses, if any.
func chartOf(release *hub.Object) string {
	if field(release, "spec", "chartRef", "kind") == "HelmChart" {
		namespace := cmp.Or(field(release, "spec", "chartRef", "namespace"), release.Namespace)
		return namespace + "/" + field(release, "spec", "chartRef", "name")
	}
	return claimOf(release).Chart
}

func pathOf(object *hub.Object) string { return object.Namespace + "/" + object.Name }

// claimCharts remembers the charts of the cluster's releases. That includes the live
// ones: a suspended release goes as soon as it is deleted, and leaves its chart.
// A release that is present but no longer the cluster's to take loses its claim.
func (p *pass) claimCharts(releases []*hub.Object, present map[string]*hub.Object) {
	maps.DeleteFunc(p.memory.Charts, func(name string, _ claim) bool { return present[name] != nil })
	for _, release := range releases {
		if claimed := claimOf(release); claimed.Chart != "" {
			p.memory.Charts[release.Name] = claimed
		}
	}
}

// needsChart reports whether Flux may still use the release's chart, or delete it itself.
func (p *pass) needsChart(release *hub.Object) bool {
	return release != nil && !p.Guard.AssumedGone(release) &&
		(!release.Terminating() || release.HasFinalizer(fluxFinalizer))
}

// collectCharts deletes the charts of the releases that Flux has let go of, and
// forces the finalizer off those that stick.
func (f *Flux) collectCharts(ctx context.Context, p *pass, present map[string]*hub.Object) error {
	// By namespace, then by chart: the name of the release that claims it.
	orphans := map[string]map[string]string{}
	for release, claimed := range p.memory.Charts {
		if !p.needsChart(present[release]) {
			namespace, name, _ := strings.Cut(claimed.Chart, "/")
			if orphans[namespace] == nil {
				orphans[namespace] = map[string]string{}
			}
			orphans[namespace][name] = release
		}
	}
	var charts []*hub.Object
	for _, namespace := range slices.Sorted(maps.Keys(orphans)) {
		found, err := p.findCharts(ctx, namespace, orphans[namespace], present)
		if err := p.tolerateRead(err); err != nil {
			return err
		}
		charts = append(charts, found...)
	}

	// The check reads every release of the hub, so it is made only before a change.
	if slices.ContainsFunc(charts, func(chart *hub.Object) bool {
		return !chart.Terminating() || chart.HasFinalizer(fluxFinalizer) && p.due(chart, f.ForceAfter.Duration)
	}) {
		var err error
		charts, err = p.unshared(ctx, charts)
		if err != nil {
			return p.tolerateRead(err)
		}
	}
	// Flux would put its finalizer back on a live chart, so the delete comes first.
	live, terminating := byState(charts)
	planned, err := p.remove(ctx, live)
	if err != nil {
		return err
	}
	return p.force(ctx, append(terminating, planned...), f.ForceAfter.Duration, fluxFinalizer)
}

// findCharts returns the claimed charts of one namespace whose ownership holds up,
// and forgets the claims that are settled. claimants gives each chart's release.
func (p *pass) findCharts(
	ctx context.Context, namespace string, claimants map[string]string, present map[string]*hub.Object,
) ([]*hub.Object, error) {
	missing := maps.Clone(claimants)
	found, err := p.Dependents(ctx, action.Query{
		Resource: helmCharts, Selection: hub.Selection{Namespace: namespace}, HandlesPause: true,
		Reads: hub.Basis{hub.Label(releaseNameLabel), hub.Label(releaseNamespaceLabel)},
		Where: func(chart *hub.Object) (bool, error) {
			delete(missing, chart.Name)
			release, claimed := claimants[chart.Name]
			return claimed && p.owns(release, chart), nil
		},
	})
	if err != nil && !hub.IsAbsent(err) {
		return nil, err
	}
	for _, release := range missing {
		if present[release] == nil {
			delete(p.memory.Charts, release)
		}
	}
	return found, nil
}

// owns checks a claim against the chart's labels. The name proves nothing: release
// c in namespace a-b and release b-c in namespace a generate the same one.
func (p *pass) owns(release string, chart *hub.Object) bool {
	labelled := chart.Labels[releaseNamespaceLabel] + "/" + chart.Labels[releaseNameLabel]
	switch {
	case labelled == p.Owner.Namespace+"/"+release:
		return true
	case labelled != "/":
		p.Keep(chart, "its labels say that it belongs to HelmRelease "+labelled)
	case p.memory.Charts[release].Guessed:
		p.Keep(chart, "neither its labels nor the status of HelmRelease "+release+" say whose it is")
	default:
		return true
	}
	return false
}

// unshared returns the charts that no release on the hub still needs.
func (p *pass) unshared(ctx context.Context, charts []*hub.Object) ([]*hub.Object, error) {
	users := map[string]string{}
	// Read past the attempt, or every release of the hub would wake this task.
	err := p.Hub.Each(ctx, helmReleases, true, func(release *hub.Object) {
		if p.needsChart(release) {
			users[chartOf(release)] = pathOf(release)
		}
	})
	if err != nil {
		return nil, err
	}
	return filter(charts, func(chart *hub.Object) bool {
		user, used := users[pathOf(chart)]
		if used {
			p.Keep(chart, "HelmRelease "+user+" uses it")
		}
		return !used
	}), nil
}
