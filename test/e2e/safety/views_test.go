package safety

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

// These tests are about what Sexton takes from an open watch in place of a list.

// withAndWithoutWatch runs a test twice. The second time, the watches of a type open and then deliver nothing,
// as long as the test's interceptors are set through intercept.
func withAndWithoutWatch(t *testing.T, kind lab.Kind, test func(t *testing.T, h *lab.Hub, intercept func(lab.Interceptor))) {
	for name, silent := range map[string]bool{"live": false, "silent": true} {
		t.Run(name, func(t *testing.T) {
			h := cluster.Use(t)
			intercept := func(next lab.Interceptor) {
				h.Gateway.Intercept(func(w http.ResponseWriter, r lab.Request, forward func()) {
					if !silent || !r.Is("WATCH", "/"+kind.Plural) {
						next(w, r, forward)
						return
					}
					w.Header().Set("Content-Type", "application/json")
					_ = http.NewResponseController(w).Flush() // Sexton has gone.
					<-t.Context().Done()
				})
			}
			intercept(func(_ http.ResponseWriter, _ lab.Request, forward func()) { forward() })
			test(t, h, intercept)
		})
	}
}

// openWatches has a first cluster cleaned up, so that the watches of its targets are open for the next.
func openWatches(h *lab.Hub) {
	first := h.Managed()
	first.Delete()
	first.WaitGone()
}

func TestRule7ANewcomerDuringAWaveKeepsTheFinalizerOn(t *testing.T) {
	withAndWithoutWatch(t, lab.Work, func(t *testing.T, h *lab.Hub, intercept func(lab.Interceptor)) {
		s := h.Run(ocm)
		openWatches(h)
		owner := h.Managed()
		work := h.Create(lab.Work, owner.Name+"/work")
		arrive := sync.OnceValue(func() lab.Object { return h.Create(lab.Work, owner.Name+"/newcomer", lab.Held) })
		intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
			if r.Is(http.MethodDelete, "/work") {
				arrive()
			}
			forward()
		})
		owner.Delete()
		work.WaitGone()
		arrive().WaitTerminating()
		if owner.Get() == nil {
			t.Fatal("the owner went before the newcomer")
		}
		s.WaitTask(owner, apiv1.Waiting, "")
	})
}

func TestRule7ASharedListIsNewerThanTheDeletion(t *testing.T) {
	withAndWithoutWatch(t, lab.App, func(t *testing.T, h *lab.Hub, _ func(lab.Interceptor)) {
		const finalizer = "sexton.dev/tenants"
		s := h.Run(`rules: [{name: tenants, watch: {resources: [tenants.example.com]}, finalizer: ` + finalizer + `,
  gc: {targets: [{resource: apps.example.com, namespace: "*", where: 'object.?spec.?tenant.orValue("") == owner.name'}]}}]`)
		owners := h.CreateMany(lab.Tenant, 3, func(int) (string, []string) { return lab.Name("tenant"), []string{lab.Finalizers(finalizer)} })
		owner, others := owners[0], h.Create(lab.App, "default/others", "spec: {tenant: another}")
		for _, earlier := range owners[1:] {
			earlier.Delete()
			s.WaitTask(earlier, apiv1.Done, "")
		}
		app := h.Create(lab.App, "default/app", "spec: {tenant: "+owner.Name+"}", lab.Held)
		owner.Delete()
		task := s.WaitTaskThat(owner, "has run", func(t *apiv1.Task) bool { return t.State != apiv1.Pending })
		if task.State != apiv1.Waiting || owner.Get() == nil {
			t.Fatalf("the task is %s, though %s is there", task.State, app)
		}
		lab.Untouched(others)
	})
}

func TestLateArrivalsOfABurstAreCollected(t *testing.T) {
	withAndWithoutWatch(t, lab.Work, func(t *testing.T, h *lab.Hub, intercept func(lab.Interceptor)) {
		const count = 12
		s := h.Run(ocm)
		openWatches(h)
		owners := h.CreateMany(lab.ManagedCluster, count, func(int) (string, []string) {
			return lab.Name("cluster"), []string{lab.Finalizers(lab.OCMFinalizer)}
		})
		h.CreateMany(lab.Work, count, func(i int) (string, []string) { return owners[i].Name + "/work", nil })
		// Every task has found its works gone, and is about to let its owner go.
		var held sync.Map
		release := make(chan struct{})
		intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
			if r.Method == http.MethodPatch && strings.HasSuffix(r.Path, "/status") {
				held.Store(r.Path, true)
				select {
				case <-release:
				case <-t.Context().Done():
				}
			}
			forward()
		})
		lab.Check(t, lab.Parallel(count, func(i int) error { owners[i].Delete(); return nil }))
		lab.Eventually(t, "the tasks to finish together", func() bool {
			waiting := 0
			for range held.Range {
				waiting++
			}
			return waiting == count
		})
		late := h.CreateMany(lab.Work, count/2, func(i int) (string, []string) { return fmt.Sprint(owners[2*i].Name, "/late"), nil })
		close(release)
		for _, work := range late {
			work.WaitGone()
		}
		for _, owner := range owners {
			s.WaitTask(owner, apiv1.Done, "")
		}
	})
}
