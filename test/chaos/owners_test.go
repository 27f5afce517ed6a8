//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

const priority = "open-cluster-management.io/cleanup-priority"

// family is an owner with its dependents.
type family struct {
	owner object
	// A registered owner waits for a webhook. One that abandons has a dependent with a finalizer
	// that no controller removes.
	registered, abandons bool
	// agents says how long the agent takes over the dependent of each wave that has one.
	agents     map[int]time.Duration
	dependents []object
}

func clusterNamed(name string) family {
	return family{owner: object{kind: lab.ManagedCluster, name: name}}
}

func tenantNamed(name string) family { return family{owner: object{kind: lab.Tenant, name: name}} }

func (m family) isTenant() bool { return m.owner.kind.Kind == lab.Tenant.Kind }

// churn gives one name to one owner after another, until enough says so. Both hubs
// use the same names.
func (f *fleet) churn(ctx context.Context, number int, random *rand.Rand, enough func() bool) error {
	name := fmt.Sprint("cluster-", number)
	m := clusterNamed(name)
	m.registered, m.abandons = number%8 == 1, number%8 == 5
	if number%4 == 3 {
		m = tenantNamed(name)
	}
	// An owner that is not waited for is never the last, so its successor must finish.
	for hasty, fresh := false, true; hasty || fresh || !enough(); {
		hasty = random.IntN(8) == 0
		halted, err := f.work(ctx, func(ctx context.Context) error {
			if fresh {
				if err := f.createNamespace(ctx, name); err != nil {
					return err
				}
			}
			return f.live(ctx, m, random, hasty)
		})
		if err != nil {
			return fmt.Errorf("hub %s: %w", f.name, err)
		}
		fresh = halted
	}
	return nil
}

// live is one owner's life. A hasty one is forced out in the middle of its cleanup.
func (f *fleet) live(ctx context.Context, m family, random *rand.Rand, hasty bool) error {
	m.agents = map[int]time.Duration{}
	for wave := range 3 {
		if random.IntN(4) == 0 {
			m.agents[wave] = upTo(random, 400*time.Millisecond)
		}
	}
	if m.abandons && random.IntN(4) == 0 {
		m.agents[1] = 3 * audit.ForceAfter // Its finalizer is still there when the other is forced.
	}
	straggles := m.isTenant() && !hasty && random.IntN(6) == 0
	if straggles {
		m.agents[0] = 3 * time.Second
	}
	if err := f.populate(ctx, &m); err != nil {
		return err
	}
	sleep(ctx, upTo(random, time.Second))

	lost, err := f.deleteOnceWatched(ctx, m)
	switch {
	case err != nil:
		return err
	case hasty:
		sleep(ctx, upTo(random, 100*time.Millisecond))
		return f.release(ctx, m.owner)
	case straggles:
		err = f.straggle(ctx, m.owner)
	}
	if err = errors.Join(err, f.awaitCleanup(ctx, m, lost)); err == nil && !lost() {
		f.cleaned.Add(1)
	}
	return err
}

func (f *fleet) createNamespace(ctx context.Context, name string) error {
	_, err := f.create(ctx, object{kind: lab.Namespace, name: name}, nil)
	return err
}

// found is populate for a name that is new.
func (f *fleet) found(ctx context.Context, m *family) error {
	return errors.Join(f.createNamespace(ctx, m.owner.name), f.populate(ctx, m))
}

// populate creates an owner, and three waves of dependents.
func (f *fleet) populate(ctx context.Context, m *family) error {
	if err := f.createOwner(ctx, m); err != nil {
		return err
	}
	for wave, kind := range []lab.Kind{lab.AddOn, lab.Work, lab.Work} {
		annotations := map[string]string{priority: strconv.Itoa(wave * 10)}
		var finalizers []string
		if delay, found := m.agents[wave]; found {
			annotations[agentDelay], finalizers = fmt.Sprint(delay.Milliseconds()), []string{lab.AgentFinalizer}
		}
		if m.abandons && wave == 1 {
			finalizers = append(finalizers, audit.AbandonedFinalizer)
		}
		dependent := object{kind: kind, namespace: m.owner.name, name: fmt.Sprint("wave-", wave)}
		dependent, err := f.create(ctx, dependent, func(u *unstructured.Unstructured) {
			u.SetAnnotations(annotations)
			u.SetFinalizers(finalizers)
		})
		if err != nil {
			return err
		}
		m.dependents = append(m.dependents, dependent)
	}
	return nil
}

func (f *fleet) createOwner(ctx context.Context, m *family) (err error) {
	labels := map[string]string{}
	if m.registered {
		labels[registeredLabel] = "true"
	}
	if m.abandons {
		labels[abandonsLabel] = "true"
	}
	m.owner, err = f.create(ctx, m.owner, func(u *unstructured.Unstructured) { u.SetLabels(labels) })
	return err
}

// createLast adds a dependent of the last wave.
func (f *fleet) createLast(ctx context.Context, namespace string) (object, error) {
	last := object{kind: lab.Work, namespace: namespace, name: "last"}
	return f.create(ctx, last, func(u *unstructured.Unstructured) { u.SetAnnotations(map[string]string{priority: "100"}) })
}

func (f *fleet) awaitFinalizers(ctx context.Context, o object, count int) error {
	return until(ctx, func() error {
		if seen := f.cached(o); seen == nil || len(seen.Finalizers) < count {
			return fmt.Errorf("%s did not get %d finalizers", o, count)
		}
		return nil
	})
}

func (f *fleet) deleteOnceWatched(ctx context.Context, m family) (lost func() bool, _ error) {
	if m.isTenant() {
		err := until(ctx, func() (err error) {
			lost, err = f.memory.whileKnown(ctx, f.name, m.owner, func() error { return f.delete(ctx, m.owner) })
			return err
		})
		return lost, err
	}
	finalizers := 1
	if m.registered {
		finalizers++
	}
	if err := f.awaitFinalizers(ctx, m.owner, finalizers); err != nil {
		return nil, err
	}
	return never, f.delete(ctx, m.owner)
}

func never() bool { return false }

func (f *fleet) awaitCleanup(ctx context.Context, m family, lost func() bool) error {
	if m.isTenant() {
		return f.awaitGone(ctx, lost, m.dependents...)
	}
	return f.awaitGone(ctx, lost, m.owner) // It goes last, or the checker says so.
}

func (f *fleet) awaitGone(ctx context.Context, lost func() bool, objects ...object) error {
	return until(ctx, func() error {
		for _, o := range slices.Backward(objects) { // While the last is in the cache, this costs no request.
			if !lost() && !f.isGone(ctx, o) {
				return fmt.Errorf("a cleanup did not end: %s is still there", o)
			}
		}
		return nil
	})
}

// retire deletes an owner, and waits for its cleanup.
func (f *fleet) retire(ctx context.Context, m family) error {
	lost, err := f.deleteOnceWatched(ctx, m)
	if err != nil {
		return err
	}
	return f.awaitCleanup(ctx, m, lost)
}

// straggle adds a dependent after the owner has gone, which a fence should keep,
// and leaves the operator time to approve its deletion.
func (f *fleet) straggle(ctx context.Context, owner object) error {
	sleep(ctx, 2*time.Second)
	straggler, err := f.createLast(ctx, owner.name)
	if err != nil {
		return err
	}
	sleep(ctx, 4*time.Second)
	return f.delete(ctx, straggler) // A task that had ended before it came never sees it.
}
