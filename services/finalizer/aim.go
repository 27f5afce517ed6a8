package finalizer

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/rule/expr"
)

// otherKubeconfigs end the names of further Secrets that providers make for a cluster, which
// would otherwise read as those of a cluster with a longer name.
var otherKubeconfigs = []string{"-user-kubeconfig", "-admin-kubeconfig"}

func checkNames(names []expr.Template, at yamlfile.Place) {
	for i, name := range names {
		if pattern, plain := name.Pattern(); !plain || !pattern.Has("name") || pattern.Has("uid") || pattern.HasOwnField() {
			at.Index(i).Errorf("%q must be ${owner.name} with text around it, as in ${owner.name}-kubeconfig", name)
		}
	}
}

// aim is what names the cluster that a release installs on. It is empty for the management cluster.
type aim struct {
	kind, name string
	// setting is the key of the rule that lists such names, and templates are its values.
	setting   string
	templates []expr.Template
}

func (f *Flux) aimOf(release *hub.Object) aim {
	if name := field(release, "spec", "kubeConfig", "secretRef", "name"); name != "" {
		return aim{"Secret", name, "kubeconfigSecrets", f.KubeconfigSecrets}
	}
	if name := field(release, "spec", "kubeConfig", "configMapRef", "name"); name != "" {
		return aim{"ConfigMap", name, "kubeconfigConfigMaps", f.KubeconfigConfigMaps}
	}
	return aim{}
}

// clustersOf returns the names of the clusters that a release could be aimed at, the shortest first.
func (f *Flux) clustersOf(release *hub.Object, ownerKind string) (names []string) {
	target := f.aimOf(release)
	known := expr.Reading{"hub": release.Type.Hub.Name, "kind": ownerKind, "namespace": release.Namespace}
	for _, template := range target.templates {
		pattern, _ := template.Pattern()
		for _, reading := range pattern.Read(target.name, known) {
			names = append(names, reading["name"])
		}
	}
	slices.SortFunc(names, func(a, b string) int { return len(a) - len(b) })
	return names
}

func labelledFor(release *hub.Object, cluster string) bool {
	return slices.ContainsFunc(clusterLabels, func(key string) bool { return release.Labels[key] == cluster })
}

// takes reports whether a release is the cluster's. Only its kubeconfig proves where
// it installs, so one that merely has the label is reported.
func (f *Flux) takes(p *pass, release *hub.Object) bool {
	switch target := f.aimOf(release); {
	case slices.Contains(f.clustersOf(release, p.Owner.Kind), p.Owner.Name):
		return true
	case !labelledFor(release, p.Owner.Name):
	case target.name != "":
		p.Keep(release, fmt.Sprintf("it has the cluster's label, but is aimed elsewhere by the %s %s; "+
			"if that is this cluster's, list its name in flux.%s", target.kind, target.name, target.setting))
	case f.IncludeLabelled:
		return true
	default:
		p.Keep(release, "it has the cluster's label but not its kubeconfig Secret; includeLabelled: true would take it")
	}
	return false
}

// claimant names another living cluster for which the rule would take the release too.
func (f *Flux) claimant(ctx context.Context, p *pass, release *hub.Object) (string, error) {
	names := f.clustersOf(release, p.Owner.Kind)
	if f.aimOf(release).name == "" {
		for _, key := range clusterLabels {
			names = append(names, release.Labels[key])
		}
	}
	for _, resource := range f.owners {
		for _, name := range names {
			itself := name == p.Owner.Name && resource.String() == p.Owner.Resource
			if itself || len(validation.IsDNS1123Subdomain(name)) > 0 {
				continue
			}
			live, err := p.Hub.Find(ctx, resource, release.Namespace, name, true)
			if err != nil {
				return "", err
			}
			ref := events.Ref{Resource: resource.String(), Namespace: release.Namespace, Name: name}
			other, err := p.Claim(ctx, p.Hub.Name, ref, live)
			if err != nil {
				return "", err
			}
			if other != nil {
				return other.String(), nil
			}
		}
	}
	return "", nil
}
