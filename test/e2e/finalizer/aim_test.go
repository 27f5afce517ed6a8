package finalizer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

func aimedBy(ref, name string) string {
	return fmt.Sprintf("spec: {kubeConfig: {%s: {name: %s}}}", ref, name)
}

func TestAReleaseThatIsAimedElsewhereIsNotTakenForALocalOne(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce + ", live: delete, includeLabelled: true"))
	owner := workload(h, capiHeld)
	labelled := lab.Label("cluster.x-k8s.io/cluster-name", owner.Name)
	byConfigMap := h.Create(lab.HelmRelease, owner.Namespace+"/a", labelled, aimedBy("configMapRef", "other"))
	bySecret := h.Create(lab.HelmRelease, owner.Namespace+"/b", labelled, aimedBy("secretRef", "other-admin"))
	local := h.Create(lab.HelmRelease, owner.Namespace+"/c", labelled)
	owner.Delete()

	done := s.WaitTask(owner, apiv1.Done, "")
	lab.Untouched(byConfigMap, bySecret)
	lab.Gone(local)
	expectKept(t, done, byConfigMap, bySecret)
	expectMentions(t, done.Kept[0].Detail+done.Kept[1].Detail, "flux.kubeconfigConfigMaps", "flux.kubeconfigSecrets")
}

func TestTheNamesOfAClustersKubeconfigsAreTemplates(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce + `, live: delete, kubeconfigSecrets: ["${owner.name}-kubeconfig", "${owner.name}-user-kubeconfig"],
    kubeconfigConfigMaps: ["${owner.name}-identity"]`))
	owner := workload(h)
	eks := h.Create(lab.CAPICluster, owner.Namespace+"/eks")
	h.Create(lab.CAPICluster, owner.Namespace+"/eks-user")
	taken := []lab.Object{
		h.Create(lab.HelmRelease, owner.Namespace+"/a", aimedBy("secretRef", owner.Name+"-user-kubeconfig")),
		h.Create(lab.HelmRelease, owner.Namespace+"/b", aimedBy("configMapRef", owner.Name+"-identity")),
	}
	ofEither := h.Create(lab.HelmRelease, owner.Namespace+"/c", aimedBy("secretRef", "eks-user-kubeconfig"))
	owner.Delete()
	eks.Delete()

	s.WaitTask(owner, apiv1.Done, "")
	lab.Gone(taken...)
	expectKept(t, s.WaitTask(eks, apiv1.Done, ""), ofEither)
	lab.Untouched(ofEither)
}

func TestAScanInventsNoClusterFromASecondKubeconfig(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(""))
	living := workload(h)
	h.Create(lab.HelmRelease, living.Namespace+"/a", aimedBy("secretRef", living.Name+"-user-kubeconfig"))
	h.Create(lab.HelmRelease, living.Namespace+"/b", lab.FluxTarget("missing"))
	said, _ := lab.Run(s.Env, "scan", "--config", s.ConfigFile) // These roles cannot read every type.
	if strings.Contains(said, living.Name+"-user") || !strings.Contains(said, living.Namespace+"/missing") {
		t.Errorf("the scan says:\n%s", said)
	}
}

func TestAPausedClusterKeepsItsLiveReleases(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(fluxRule(atOnce + ", live: delete"))
	owner := workload(h, capiHeld, paused)
	live, liveChart := h.CreateFluxRelease(owner, "live", owner.Namespace)
	terminating, chart := stuck(h, owner, "terminating")
	owner.Delete()
	terminating.WaitGone()
	chart.WaitGone()
	waitBlockedBy(s, owner, policy.ClusterPaused, live)
	lab.Untouched(live, liveChart)

	// A move by hand ends by forcing the paused Cluster out.
	owner.Release()
	held := s.WaitTask(owner, apiv1.Held, policy.DeletedWhilePaused)
	lab.Untouched(live, liveChart)
	s.CLI("approve", held.ID, "--yes")
	live.WaitGone()
}
