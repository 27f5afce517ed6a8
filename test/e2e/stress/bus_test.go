package stress

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/test/lab"
)

// guarded is a rule with a finalizer, for the Tenants that createGuarded makes.
const guarded = `rules:
  - name: guarded
    watch: {resources: [tenants.example.com], selector: guarded=yes}
    finalizer: sexton.dev/guarded
    gc: {targets: [{resource: configmaps, namespace: "${owner.name}"}]}
`

func createGuarded(h *lab.Hub, parts ...string) lab.Object {
	owner := h.Create(lab.Tenant, lab.Name("guarded"), append(parts, lab.Label("guarded", "yes"))...)
	owner.WaitFinalizer("sexton.dev/guarded")
	return owner
}

// annotations returns so many kilobytes of them, each small enough for an event to keep it.
func annotations(kilobytes int) (parts []string) {
	for i := range kilobytes {
		parts = append(parts, lab.Annotation(fmt.Sprint("note-", i), strings.Repeat("x", 1000)))
	}
	return parts
}

// cleanUp deletes a new owner with a dependent, and returns its finished task.
func cleanUp(h *lab.Hub, s *lab.Sexton, parts ...string) *apiv1.Task {
	owner := createGuarded(h, parts...)
	dependent := h.Create(lab.ConfigMap, owner.Name+"/dependent")
	owner.Delete()
	owner.WaitGone()
	lab.Gone(dependent)
	return s.WaitTaskThat(owner, "is done, with its owner gone", func(t *apiv1.Task) bool { return t.State == apiv1.Done && t.Gone != nil })
}

// checkUnharmed fails unless Sexton can be steered, and has had one connection to its bus all along.
func checkUnharmed(t *testing.T, s *lab.Sexton) {
	t.Helper()
	s.CLI("pause")
	s.CLI("resume")
	s.WaitReady()
	if status, said := s.Fetch("/healthz"); status != http.StatusOK || strings.Contains(s.Log(), "starting afresh") {
		t.Errorf("the bus was opened afresh, or is not alive: %d %s", status, said)
	}
}

// whileStopped stops Sexton, lets change write to the bus in its data folder, and starts it again.
func whileStopped(t *testing.T, s *lab.Sexton, change func(*bus.Bus)) {
	s.Stop()
	settings := bus.Settings{Replicas: 1, Retention: yamlfile.Duration{Duration: time.Hour}, MaxLogSize: 1 << 30}
	b, err := (&bus.Opener{Settings: settings, DataDir: s.DataDir}).Open(t.Context(), nil)
	lab.Check(t, err)
	change(b)
	b.Close()
	s.Start()
}

func TestTwentyViewersOfALargeLogHurtNothing(t *testing.T) {
	const viewers, logged = 20, 250
	h := cluster.Use(t)
	s := h.Run(guarded)
	whileStopped(t, s, func(b *bus.Bus) {
		data := events.Data{Hub: "default", Actor: "admin", Detail: strings.Repeat("x", 7<<20/logged)}
		lab.Check(t, lab.Parallel(logged, func(i int) error {
			return b.Publish(t.Context(), events.New(events.OperatorScan, data, fmt.Sprint(i)))
		}))
	})

	client, viewed := s.API(), make(chan error, 1)
	go func() {
		viewed <- lab.Parallel(viewers, func(int) error {
			read := 0
			err := apiv1.GetEach(t.Context(), client, "/v1/events", url.Values{}, func(event events.Event) error {
				if event.Type == events.OperatorScan {
					read++
				}
				return nil
			})
			if err == nil && read != logged {
				err = fmt.Errorf("a viewer got %d of %d events", read, logged)
			}
			return err
		})
	}()
	cleanUp(h, s)
	lab.Check(t, <-viewed)
	checkUnharmed(t, s)
}

func TestARestartWithManyLargeTasksHurtsNothing(t *testing.T) {
	const hubs, each = 10, 300
	h, config := cluster.Use(t), "hubs:\n"
	s := h.Run(guarded)
	model := cleanUp(h, s, annotations(15)...)
	for i := range hubs {
		config += fmt.Sprintf("  - {name: hub-%d, kubeconfig: %s}\n", i, h.Gateway.Kubeconfig)
	}
	whileStopped(t, s, func(b *bus.Bus) {
		s.Configure(config + guarded)
		ended, err := task.NewStore(b).Get(t.Context(), model.Hub, model.ID)
		lab.Check(t, err)
		if len(ended.Owner.Annotations) != 15 {
			t.Fatalf("the task has kept %d of its owner's annotations", len(ended.Owner.Annotations))
		}
		ended.Handled, ended.Lease = ended.Reopened, nil
		lab.Check(t, lab.Parallel(hubs*each, func(i int) error {
			copied := *ended
			copied.Hub, copied.ID = fmt.Sprint("hub-", i%hubs), task.IDOf(fmt.Sprint(i))
			return bus.NewTable[task.Record](b, bus.Tasks).Put(t.Context(), &task.Row{Key: task.Key(copied.Hub, copied.ID), Value: &copied})
		}))
	})

	status, err := apiv1.Get[apiv1.Status](t.Context(), s.API(), "/v1/status", nil)
	lab.Check(t, err)
	for _, hub := range status.Hubs {
		if done := hub.Rules[0].Tasks[apiv1.Done]; done != each || len(status.Hubs) != hubs {
			t.Errorf("%s, one of %d hubs, has %d ended tasks", hub.Name, len(status.Hubs), done)
		}
	}
	checkUnharmed(t, s)
}

func TestANameOf4100BytesHurtsNothing(t *testing.T) {
	binding := lab.RoleBinding
	binding.Base = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: none}"
	h, namespace, long := cluster.Use(t), lab.Name("long"), strings.Repeat("n", 4099)
	s := h.Run(`rules:
  - name: bindings
    watch: {resources: [rolebindings.rbac.authorization.k8s.io], selector: guarded=yes}
    finalizer: sexton.dev/guarded
    gc: {targets: [{resource: configmaps, namespace: "${owner.namespace}", matchLabels: {owner: "${owner.uid}"}}]}
`)
	unmatched := h.Create(binding, namespace+"/"+long+"a")
	matched := h.Create(binding, namespace+"/"+long+"b", lab.Label("guarded", "yes"))
	dependent := h.Create(lab.ConfigMap, namespace+"/dependent", lab.Label("owner", matched.UID))
	matched.WaitFinalizer("sexton.dev/guarded")

	// A restart must find both entries under the names that it lists.
	s.Stop()
	s.Start()
	unmatched.Delete()
	matched.Delete()
	s.WaitTask(matched, apiv1.Done, "")
	lab.Gone(matched, dependent)
	if deleted := s.WaitEvent(unmatched, events.ObjectDeleted).Data; deleted.Inferred || deleted.Object.Name != unmatched.Name {
		t.Errorf("the event has a name of %d bytes (inferred: %t)", len(deleted.Object.Name), deleted.Inferred)
	}
	checkUnharmed(t, s)
}
