package recipes

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var application = lab.Kind{Group: "argoproj.io", Version: "v1alpha1", Plural: "applications", Kind: "Application", Namespaced: true}

func testArgoCD(t *testing.T, h *lab.Hub, r recipe) {
	const credentials = "T0P-5ECRET"
	finalizers := []string{"resources-finalizer.argocd.argoproj.io", "post-delete-finalizer.argocd.argoproj.io/cleanup"}
	secret := func(name, kind, data string) lab.Object {
		return h.Create(lab.Secret, name, lab.Label("argocd.argoproj.io/secret-type", kind), "stringData: {"+data+"}")
	}
	app := func(name, destination string) lab.Object {
		return h.Create(application, name, lab.Finalizers(finalizers...), "spec: {destination: {"+destination+"}}")
	}
	runBy := func(controllerNamespace string, app lab.Object) lab.Object {
		app.Patch(fmt.Sprintf("status: {controllerNamespace: %s}", controllerNamespace), "status")
		return app
	}

	edge := secret("argocd/cluster-edge", "cluster", "name: edge, server: 'https://edge.example.com', config: "+credentials)
	nameless := secret("argocd/cluster-nameless", "cluster", "server: 'https://nameless.example.com/'")
	own := secret("argocd/cluster-own", "cluster", "name: hub, server: 'https://kubernetes.default.svc'")
	moved := secret("argocd/cluster-moved", "cluster", "name: moved, server: 'https://moved.example.com'")
	back := secret("argocd/cluster-back", "cluster", "name: back, server: 'https://back.example.com'")
	repository := secret("argocd/repository-prod", "repository", "name: prod")
	misplaced := secret("team/cluster-prod", "cluster", "name: prod, server: 'https://prod.example.com'")
	secret("argocd/cluster-prod", "cluster", "name: prod, server: 'https://prod.example.com'")
	// Neither of these is the cluster "edge" of this Argo CD, so neither keeps its Applications.
	secret("argocd/repository-edge", "repository", "name: edge, server: 'https://edge.example.com'")
	secret("second-argocd/cluster-edge", "cluster", "name: edge, server: 'https://edge.example.com'")

	byURL := app("argocd/by-url", "server: 'https://edge.example.com'")
	freed := []lab.Object{
		byURL,
		app("argocd/by-name", "name: edge"),
		app("argocd/with-slash", "server: 'https://edge.example.com/'"),
		app("argocd/of-nameless", "name: '', server: 'https://nameless.example.com'"),
		runBy("argocd", app("team/elsewhere", "name: edge")),
	}
	held := []lab.Object{
		app("argocd/healthy", "name: prod"),
		app("argocd/healthy-by-url", "name: '', server: 'https://prod.example.com'"),
		app("argocd/local-by-url", "server: 'https://kubernetes.default.svc'"),
		app("argocd/local-by-name", "name: in-cluster"),
		app("argocd/moved-by-name", "name: moved"),
		app("argocd/moved-by-url", "server: 'https://moved.example.com'"),
		app("argocd/back-again", "name: back"),
		runBy("argocd", app("team/healthy-elsewhere", "name: prod")),
		runBy("second-argocd", app("second-argocd/of-another", "name: edge")),
	}
	longGone := app("argocd/long-gone", "server: 'https://scrapped.example.com'")
	s := r.with(t, "forceAfter", "1s").run(h)

	// The Secrets go first, and the tasks wait for someone to delete the Applications.
	deleteAll(repository, misplaced, own, edge, nameless, moved, back)
	for _, owner := range []lab.Object{edge, nameless, moved, back} {
		s.WaitTask(owner, apiv1.Waiting, "LiveObjects")
	}
	lab.Untouched(freed...)
	secret("argocd/cluster-moved-2", "cluster", "name: moved, server: 'https://moved.example.com/'")
	secret("argocd/cluster-back", "cluster", "name: back, server: 'https://back.example.com'")
	deleteAll(held...)
	deleteAll(freed...)

	s.WaitTask(edge, apiv1.Done, "Released")
	s.WaitTask(nameless, apiv1.Done, "Released")
	s.WaitTask(moved, apiv1.Done, "Released")
	// An attempt that is under way when the Secret returns finds the Application claimed. A later one is superseded.
	s.WaitTaskThat(back, "has ended", func(task *apiv1.Task) bool {
		return task.State == apiv1.Done || task.Reason == "Superseded"
	})
	lab.Gone(freed...)
	stillHeld(t, finalizers, held...)
	hasNoTask(t, s, repository, misplaced, own)
	shown := s.CLI("events", "-o", "json") + s.CLI("tasks", "-o", "json") + s.Log()
	lab.Says(t, shown, "https://edge.example.com")
	if strings.Contains(shown, credentials) || strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(credentials))) {
		t.Error("the cluster's credentials are in an event, a task or the log")
	}

	// A cluster that went before the rule came has no task, but scan and why lead to its Application.
	longGone.Delete()
	orphans := scanOrphans(t, s)
	lab.Says(t, orphans, "https://scrapped.example.com", longGone.String())
	omits(t, orphans, held...)

	env := adminEnv(t, s)
	answer, err := lab.Run(env, "why", "application/long-gone", "-n", "argocd")
	lab.Check(t, err)
	for line := range strings.Lines(answer) {
		if command, found := strings.CutPrefix(strings.TrimSpace(line), "$ sexton "); found {
			_, err := lab.RunWithInput("y\n", env, strings.Fields(command)...)
			lab.Check(t, err)
		}
	}
	lab.Gone(longGone)
}
