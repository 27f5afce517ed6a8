//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

const (
	// patience bounds one owner's life. It is half the timer on which a task
	// falls back, so a wake that is lost fails the run.
	patience = 10 * time.Minute
	// agentDelay is the annotation that says how many milliseconds the agent takes.
	agentDelay = "example.com/agent-delay"
)

// memory is what a fleet must know of the bus. A rule without a finalizer cleans up
// only after owners that the bus knew of, and only while the bus lasts.
type memory interface {
	// whileKnown calls do if the inventory has the owner, with no loss of the bus
	// in between. It returns a function that reports whether there has been one since.
	whileKnown(ctx context.Context, hub string, owner object, do func() error) (lost func() bool, err error)
}

// fleet makes and deletes one hub's objects, and plays their agents.
type fleet struct {
	*lab.Hub
	name   string
	memory memory
	// cleaned counts the cleanups that were waited for and seen to end.
	cleaned *atomic.Int64
	caches  map[string]cache.Store
	judge   func(audit.Run) audit.Report

	// working is held for reading by each agent's request and each piece of work, which ends
	// early when halted is closed.
	working sync.RWMutex
	halted  chan struct{}
}

// object is one of the fleet's objects.
type object struct {
	kind            lab.Kind
	namespace, name string
	uid             types.UID
}

func (o object) String() string {
	return fmt.Sprintf("%s %s (%s)", o.kind.Kind, cache.NewObjectName(o.namespace, o.name), o.uid)
}

func newFleet(t *testing.T, c *audited, cleaned *atomic.Int64) *fleet {
	f := &fleet{Hub: c.Use(t), name: c.name, cleaned: cleaned, caches: map[string]cache.Store{}}
	f.halted, f.judge = make(chan struct{}), c.judge(t)
	t.Cleanup(func() { f.removeAll(t) })
	ctx := t.Context()
	var agents sync.WaitGroup
	informers := metadatainformer.NewSharedInformerFactory(metadata.NewForConfigOrDie(c.Config), 0)
	t.Cleanup(func() {
		informers.Shutdown()
		agents.Wait()
	})
	for _, kind := range kinds {
		informer := informers.ForResource(kind.Resource()).Informer()
		f.caches[kind.Kind] = informer.GetStore()
		agent := func(changed any) {
			if o := changed.(*metav1.PartialObjectMetadata); o.DeletionTimestamp != nil && slices.Contains(o.Finalizers, lab.AgentFinalizer) {
				agents.Go(func() {
					delay, _ := strconv.Atoi(o.Annotations[agentDelay])
					sleep(ctx, time.Duration(delay)*time.Millisecond)
					f.working.RLock()
					defer f.working.RUnlock()
					f.letGo(ctx, object{kind, o.Namespace, o.Name, o.UID})
				})
			}
		}
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: agent, UpdateFunc: func(_, changed any) { agent(changed) }})
		lab.Check(t, err)
	}
	informers.Start(ctx.Done())
	return f
}

func (f *fleet) removeAll(t *testing.T) {
	for _, kind := range kinds {
		for _, left := range f.List(kind, "") {
			o := object{kind, left.GetNamespace(), left.GetName(), left.GetUID()}
			lab.Check(t, errors.Join(f.delete(context.Background(), o), f.release(context.Background(), o)))
		}
	}
}

// work runs a piece of work until it ends or the fleet is halted, and says which it was.
func (f *fleet) work(ctx context.Context, do func(context.Context) error) (halted bool, _ error) {
	f.working.RLock()
	defer f.working.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- do(ctx) }()
	select {
	case err := <-done:
		return false, err
	case <-f.halted:
		cancel()
		<-done
		return true, nil
	}
}

// halt breaks off all work, and keeps the fleet from any request until goOn is called.
func (f *fleet) halt() (goOn func()) {
	close(f.halted)
	f.working.Lock()
	f.halted = make(chan struct{})
	return sync.OnceFunc(f.working.Unlock)
}

func (f *fleet) client(o object) dynamic.ResourceInterface {
	return f.Client.Resource(o.kind.Resource()).Namespace(o.namespace)
}

// create returns the new object, or the one that is left under its name.
func (f *fleet) create(ctx context.Context, o object, edit func(*unstructured.Unstructured)) (object, error) {
	content := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(o.kind.Base), &content.Object); err != nil {
		return o, err
	}
	content.SetGroupVersionKind(o.kind.Resource().GroupVersion().WithKind(o.kind.Kind))
	if content.SetName(o.name); edit != nil {
		edit(content)
	}
	client := f.client(o)
	err := until(ctx, func() error {
		created, err := client.Create(ctx, content, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			created, err = client.Get(ctx, o.name, metav1.GetOptions{})
		}
		if err == nil && o.namespace == "" && created.GetDeletionTimestamp() != nil {
			return fmt.Errorf("%s %s, which a restore has left terminating, did not go", o.kind.Kind, o.name)
		}
		if err == nil {
			o.uid = created.GetUID()
		}
		return err
	})
	return o, err
}

func (f *fleet) delete(ctx context.Context, o object) error {
	return until(ctx, func() error {
		return unlessGone(o, f.client(o).Delete(ctx, o.name, *metav1.NewPreconditionDeleteOptions(string(o.uid))))
	})
}

// release takes every finalizer off.
func (f *fleet) release(ctx context.Context, o object) error {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "finalizers": null}}`, o.uid)
	return until(ctx, func() error {
		_, err := f.client(o).Patch(ctx, o.name, types.MergePatchType, patch, metav1.PatchOptions{})
		return unlessGone(o, err)
	})
}

// letGo takes the agent's finalizer off, which is the first, and leaves any other.
func (f *fleet) letGo(ctx context.Context, o object) {
	patch := fmt.Appendf(nil, `[{"op": "test", "path": "/metadata/uid", "value": %q},
		{"op": "test", "path": "/metadata/finalizers/0", "value": %q},
		{"op": "remove", "path": "/metadata/finalizers/0"}]`, o.uid, lab.AgentFinalizer)
	_ = until(ctx, func() error { // It fails only when the test has ended.
		_, err := f.client(o).Patch(ctx, o.name, types.JSONPatchType, patch, metav1.PatchOptions{})
		if apierrors.IsInvalid(err) {
			return nil
		}
		return unlessGone(o, err)
	})
}

// unlessGone drops the errors which say that the name has no object, or another.
// An API server that is starting also answers 404, but names no object.
func unlessGone(o object, err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && !apierrors.IsUnexpectedServerError(err) && refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Name == o.name &&
		(apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err)) {
		return nil
	}
	return err
}

func (f *fleet) cached(o object) *metav1.PartialObjectMetadata {
	item, _, _ := f.caches[o.kind.Kind].GetByKey(cache.NewObjectName(o.namespace, o.name).String())
	if seen, ok := item.(*metav1.PartialObjectMetadata); ok && seen.UID == o.uid {
		return seen
	}
	return nil
}

// isGone asks the server only when the cache, which may trail, has nothing.
func (f *fleet) isGone(ctx context.Context, o object) bool {
	if f.cached(o) != nil {
		return false
	}
	_, err := f.client(o).Get(ctx, o.name, metav1.GetOptions{})
	return err != nil && unlessGone(o, err) == nil
}
