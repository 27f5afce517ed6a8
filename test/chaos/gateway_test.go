//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

func refuse(status int) func(context.Context, *world, int, *rand.Rand) error {
	return func(ctx context.Context, w *world, which int, random *rand.Rand) error {
		gateway, share := w.fleets[which].Gateway, random.Float64()
		gateway.Fail(status, func(lab.Request) bool { return rand.Float64() < share })
		sleep(ctx, upTo(random, time.Second))
		gateway.Intercept(nil)
		return nil
	}
}

// expireWatches ends the watches, and answers those that resume as a server does
// which no longer has their resourceVersion.
func expireWatches(ctx context.Context, w *world, which int, _ *rand.Rand) error {
	gateway := w.fleets[which].Gateway
	gateway.Intercept(func(out http.ResponseWriter, r lab.Request, forward func()) {
		if r.Method != "WATCH" {
			forward()
			return
		}
		out.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(out, `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure",`+
			` "code": 410, "reason": "Expired", "message": "too old resource version"}}`+"\n")
	})
	gateway.Cut()
	sleep(ctx, time.Second)
	gateway.Intercept(nil)
	return nil
}

func cut(_ context.Context, w *world, which int, _ *rand.Rand) error {
	w.fleets[which].Gateway.Cut()
	return nil
}

func stallWatches(ctx context.Context, w *world, which int, random *rand.Rand) error {
	defer w.fleets[which].Gateway.Freeze()()
	sleep(ctx, upTo(random, 4*time.Second))
	return nil
}

// forgetWatches stalls the open watches for as long as it takes Sexton to notice, and to clean up
// after an owner that only a watch could have told it of.
func forgetWatches(ctx context.Context, w *world, which int, _ *rand.Rand) error {
	f, m := w.fleets[which], tenantNamed(lab.Name("forgotten"))
	lost, thaw, err := f.deleteUnseen(ctx, &m, f.Gateway.FreezeOpen)
	defer thaw()
	if err != nil {
		return err
	}
	return f.awaitCleanup(ctx, m, lost)
}

// stallBeyondFence creates a dependent so long after its owner's unseen deletion that no fence may
// cover it. An agent keeps the task open until then.
func stallBeyondFence(ctx context.Context, w *world, which int, _ *rand.Rand) error {
	f, m := w.fleets[which], tenantNamed(lab.Name("stalled"))
	m.agents = map[int]time.Duration{0: stuck}
	lost, thaw, err := f.deleteUnseen(ctx, &m, f.Gateway.Freeze)
	defer thaw()
	if err != nil {
		return err
	}
	end := w.notes.begin(f.name, stops)
	sleep(ctx, audit.Fence+time.Second)
	late, err := f.createLast(ctx, m.owner.name)
	sleep(ctx, 2*time.Second)
	end()
	thaw()
	return errors.Join(err, f.release(ctx, m.dependents[0]), f.awaitGone(ctx, lost, append(m.dependents, late)...))
}

// deleteUnseen makes a tenant that Sexton knows of, and deletes it behind frozen watches.
func (f *fleet) deleteUnseen(ctx context.Context, m *family, freeze func() func()) (lost func() bool, thaw func(), _ error) {
	thaw = func() {}
	if err := f.found(ctx, m); err != nil {
		return nil, thaw, err
	}
	err := until(ctx, func() (err error) {
		lost, err = f.memory.whileKnown(ctx, f.name, m.owner, func() error {
			thaw = freeze()
			return f.delete(ctx, m.owner)
		})
		return err
	})
	return lost, thaw, err
}

// heat cleans up after an owner of which every object is written 20 times a second, and once more
// just ahead of each of Sexton's own writes. So no precondition on a version ever holds.
func heat(ctx context.Context, w *world, which int, _ *rand.Rand) error {
	f, m := w.fleets[which], clusterNamed(lab.Name("hot"))
	m.registered, m.abandons = true, true
	w.unmarked.RLock()
	defer w.unmarked.RUnlock()
	if err := f.found(ctx, &m); err != nil {
		return err
	}
	writing, stop := context.WithCancel(ctx)
	var writers sync.WaitGroup
	all := append([]object{m.owner}, m.dependents...)
	for _, o := range all {
		writers.Go(func() {
			for ; writing.Err() == nil && !f.touch(writing, o); sleep(writing, 50*time.Millisecond) {
			}
		})
	}
	f.Gateway.Intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
		path := strings.TrimSuffix(r.Path, "/status")
		for _, o := range all {
			inPlace := o.namespace == "" || strings.Contains(path, "/"+o.namespace+"/")
			if lab.Writes(r) && inPlace && strings.HasSuffix(path, "/"+o.name) {
				f.touch(writing, o)
			}
			if version, is := readForCopy(r, o); is {
				w.notes.on(f.name, func(run *audit.Run) { run.Fetched = append(run.Fetched, version) })
			}
		}
		forward()
	})
	err := f.retire(ctx, m)
	f.Gateway.Intercept(nil)
	stop()
	writers.Wait()
	return errors.Join(err, w.readMarks(ctx, f, m.owner))
}

// readForCopy reports whether a request asks for one version of the object, or a later one. The audit log has no reads.
func readForCopy(r lab.Request, o object) (_ audit.Version, is bool) {
	is = r.Method == http.MethodGet && strings.Contains(r.Path, "/"+o.namespace+"/") &&
		r.Query.Get("fieldSelector") == "metadata.name="+o.name && r.Query.Has("resourceVersionMatch")
	return audit.Version{UID: string(o.uid), ResourceVersion: r.Query.Get("resourceVersion")}, is
}

// touch writes an annotation that no rule reads, and reports whether the object is gone.
func (f *fleet) touch(ctx context.Context, o object) (gone bool) {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "annotations": {"example.com/beat": "%d"}}}`, o.uid, rand.Int())
	_, err := f.client(o).Patch(ctx, o.name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err != nil && unlessGone(o, err) == nil
}

// readMarks notes which receipts of an owner's tasks say that they deleted by UID alone.
func (w *world) readMarks(ctx context.Context, f *fleet, owner object) error {
	query := url.Values{"hub": {f.name}, "name": {owner.name}, "type": {events.TaskReceipts.Short()}}
	return until(ctx, func() error {
		return apiv1.GetEach(ctx, w.api(), "/v1/events", query, func(event events.Event) error {
			for _, receipt := range event.Data.Receipts {
				if receipt.ByUID {
					w.notes.on(f.name, func(run *audit.Run) { run.Marked = append(run.Marked, receipt.Target.UID) })
				}
			}
			return nil
		})
	})
}
