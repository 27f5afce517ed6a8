package stuck

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestAControllerIsStartedAndHeardBeforeItIsOverruled(t *testing.T) {
	h, u := use(t)
	app := h.Create(application, "argocd/by-url",
		lab.Finalizers("resources-finalizer.argocd.argoproj.io", "post-delete-finalizer.argocd.argoproj.io/cleanup"))
	app.Patch(`status: {conditions: [{type: DeletionError, message: "cluster \e[31medge\n not found"}]}`, "status")
	h.Create(lab.Event, "argocd/sync-failed", fmt.Sprintf(`{type: Warning, reason: SyncFailed, message: no route to host,
  involvedObject: {kind: Application, namespace: argocd, name: by-url, uid: %s}}`, app.UID))
	controller := h.Create(deployment, "argocd/argocd-application-controller", workload("argocd", 0))
	app.Delete()
	const why = "sexton why application/by-url -n argocd"

	answer := u.run(why)
	lab.Says(t, answer, "Argo CD's application controller; that seems to be down", "is scaled to 0",
		`condition DeletionError is True: cluster \x1b[31medge not found`, "warning SyncFailed", "no route to host")
	omits(t, answer, "sexton release", "\x1b")
	u.obey(answer)

	controller.Patch("status: {replicas: 1, readyReplicas: 1}", "status")
	h.Create(lease, "argocd/leader", fmt.Sprintf(
		"spec: {holderIdentity: argocd-application-controller-0_1, leaseDurationSeconds: 600, renewTime: %q}",
		time.Now().UTC().Format(metav1.RFC3339Micro)))
	answer = u.run(why)
	lab.Says(t, answer, "seems to be alive", "1 of 1 replica ready", "Lease argocd/leader was renewed", "$ kubectl logs",
		"last resort", "everything that the Application deployed", "$ sexton release", "$ sexton release")
	u.obey(answer)
	app.WaitGone()
}

func TestAPausedChildIsFound(t *testing.T) {
	h, u := use(t)
	h.Create(deployment, "capi-system/capi-controller-manager", workload("capi", 1)).
		Patch("status: {replicas: 1, readyReplicas: 1}", "status")
	owner := h.Create(lab.CAPICluster, "fleet/edge", lab.Finalizers(lab.CAPIFinalizer))
	child := h.Create(machine, "fleet/edge-0", ownedBy(owner), lab.Finalizers("machine.cluster.x-k8s.io"),
		lab.Annotation("cluster.x-k8s.io/paused", ""))
	owner.Delete()
	child.Delete()

	answer := u.run("sexton why cluster/edge -n fleet")
	lab.Says(t, answer, "Machine fleet/edge-0", "paused by the annotation", "waits for the end of its pause", "$ kubectl annotate")
	omits(t, answer, "sexton release")
	u.obey(answer)
	if len(child.Get().GetAnnotations()) > 0 {
		t.Error("the Machine is still paused")
	}
}

func TestAUserOfOneNamespaceGetsAnAnswerAndCommandsThatWork(t *testing.T) {
	h, u := use(t)
	app := h.Create(lab.App, "team/shop", lab.Held)
	app.Delete()
	h.Create(lab.Role, "team/edit", `rules: [{apiGroups: ["", example.com], resources: ["*"], verbs: ["*"]}]`)
	h.Create(lab.RoleBinding, "team/edit", `{roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edit},
  subjects: [{kind: User, name: dev}]}`)
	lab.Eventually(t, "the role to be in force", func() bool {
		_, err := u.try("kubectl get apps.example.com -n team --as dev")
		return err == nil
	})
	u.env = slices.DeleteFunc(u.env, func(variable string) bool { return strings.HasPrefix(variable, "KUBECONFIG=") })
	flags := " -n team --as dev --kubeconfig " + u.kubeconfig

	lab.Says(t, u.run("kubectl sexton scan"+flags), "1 object waits", "App team/shop", "no permission to read")
	u.run("kubectl config set-context --current --namespace team --kubeconfig " + u.kubeconfig)
	lab.Says(t, u.run("sexton scan --as dev --kubeconfig "+u.kubeconfig), "App team/shop", "only team was swept")
	answer := u.run("kubectl sexton why app/shop" + flags)
	lab.Says(t, answer, "App team/shop has been terminating", "is unknown", "Not read:", "no permission to read",
		"$ kubectl sexton release", "--as=dev")
	u.obey(answer)
	app.WaitGone()
}

func TestAServersTasksJoinWhatTheKubeconfigSees(t *testing.T) {
	h, u := use(t)
	s := h.Run("", "--preset", "ocm")
	owner := h.Create(lab.ManagedCluster, "prod-1")
	owner.WaitFinalizer(lab.OCMFinalizer)
	work := h.Create(lab.Work, "prod-1/shop", lab.Held)
	work.Patch(`status: {conditions: [{type: Available, status: Unknown, reason: Offline, message: the agent is silent,
  lastTransitionTime: "2026-01-01T00:00:00Z"}]}`, "status")
	owner.Delete()
	task := s.WaitTaskThat(owner, "waits for the work", func(task *apiv1.Task) bool {
		return task.State == apiv1.Waiting && len(task.Blockers) == 1 && !task.Blockers[0].Since.IsZero()
	})
	u.env = append(slices.Clone(s.Env), u.env...)

	// With no kubeconfig, the server answers from what its role may read.
	lab.Says(t, u.run("KUBECONFIG=/dev/null sexton why managedcluster/prod-1"), "task "+task.ID, "the agent is silent",
		"Not read:", "no permission to read", "$ sexton release "+task.ID)
	lab.Says(t, u.run("sexton why manifestwork/shop -n prod-1"),
		"on hub default", "task "+task.ID+" of rule ocm, for ManagedCluster prod-1, waits for it")

	answer := u.run("sexton why managedcluster/prod-1")
	lab.Says(t, answer, "Sexton's, by rule ocm", "task "+task.ID, "ManifestWork prod-1/shop", "the agent is silent",
		"$ sexton release "+task.ID)
	omits(t, answer, "Not read", "--direct", "skip")
	u.obey(answer)
	owner.WaitGone()
}

func TestAClusterPausedByItsSpecIsNotForcedWithTheOthers(t *testing.T) {
	h, u := use(t)
	for i := range 7 {
		h.Create(lab.CAPICluster, fmt.Sprintf("herd/c%d", i), lab.Held)
	}
	paused := h.Create(lab.CAPICluster, "herd/last", lab.Held, "spec: {paused: true}")
	deleteNamespace(h, "herd", finalizersRemain)

	answer := u.run("sexton why ns/herd")
	lab.Says(t, answer, "Cluster herd/last waits for the end of its pause")
	omits(t, answer, "--contents")
	lab.Says(t, u.run("sexton scan -n herd"), "7 objects wait for finalizer", "1 object waits for the end of its pause", "herd/last")

	finalizer := paused.Get().GetFinalizers()[0]
	lab.Says(t, u.run("sexton release ns/herd --direct --contents --finalizer "+finalizer), "Left alone", "herd/last", "it is paused")
	lab.Says(t, u.run("sexton release cluster/last -n herd --direct --finalizer "+finalizer), "It is paused", "herd/last: removed")
}
