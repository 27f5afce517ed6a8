//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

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

// fleet deletes and re-creates one hub's clusters, and plays their agents.
type fleet struct {
	*lab.Hub
	name   string
	memory memory
	// cleaned counts the cleanups that were waited for and seen to end.
	cleaned *atomic.Int64
	caches  map[string]cache.Store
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
	t.Cleanup(func() { f.removeAll(t) })
	ctx := t.Context()
	var agents sync.WaitGroup
	informers := metadatainformer.NewSharedInformerFactory(metadata.NewForConfigOrDie(c.Config), 0)
	t.Cleanup(func() {
		informers.Shutdown()
		agents.Wait()
	})
	for _, kind := range append(lab.OCM, lab.Tenant) {
		informer := informers.ForResource(kind.Resource()).Informer()
		f.caches[kind.Kind] = informer.GetStore()
		agent := func(changed any) {
			if o := changed.(*metav1.PartialObjectMetadata); o.DeletionTimestamp != nil && slices.Contains(o.Finalizers, lab.AgentFinalizer) {
				agents.Go(func() {
					delay, _ := strconv.Atoi(o.Annotations[agentDelay])
					sleep(ctx, time.Duration(delay)*time.Millisecond)
					_ = f.release(ctx, object{kind, o.Namespace, o.Name, o.UID}) // It fails only when the test has ended.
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
	for _, kind := range append(lab.OCM, lab.Tenant) {
		for _, left := range f.List(kind, "") {
			o := object{kind, left.GetNamespace(), left.GetName(), left.GetUID()}
			lab.Check(t, errors.Join(f.delete(context.Background(), o), f.release(context.Background(), o)))
		}
	}
}

// churn gives one name to one owner after another, until enough says so. Both hubs
// use the same names.
func (f *fleet) churn(ctx context.Context, number int, random *rand.Rand, enough func() bool) error {
	kind, name := lab.ManagedCluster, fmt.Sprint("cluster-", number)
	if number%4 == 3 {
		kind = lab.Tenant
	}
	if _, err := f.create(ctx, object{kind: lab.Namespace, name: name}, nil); err != nil {
		return err
	}
	// An owner that is not waited for is never the last, so its successor must finish.
	for hasty := false; hasty || !enough(); {
		hasty = random.IntN(8) == 0
		if err := f.live(ctx, object{kind: kind, name: name}, random, hasty); err != nil {
			return fmt.Errorf("hub %s: %w", f.name, err)
		}
	}
	return nil
}

// live is one owner's life. A hasty one is forced out in the middle of its cleanup.
func (f *fleet) live(ctx context.Context, owner object, random *rand.Rand, hasty bool) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if owner, err = f.create(ctx, owner, nil); err != nil {
		return err
	}
	straggles := owner.kind.Kind == lab.Tenant.Kind && !hasty && random.IntN(6) == 0
	agent := upTo(random, 400*time.Millisecond)
	if straggles {
		agent = 3 * time.Second
	}
	all := []object{owner}
	for wave, kind := range []lab.Kind{lab.AddOn, lab.Work, lab.Work} {
		dependent, err := f.create(ctx, object{kind: kind, namespace: owner.name, name: fmt.Sprint("wave-", wave)}, func(u *unstructured.Unstructured) {
			u.SetAnnotations(map[string]string{priority: strconv.Itoa(wave * 10), agentDelay: fmt.Sprint(agent.Milliseconds())})
			if random.IntN(4) == 0 || straggles && wave == 0 {
				u.SetFinalizers([]string{lab.AgentFinalizer})
			}
		})
		if err != nil {
			return err
		}
		all = append(all, dependent)
	}
	sleep(ctx, upTo(random, time.Second))

	lost, err := f.deleteOnceWatched(ctx, owner)
	switch {
	case err != nil:
		return err
	case hasty:
		sleep(ctx, upTo(random, 100*time.Millisecond))
		return f.release(ctx, owner)
	case straggles:
		err = f.straggle(ctx, owner)
	case owner.kind.Kind == lab.ManagedCluster.Kind:
		all = all[:1] // It goes last, or the checker says so.
	}
	err = errors.Join(err, until(ctx, func() error {
		for _, o := range slices.Backward(all) { // While the last wave is in the cache, this costs no request.
			if !lost() && !f.isGone(ctx, o) {
				return fmt.Errorf("the cleanup after %s did not end: %s is still there", owner, o)
			}
		}
		return nil
	}))
	if err == nil && !lost() {
		f.cleaned.Add(1)
	}
	return err
}

const priority = "open-cluster-management.io/cleanup-priority"

func (f *fleet) deleteOnceWatched(ctx context.Context, owner object) (lost func() bool, _ error) {
	lost = func() bool { return false }
	err := until(ctx, func() (err error) {
		if owner.kind.Kind == lab.Tenant.Kind {
			lost, err = f.memory.whileKnown(ctx, f.name, owner, func() error { return f.delete(ctx, owner) })
			return err
		}
		if seen := f.cached(owner); seen == nil || len(seen.Finalizers) == 0 {
			return fmt.Errorf("%s got no finalizer", owner)
		}
		return f.delete(ctx, owner)
	})
	return lost, err
}

// straggle adds a dependent after the owner has gone, which a fence should keep,
// and leaves the operator time to approve its deletion.
func (f *fleet) straggle(ctx context.Context, owner object) error {
	sleep(ctx, 2*time.Second)
	straggler, err := f.create(ctx, object{kind: lab.Work, namespace: owner.name, name: "straggler"}, func(u *unstructured.Unstructured) {
		u.SetAnnotations(map[string]string{priority: "100"})
	})
	if err != nil {
		return err
	}
	sleep(ctx, 4*time.Second)
	return f.delete(ctx, straggler) // A task that had ended before it came never sees it.
}

// create returns the new object, or the one that an earlier owner left under its name.
func (f *fleet) create(ctx context.Context, o object, edit func(*unstructured.Unstructured)) (object, error) {
	content := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(o.kind.Base), &content.Object); err != nil {
		return o, err
	}
	content.SetGroupVersionKind(o.kind.Resource().GroupVersion().WithKind(o.kind.Kind))
	if content.SetName(o.name); edit != nil {
		edit(content)
	}
	client := f.Client.Resource(o.kind.Resource()).Namespace(o.namespace)
	err := until(ctx, func() error {
		created, err := client.Create(ctx, content, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			created, err = client.Get(ctx, o.name, metav1.GetOptions{})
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
		return unlessGone(o, f.Client.Resource(o.kind.Resource()).Namespace(o.namespace).Delete(ctx, o.name, *metav1.NewPreconditionDeleteOptions(string(o.uid))))
	})
}

// release takes every finalizer off.
func (f *fleet) release(ctx context.Context, o object) error {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "finalizers": null}}`, o.uid)
	return until(ctx, func() error {
		_, err := f.Client.Resource(o.kind.Resource()).Namespace(o.namespace).Patch(ctx, o.name, types.MergePatchType, patch, metav1.PatchOptions{})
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
	_, err := f.Client.Resource(o.kind.Resource()).Namespace(o.namespace).Get(ctx, o.name, metav1.GetOptions{})
	return err != nil && unlessGone(o, err) == nil
}
