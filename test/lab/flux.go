package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// The finalizers of Flux's controllers and of Cluster API's.
const (
	FluxFinalizer = "finalizers.fluxcd.io"
	CAPIFinalizer = "cluster.cluster.x-k8s.io"
)

// The kinds of Flux and Cluster API.
var (
	CAPICluster = Kind{
		Group: "cluster.x-k8s.io", Version: "v1beta2", Plural: "clusters", Kind: "Cluster", Namespaced: true,
		Base: "spec: {paused: false}",
	}
	HelmRelease = Kind{
		Group: "helm.toolkit.fluxcd.io", Version: "v2", Plural: "helmreleases", Kind: "HelmRelease", Namespaced: true,
		Base: "spec: {interval: 10m, chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: charts}}}}",
	}
	HelmChart = Kind{
		Group: "source.toolkit.fluxcd.io", Version: "v1", Plural: "helmcharts", Kind: "HelmChart", Namespaced: true,
		Base: "spec: {interval: 10m, chart: app, sourceRef: {kind: HelmRepository, name: charts}}",
	}
	Kustomization = Kind{
		Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Plural: "kustomizations", Kind: "Kustomization", Namespaced: true,
		Base: "spec: {interval: 10m, prune: true, sourceRef: {kind: GitRepository, name: apps}}",
	}
	CAPIFlux = []Kind{CAPICluster, HelmRelease, HelmChart, Kustomization}
)

// FluxHeld is the part that makes an object wait for Flux.
var FluxHeld = Finalizers(FluxFinalizer)

// FluxTarget returns the part that has a release install on a cluster.
func FluxTarget(cluster string) string {
	return fmt.Sprintf("spec: {kubeConfig: {secretRef: {name: %s-kubeconfig}}}", cluster)
}

// FluxChartLabels returns the part that marks a chart as generated for a release.
func FluxChartLabels(release Object) string {
	return fmt.Sprintf("metadata: {labels: {helm.toolkit.fluxcd.io/namespace: %q, helm.toolkit.fluxcd.io/name: %q}}", release.Namespace, release.Name)
}

// CreateFluxRelease makes a HelmRelease on a cluster, and its chart in a namespace,
// as helm-controller leaves them. The parts are for the release.
func (h *Hub) CreateFluxRelease(cluster Object, name, chartNamespace string, parts ...string) (release, chart Object) {
	h.t.Helper()
	release = h.Create(HelmRelease, cluster.Namespace+"/"+name, append([]string{
		FluxHeld, FluxTarget(cluster.Name), fmt.Sprintf("spec: {chart: {spec: {sourceRef: {namespace: %s}}}}", chartNamespace),
	}, parts...)...)
	path := chartNamespace + "/" + release.Namespace + "-" + name
	chart = h.Create(HelmChart, path, FluxHeld, FluxChartLabels(release))
	release.Patch("status: {helmChart: "+path+"}", "status")
	return release, chart
}

// OlderFluxCRD returns a definition from an older Flux or Cluster API: the file in
// the folder crds-older beside SEXTON_TEST_CRDS, or else a stand-in that serves the
// same versions and stores the first.
func OlderFluxCRD(t T, kind Kind, file string, versions ...string) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	if dir := os.Getenv("SEXTON_TEST_CRDS"); dir != "" {
		content, err := os.ReadFile(filepath.Join(dir, "..", "crds-older", file))
		if !os.IsNotExist(err) {
			Check(t, err)
			crd := &apiextensionsv1.CustomResourceDefinition{}
			Check(t, yaml.Unmarshal(content, crd))
			return crd
		}
	}
	crd := kind.StandIn()
	template := crd.Spec.Versions[0]
	crd.Spec.Versions = nil
	for i, version := range versions {
		template.Name, template.Storage = version, i == 0
		crd.Spec.Versions = append(crd.Spec.Versions, template)
	}
	return crd
}

// Flux stands in for Flux's controllers, as they treat terminating objects. A test
// in which Flux is down simply does not run it.
type Flux struct {
	// Reachable says that the workload cluster still answers, so an uninstall works.
	Reachable bool
	// Delay is how long each reconcile waits for its turn.
	Delay time.Duration
}

// RunFlux runs the stand-in until the test ends.
func (h *Hub) RunFlux(flux Flux) {
	h.t.Helper()
	h.onTerminating([]Kind{HelmRelease, Kustomization, HelmChart}, flux.Delay, func(ctx context.Context, kind Kind, object *unstructured.Unstructured) {
		flux.finalize(ctx, h, kind, object)
	})
}

// finalize ignores errors. After a conflict the newer state is on its way, and an
// object that is never released keeps a test waiting, which reports it.
func (f Flux) finalize(ctx context.Context, h *Hub, kind Kind, object *unstructured.Unstructured) {
	suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	finalizers := object.GetFinalizers()
	switch {
	case !slices.Contains(finalizers, FluxFinalizer):
		return
	case kind.Kind == HelmChart.Kind || suspended: // A suspended release leaves its chart behind.
	case !f.Reachable:
		return
	default:
		if path, _, _ := unstructured.NestedString(object.Object, "status", "helmChart"); path != "" {
			chart := h.Object(HelmChart, path)
			_ = chart.Client().Delete(ctx, chart.Name, metav1.DeleteOptions{})
		}
	}
	object.SetFinalizers(slices.DeleteFunc(finalizers, func(name string) bool { return name == FluxFinalizer }))
	_, _ = h.Client.Resource(kind.Resource()).Namespace(object.GetNamespace()).Update(ctx, object, metav1.UpdateOptions{})
}
