package stress

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// stallRig is a Sexton with a rule that has no finalizer, on a type that nothing else writes to.
type stallRig struct {
	*lab.Hub
	s                *lab.Sexton
	kind             lab.Kind
	owner, dependent lab.Object
}

func newStallRig(t *testing.T, kind string) stallRig {
	r := stallRig{Hub: cluster.Use(t)}
	r.kind = lab.Kind{Group: "stall.example.com", Version: "v1", Plural: strings.ToLower(kind) + "s", Kind: kind}
	r.Install(r.kind.StandIn())
	r.s = r.Run(fmt.Sprintf(`rules:
  - name: %s
    watch: {resources: [%s]}
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`, r.kind.Plural, r.kind))
	r.owner = r.Create(r.kind, lab.Name("stall"))
	r.dependent = r.Create(lab.ConfigMap, r.owner.Name+"/old")
	r.s.WaitInventory(r.Hub, r.kind)
	return r
}

func (r stallRig) waitStalled(t *testing.T) {
	lab.Eventually(t, "sexton to say that the watch has stalled", func() bool {
		status, problems := r.s.Fetch("/readyz")
		return status != http.StatusOK && strings.Contains(problems, "stalled")
	})
}

// Each case waits for the checks of a silent watch, so they wait together.
func TestSilentWatches(t *testing.T) {
	var cases sync.WaitGroup
	for name, run := range map[string]func(*testing.T){
		"what is created during a stall is behind the fence": stallKeepsNewerObjects,
		"the checkpoint stands still during a stall":         stallStopsTheCheckpoint,
		"a dead watch is reopened, and its history read":     stallIsReopened,
		"a watch that is never answered shows":               unansweredWatchShows,
		"the checkpoint of a quiet type goes on":             quietTypeIsNoStall,
	} {
		cases.Go(func() { t.Run(name, run) })
	}
	cases.Wait()
}

func stallKeepsNewerObjects(t *testing.T) {
	r := newStallRig(t, "Frozen")
	thaw := r.Gateway.Freeze()
	r.owner.Delete()
	r.waitStalled(t)
	newer := r.Create(lab.ConfigMap, r.owner.Name+"/new")
	if status, _ := r.s.Fetch("/healthz"); status != http.StatusOK {
		t.Errorf("a stalled watch fails liveness with %d", status)
	}
	thaw()

	r.s.WaitTask(r.owner, apiv1.Held, policy.Fenced)
	lab.Gone(r.dependent)
	lab.Untouched(newer)
	r.s.WaitReady()
}

func stallStopsTheCheckpoint(t *testing.T) {
	r := newStallRig(t, "Late")
	thaw := r.Gateway.Freeze()
	r.owner.Delete()
	deleted := time.Now()
	r.Gateway.SkewClock(time.Hour) // So the stall lasts an hour.
	r.waitStalled(t)
	thaw()

	if fence := r.s.WaitEvent(r.owner, events.ObjectDeleted).Data.Fence; fence.After(deleted.Add(time.Minute)) {
		t.Errorf("the owner was deleted at %s, and the fence is %s", deleted, fence)
	}
}

func stallIsReopened(t *testing.T) {
	r := newStallRig(t, "Dropped")
	r.Gateway.FreezeOpen()
	orphan := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
	lab.Check(t, r.owner.Client().Delete(context.Background(), r.owner.Name, orphan))
	r.owner.Release()

	r.s.WaitTask(r.owner, apiv1.Skipped, policy.CascadeOrphan)
	lab.Untouched(r.dependent)
	r.s.WaitReady()
}

func unansweredWatchShows(t *testing.T) {
	r := newStallRig(t, "Unanswered")
	thaw, answering := r.Gateway.FreezeOpen(), make(chan struct{})
	answer := sync.OnceFunc(func() { close(answering) })
	defer answer()
	r.Gateway.Intercept(func(_ http.ResponseWriter, request lab.Request, forward func()) {
		if request.Method == "WATCH" {
			<-answering
		}
		forward()
	})
	r.owner.Delete()
	r.s.WaitHealth("away", "stalled")
	answer()
	thaw()
	r.dependent.WaitGone()
}

func quietTypeIsNoStall(t *testing.T) {
	r := newStallRig(t, "Quiet")
	r.Gateway.SkewClock(time.Hour)
	quietUntil := time.Now().Add(time.Hour - time.Second)
	lab.Eventually(t, "the checkpoint to follow the clock", func() bool {
		status, err := apiv1.Get[apiv1.Status](context.Background(), r.s.API(), "/v1/status", nil)
		return err == nil && len(status.Hubs[0].Watches) == 1 && status.Hubs[0].Watches[0].At.After(quietUntil)
	})
	if strings.Contains(r.s.Log(), "stalled") {
		t.Error("a quiet watch was taken for a stalled one")
	}
	r.s.Kill()
	r.owner.Delete()
	r.Gateway.LoseHistory()
	r.s.Start()

	if deleted := r.s.WaitEvent(r.owner, events.ObjectDeleted).Data; !deleted.Inferred || deleted.Fence.Before(quietUntil) {
		t.Errorf("the owner was there at %s, and the fence is %s (inferred: %t)", quietUntil, deleted.Fence, deleted.Inferred)
	}
}
