//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// approvable are the reasons for which the operator approves a task. Any other hold must pass by itself.
var approvable = []string{policy.Fenced, policy.BreakerOpen, "Inferred"}

// ask is a read that does not wait for an api which is frozen.
func ask[Answer any](ctx context.Context, w *world, path string, query url.Values) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return apiv1.Get[Answer](ctx, w.api(), path, query)
}

// operate plays the person who approves held tasks and closes breakers, until ctx ends. An approval
// comes a round after its task was first seen, so that the checker has a hold to judge.
func (w *world) operate(ctx context.Context) {
	seenAt, noted := map[string]time.Time{}, map[string]bool{}
	for ; ctx.Err() == nil; sleep(ctx, 500*time.Millisecond) {
		// The api may be down, and an approval that fails comes again.
		held, _ := ask[apiv1.TaskList](ctx, w, "/v1/tasks", url.Values{"state": {string(apiv1.Held)}})
		for _, t := range held.Items {
			key := t.ID + t.Reason
			switch {
			case !slices.Contains(approvable, t.Reason):
				continue
			case seenAt[key].IsZero():
				seenAt[key] = time.Now()
				continue
			case !noted[key]:
				noted[key] = true
				hold := audit.Hold{Span: audit.Span{From: seenAt[key], To: time.Now()}, Owner: t.Owner.UID, Reason: t.Reason}
				w.notes.on(t.Hub, func(run *audit.Run) { run.Holds = append(run.Holds, hold) })
			}
			approving, cancel := context.WithTimeout(ctx, 5*time.Second)
			approval := apiv1.Approval{Reason: t.Reason, Message: t.Message}
			_, _ = apiv1.Post[*apiv1.Task](approving, w.api(), "/v1/tasks/"+t.ID+"/approve", approval)
			cancel()
		}
		if breaker := w.openBreaker.Swap(nil); breaker != nil {
			closing, cancel := context.WithTimeout(ctx, 5*time.Second)
			_, _ = apiv1.Post[apiv1.Status](closing, w.api(), "/v1/resume", *breaker)
			cancel()
		}
	}
}

// sampleStatus notes each second whether each hub is green, and any open breaker, until ctx ends.
func (w *world) sampleStatus(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		asked := time.Now()
		status, _ := ask[apiv1.Status](ctx, w, "/v1/status", nil) // No answer is not green.
		for _, h := range status.Hubs {
			for rule := range h.Brakes.Breakers {
				w.openBreaker.Store(&apiv1.Scope{Hub: h.Name, Rule: rule})
			}
		}
		for _, f := range w.fleets {
			green := slices.ContainsFunc(status.Hubs, func(h apiv1.HubStatus) bool { return h.Name == f.name && h.OK })
			sample := audit.Sample{Span: audit.Span{From: asked, To: time.Now()}, Green: green}
			w.notes.on(f.name, func(run *audit.Run) { run.Samples = append(run.Samples, sample) })
		}
	}
}

// unsettled returns an error that describes each task which has not ended, and each hub that is not green.
func (w *world) unsettled(ctx context.Context) error {
	tasks, found := w.unfinished(ctx, everyHub)
	for _, t := range tasks {
		found = errors.Join(found, errors.New(describe(t)))
	}
	status, err := ask[apiv1.Status](ctx, w, "/v1/status", nil)
	for _, h := range status.Hubs {
		if !h.OK {
			found = errors.Join(found, fmt.Errorf("hub %s is %s: %q", h.Name, h.Health, h.Problems))
		}
	}
	return errors.Join(found, err)
}

func (w *world) unfinished(ctx context.Context, hub string) ([]*apiv1.Task, error) {
	query := url.Values{"state": {"pending,waiting,retrying,held,dead"}, "hub": {hub}}
	list, err := ask[apiv1.TaskList](ctx, w, "/v1/tasks", query)
	return list.Items, err
}

func describe(t *apiv1.Task) string {
	return fmt.Sprintf("task %s of rule %s on hub %s for %s (%s) is %s since %s: %s: %s", t.ID, t.Rule, t.Hub,
		t.Owner.Ref, t.Owner.UID, t.State, t.UpdatedAt.Format(time.TimeOnly), t.Reason, t.Message)
}

// pause pauses a hub. Both it and resume keep the whole bus from being lost until the hub's
// ConfigMap agrees, since that is all that a new bus has to go by.
func (w *world) pause(ctx context.Context, f *fleet, reason string) (resume func() error, _ error) {
	var end func()
	set := func(verb string, answered func()) error {
		w.intact.RLock()
		defer w.intact.RUnlock()
		// It waits for each answer: a request that was given up might still be carried out, after the next.
		err := until(ctx, func() error {
			_, err := apiv1.Post[apiv1.Status](ctx, w.api(), "/v1/"+verb, apiv1.Scope{Hub: f.name, Reason: reason})
			return err
		})
		if err != nil {
			return err
		}
		answered()
		return until(ctx, func() error { return f.showsPause(ctx, verb == "pause") })
	}
	err := set("pause", func() { end = w.notes.begin(f.name, pauses) })
	return func() error {
		end()
		return set("resume", func() {})
	}, err
}

func (f *fleet) showsPause(ctx context.Context, want bool) error {
	stored, err := f.client(object{kind: lab.ConfigMap, namespace: "kube-system"}).Get(ctx, brake.ConfigMap, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var brakes brake.State
	encoded, _, _ := unstructured.NestedString(stored.Object, "data", "brakes.json")
	if err := json.Unmarshal([]byte(encoded), &brakes); err != nil {
		return err
	}
	if _, paused := brakes.Pauses[apiv1.EveryRule]; paused != want {
		return fmt.Errorf("the hub's copy of the brakes still says %s", encoded)
	}
	return nil
}

func pauseHub(ctx context.Context, w *world, which int, random *rand.Rand) error {
	resume, err := w.pause(ctx, w.fleets[which], "chaos")
	if err != nil {
		return err
	}
	sleep(ctx, audit.Moment+2*time.Second+upTo(random, 3*time.Second))
	return resume()
}
