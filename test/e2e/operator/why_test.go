package operator

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func TestWhyFollowsAClusterFromLiveToGone(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	owner := managed(h, lab.Finalizers("example.com/billing"))
	work := h.Create(lab.Work, owner.Name+"/shop", lab.Held)
	name := "managedcluster/" + owner.Name
	lab.Says(t, s.CLI("why", name), "is not being deleted", "nothing has started it", "$ sexton plan")

	owner.Delete()
	waiting := waitBlockedBy(s, owner, work)
	lab.Says(t, s.CLI("why", "mcl", owner.Name), "has been terminating for", "example.com/billing: another controller's",
		lab.OCMFinalizer+": Sexton's, by rule ocm", "task "+waiting.ID, "shop, terminating for", "held by "+lab.AgentFinalizer,
		"next attempt", "--finalizer example.com/billing --direct", "$ sexton release "+waiting.ID+" --finalizer "+lab.AgentFinalizer)
	why, err := apiv1.Get[apiv1.Why](context.Background(), s.API(), "/v1/why", url.Values{"task": {waiting.ID[:6]}})
	lab.Check(t, err)
	if why.Object.UID != owner.UID || why.Tree.Children[1].Children[0].Task != waiting.ID {
		t.Errorf("the task is not under its finalizer: %+v", why)
	}
	// No rule watches works, so the kubeconfig answers.
	lab.Says(t, s.CLI("why", "manifestwork/shop", "-n", owner.Name), "has been terminating", lab.AgentFinalizer)

	s.Stop()
	lab.Says(t, s.CLI("why", name), "has been terminating", "Sexton's, by rule ocm", "shop, terminating for", "sexton run --preset ocm")
	s.Start()

	work.Release()
	s.WaitTask(owner, apiv1.Done, "")
	owner.Release()
	waitFinished(s, owner)
	lab.Says(t, s.CLI("why", name), "is gone since", "task "+waiting.ID)
	h.Create(lab.ManagedCluster, owner.Name)
	lab.Says(t, s.CLI("why", name), "is not being deleted", "other objects of this name had 1 task")
	lab.Says(t, s.CLI("why", waiting.ID), "is gone", "a newer ManagedCluster has its name")
	lab.Says(t, s.CLI("why", "managedcluster/never"), "does not exist", "$ sexton scan")
	refuses(t, s.Env, "no task", "why", "zzzzzz")
	refuses(t, s.Env, `serves no type "managedclustr"`, "why", "managedclustr/x")
}

func TestWhyShowsErrorsAndNeverTakesOneForAbsence(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	owner, _ := withWork(h)
	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodDelete, "/work"))
	owner.Delete()
	failing := s.WaitTask(owner, apiv1.Retrying, "")
	lab.Says(t, s.CLI("why", failing.ID), "is retrying", "next attempt in", "sexton skip "+failing.ID, "$ sexton retry "+failing.ID)

	h.Gateway.Fail(http.StatusInternalServerError, lab.Match(http.MethodGet, "/managedclusters"))
	out := s.CLI("why", "managedcluster/"+owner.Name)
	if lab.Says(t, out, "could not be read", "task "+failing.ID); strings.Contains(out, "is gone") {
		t.Errorf("an error was taken for absence:\n%s", out)
	}
}

func TestWhyAdvisesNoReleaseThatWouldBeRefused(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run("", "--preset", "ocm")
	stuck := func(name string, parts ...string) string {
		h.Create(lab.Work, "refusals/"+name, parts...).Delete()
		return "manifestwork/" + name
	}
	plain := stuck("plain", lab.Held)
	advises := func(name, reason string) bool {
		out := s.CLI("why", name, "-n", "refusals")
		lab.Says(t, out, reason)
		return strings.Contains(out, "$ sexton release")
	}
	if !advises(plain, lab.AgentFinalizer) ||
		advises(stuck("protected", lab.Held, lab.Label("sexton.dev/protect", "true")), "forbids forcing it") ||
		advises(stuck("ours", lab.Finalizers("sexton.dev/old")), "no rule here acts on it") {
		t.Error("only the plain work can be released")
	}
	s.CLI("pause")
	lab.Eventually(t, "the pause to reach the hub, and the advice to go", func() bool { return !advises(plain, "") })
	advises(plain, "nothing can be forced now")
}

func TestAnAmbiguousNameIsRefused(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(`rules: [{name: apps, watch: {resources: [apps.example.com]}, gc: {targets: [{resource: secrets, name: "${owner.name}"}]}}]`)
	h.Create(lab.App, "east/shop")
	lab.Says(t, s.CLI("why", "app/shop"), "App east/shop")
	h.Create(lab.App, "west/shop")
	refuses(t, s.Env, "ambiguous", "why", "app/shop")
	refuses(t, s.Env, "ambiguous", "plan", "-c", s.ConfigFile, "app/shop")
	lab.Says(t, s.CLI("why", "app/shop", "-n", "west"), "App west/shop")
}
