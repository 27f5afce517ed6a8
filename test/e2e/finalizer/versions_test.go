package finalizer

import (
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

// older is a kind as an earlier release defined it.
type older struct {
	kind     lab.Kind
	file     string
	versions []string
}

// install returns the kind in its stored version.
func (o older) install(t *testing.T, h *lab.Hub) lab.Kind {
	h.Install(lab.OlderFluxCRD(t, o.kind, o.file, o.versions...))
	o.kind.Version = o.versions[0]
	return o.kind
}

func TestOlderVersionsAndMissingKinds(t *testing.T) {
	bare := lab.NewCluster(t)
	clusters := older{lab.CAPICluster, "clusters-v1beta1.yaml", []string{"v1beta1"}}.install(t, bare.Use(t))
	charts := older{lab.HelmChart, "helmcharts-v1beta2.yaml", []string{"v1beta2", "v1beta1"}}

	finish := func(t *testing.T, h *lab.Hub, owner lab.Object, want ...string) {
		owner.Delete()
		s := h.Run(fluxRule(atOnce + ", live: delete, unpause: true"))
		s.WaitTask(owner, apiv1.Done, "")
		expectSteps(t, s.Receipts(owner), append(want, "unpause Cluster")...)
	}
	newOwner := func(h *lab.Hub) lab.Object { return h.Create(clusters, lab.Name("org")+"/prod", capiHeld, paused) }

	for _, releases := range []older{
		{lab.HelmRelease, "helmreleases-v2beta1.yaml", []string{"v2beta1"}},
		{lab.HelmRelease, "helmreleases-three-versions.yaml", []string{"v2", "v2beta1", "v2beta2"}},
	} {
		t.Run(releases.file, func(t *testing.T) {
			h := bare.Use(t)
			releaseKind, chartKind := releases.install(t, h), charts.install(t, h)
			owner := newOwner(h)
			release := h.Create(releaseKind, owner.Namespace+"/app", lab.FluxHeld, lab.FluxTarget(owner.Name))
			chart := h.Create(chartKind, "sources/"+owner.Namespace+"-app", lab.FluxHeld)
			release.Patch("status: {helmChart: sources/"+chart.Name+"}", "status")
			finish(t, h, owner, "delete HelmRelease", "suspend HelmRelease", "remove-finalizer HelmRelease!",
				"delete HelmChart", "remove-finalizer HelmChart!")
			lab.Gone(release, chart)
		})
	}
	for _, only := range []lab.Kind{lab.Kustomization, lab.HelmRelease} {
		t.Run("only "+only.Plural, func(t *testing.T) {
			h := bare.Use(t)
			crd, err := only.CRD()
			lab.Check(t, err)
			h.Install(crd)
			owner := newOwner(h)
			release := h.Create(only, owner.Namespace+"/app", lab.FluxHeld, lab.FluxTarget(owner.Name))
			finish(t, h, owner, "delete "+only.Kind, "suspend "+only.Kind, "remove-finalizer "+only.Kind+"!")
			lab.Gone(release)
		})
	}
}
