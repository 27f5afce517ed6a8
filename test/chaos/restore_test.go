//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// restoration follows "Restoring a hub's etcd" in docs/guides/lifecycle.md. Besides whatever the fleet is
// in the middle of, it has an owner for each row of the table there.
type restoration struct {
	*world
	*fleet
	snapshot string
	// inUse is created since the snapshot, over a dependent that is older. The deleted ones are
	// deleted since. In the snapshot, terminating is just that, and gone still has its dependents.
	inUse, terminating, gone family
	deleted                  []family

	resume func() error
	goOn   func()
	// before and after hold the hub's objects on each side of the restore.
	before, after map[string]audit.Restored
}

func restoreEtcd(ctx context.Context, w *world, which int, _ *rand.Rand) error {
	r := &restoration{
		world: w, fleet: w.fleets[which], snapshot: filepath.Join(evidence, "etcd.db"), goOn: func() {},
		inUse: clusterNamed(lab.Name("in-use")), terminating: clusterNamed(lab.Name("terminating")),
		gone: tenantNamed(lab.Name("gone")), deleted: []family{clusterNamed(lab.Name("back")), tenantNamed(lab.Name("back"))},
	}
	r.inUse.registered, r.terminating.registered, r.deleted[0].registered = true, true, true
	defer func() { r.goOn() }()
	for _, step := range []func(context.Context) error{
		r.takeSnapshot, r.moveOn, r.pauseAndRestore, r.awaitStandstill, r.skipWhatIsInUse, r.resumeAndScan, r.deleteAgain,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stuck is an agent that takes longer than any run, so that a fault can release its object itself.
const stuck = 24 * time.Hour

func (r *restoration) takeSnapshot(ctx context.Context) error {
	err := r.createNamespace(ctx, r.inUse.owner.name)
	_, lastErr := r.createLast(ctx, r.inUse.owner.name)
	for i := range r.deleted {
		err = errors.Join(err, r.found(ctx, &r.deleted[i]))
	}
	for _, m := range []*family{&r.terminating, &r.gone} {
		m.agents = map[int]time.Duration{0: stuck}
		err = errors.Join(err, r.found(ctx, m))
		_, deleteErr := r.deleteOnceWatched(ctx, *m)
		err = errors.Join(err, deleteErr)
	}
	return errors.Join(err, lastErr, r.SaveEtcd(ctx, r.snapshot))
}

// moveOn does what the restore will undo.
func (r *restoration) moveOn(ctx context.Context) error {
	err := errors.Join(r.createOwner(ctx, &r.inUse), r.awaitFinalizers(ctx, r.inUse.owner, 2))
	for _, m := range []family{r.terminating, r.gone} {
		err = errors.Join(err, r.fleet.release(ctx, m.dependents[0]), r.awaitCleanup(ctx, m, never))
	}
	for _, m := range r.deleted {
		err = errors.Join(err, r.retire(ctx, m))
	}
	return err
}

func (r *restoration) pauseAndRestore(ctx context.Context) (err error) {
	if r.resume, err = r.pause(ctx, r.fleet, "etcd restore"); err != nil {
		return err
	}
	r.goOn = r.halt()
	if r.before, err = r.listAll(ctx); err != nil {
		return err
	}
	var at time.Time
	if err := r.RestoreEtcd(ctx, r.snapshot, func() { at = time.Now() }); err != nil {
		return err
	}
	r.after, err = r.listAll(ctx)
	r.notes.on(r.name, func(run *audit.Run) { run.Restores = append(run.Restores, audit.Restore{At: at, Objects: r.after}) })
	return err
}

func (r *restoration) listAll(ctx context.Context) (map[string]audit.Restored, error) {
	all := map[string]audit.Restored{}
	return all, until(ctx, func() error {
		for _, kind := range kinds {
			list, err := r.client(object{kind: kind}).List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			for _, o := range list.Items {
				all[string(o.GetUID())] = audit.Restored{Terminating: o.GetDeletionTimestamp() != nil, Finalizers: o.GetFinalizers()}
			}
		}
		return nil
	})
}

// awaitStandstill waits until the status shows nothing worse than the pause, and its counts stand still.
func (r *restoration) awaitStandstill(ctx context.Context) error {
	var last apiv1.HubStatus
	since := time.Now()
	return until(ctx, func() error {
		status, err := ask[apiv1.Status](ctx, r.world, "/v1/status", url.Values{"hub": {r.name}})
		if err != nil {
			return err
		}
		if last.Health != "paused" || !reflect.DeepEqual(status.Hubs[0].Rules, last.Rules) {
			since = time.Now()
		}
		if last = status.Hubs[0]; time.Since(since) < 5*time.Second {
			return fmt.Errorf("hub %s did not come to rest: it is %s: %q", r.name, last.Health, last.Problems)
		}
		return nil
	})
}

// skipWhatIsInUse skips each task of an owner that the restore took while it lived.
func (r *restoration) skipWhatIsInUse(ctx context.Context) error {
	var tasks []*apiv1.Task
	err := until(ctx, func() (err error) {
		tasks, err = r.unfinished(ctx, r.name)
		return err
	})
	if !slices.ContainsFunc(tasks, func(t *apiv1.Task) bool { return t.Owner.UID == string(r.inUse.owner.uid) }) {
		return errors.Join(err, fmt.Errorf("the status had come to rest before %s had a task", r.inUse.owner))
	}
	for _, t := range tasks {
		was, existed := r.before[t.Owner.UID]
		if _, kept := r.after[t.Owner.UID]; !existed || was.Terminating || kept {
			continue
		}
		err = errors.Join(err, until(ctx, func() error {
			_, err := apiv1.Post[*apiv1.Task](ctx, r.api(), "/v1/tasks/"+t.ID+"/skip", apiv1.None{})
			if err != nil { // Skipping one task may have ended another.
				if now, _ := ask[*apiv1.Task](ctx, r.world, "/v1/tasks/"+t.ID, nil); now != nil && now.State.Ended() {
					return nil
				}
			}
			return err
		}))
	}
	return err
}

func (r *restoration) resumeAndScan(context.Context) error {
	if err := r.resume(); err != nil {
		return err
	}
	r.goOn()
	config := lab.WriteFile(r.t, "sexton.yaml", "version: 1\n"+edition{}.rules(r.receiver.keys))
	found, err := lab.Run([]string{"KUBECONFIG=" + r.AdminKubeconfig()}, "scan", "--config", config, "--rule", "tenants")
	if _, orphans, _ := strings.Cut(found, "Orphans"); err == nil && !strings.Contains(orphans, r.gone.owner.name) {
		err = fmt.Errorf("the scan did not find what is back of %s:\n%s", r.gone.owner, found)
	}
	return err
}

// deleteAgain also ends the signals that are back, as their operator would.
func (r *restoration) deleteAgain(ctx context.Context) (err error) {
	for _, o := range r.gone.dependents {
		err = errors.Join(err, r.delete(ctx, o), r.fleet.release(ctx, o))
	}
	err = errors.Join(err, r.fleet.release(ctx, r.terminating.dependents[0]), r.awaitCleanup(ctx, r.terminating, never))
	for _, m := range r.deleted {
		err = errors.Join(err, r.retire(ctx, m))
	}
	for _, signal := range r.List(lab.Medik8sMaintenance, "") {
		if _, back := r.after[string(signal.GetUID())]; back {
			o := object{kind: lab.Medik8sMaintenance, name: signal.GetName(), uid: signal.GetUID()}
			err = errors.Join(err, r.delete(ctx, o), r.awaitGone(ctx, never, o))
		}
	}
	return err
}
