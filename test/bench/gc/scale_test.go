package gc

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/test/lab"
)

// window is how long a resting process is observed.
const window = 20 * time.Second

func restart(s *lab.Sexton) time.Duration {
	s.Stop()
	started := time.Now()
	s.Start()
	return time.Since(started)
}

func BenchmarkIdleClusters(b *testing.B) {
	r := newRig(b)
	s := r.start()
	empty := residentMB(s)
	r.CreateMany(lab.ManagedCluster, 100_000, func(i int) (string, []string) {
		return fmt.Sprint("idle-", i), []string{lab.Finalizers(lab.OCMFinalizer), lab.Label("region", "eu"), lab.Label("tier", "prod")}
	})
	s.WaitInventory(r.Hub, lab.ManagedCluster)
	watching := residentMB(s)
	ready := restart(s)
	first := r.cleanUp(r.held(1, usual))
	r.settle(s)
	sent := requests(s)
	time.Sleep(window)
	report(b, map[string]float64{
		"MB": residentMB(s), "x-empty": residentMB(s) / empty, "peak-MB": s.PeakMB(), "before-restart-MB": watching,
		"requests": requests(s) - sent, "ready-s": ready.Seconds(), "first-cleanup-s": first.Seconds(),
	})
}

func BenchmarkStuckTasks(b *testing.B) {
	const stuck = 5000
	r := newRig(b)
	s := r.start()
	before := median(r.held(9, usual), r.cleanUp)

	name := func(i int) string { return fmt.Sprint("stuck-", i) }
	r.CreateMany(lab.Work, stuck, func(i int) (string, []string) { return name(i) + "/work", []string{lab.Held} })
	owners := r.CreateMany(lab.ManagedCluster, stuck, func(i int) (string, []string) { return name(i), []string{lab.Finalizers(lab.OCMFinalizer)} })
	lab.Check(b, lab.Parallel(stuck, func(i int) error { return remove(owners[i]) }))
	lab.EventuallyWithin(b, patience, "every task to wait", func() bool {
		return metric(s, `sexton_tasks{dry_run="false",hub="default",rule="ocm",state="waiting"}`, "#") == stuck
	})
	r.settle(s)
	sent, cpu := requests(s), cpuSeconds(s)
	time.Sleep(window)
	sent, cpu = requests(s)-sent, cpuSeconds(s)-cpu
	after := median(r.held(9, usual), r.cleanUp)

	// After a restart every task is looked at once, at a bounded pace. That is also
	// the work of one round of the fallback timers, which the window is too short for.
	restart(s)
	during := median(r.held(9, usual), r.cleanUp)
	r.settle(s)
	const fallback = 20 * 60
	report(b, map[string]float64{
		"idle-%cpu": 100 * cpu / window.Seconds(), "idle-requests/s": sent / window.Seconds(),
		"timers-%cpu": 100 * cpuSeconds(s) / fallback, "timers-requests/s": requests(s) / fallback, "MB": residentMB(s),
		"new-ms": after.Seconds() * 1000, "x-usual": after.Seconds() / before.Seconds(), "x-usual-after-restart": during.Seconds() / before.Seconds(),
	})
}

func BenchmarkLongLog(b *testing.B) {
	r := newRig(b)
	s := r.start()
	empty, notifiedOnEmpty := restart(s), r.firstNotification(s)
	s.Stop()
	fillLog(b, s.DataDir, 1_000_000)
	filled := time.Now()
	s.Start()
	r.cleanUp(r.held(1, usual)) // The worker has caught up with the log.
	ready := restart(s)

	time.Sleep(time.Until(filled.Add(time.Minute + time.Second)))
	r.cleanUp(r.held(1, usual))
	started := time.Now()
	recent := s.CLI("events", "--since", "1m")
	read := time.Since(started)
	if !strings.Contains(recent, "object.deleting") || strings.Contains(recent, "old-") {
		b.Errorf("not the last minute's events:\n%.2000s", recent)
	}
	resident, notified := residentMB(s), r.firstNotification(s)
	report(b, map[string]float64{
		"ready-s": ready.Seconds(), "x-empty": ready.Seconds() / empty.Seconds(), "since-s": read.Seconds(), "MB": resident,
		"notified-s": notified.Seconds(), "notified-x-empty": notified.Seconds() / notifiedOnEmpty.Seconds(),
	})
}

// firstNotification adds a notification, and returns the time from then until it has told of a cleanup.
func (r *rig) firstNotification(s *lab.Sexton) time.Duration {
	receiver, clusters := lab.NewReceiver(r.b, http.StatusOK), r.held(1, usual)
	started := time.Now()
	s.Reload(config + fmt.Sprintf("notifications: [{name: %s, %s, states: [done]}]\n", lab.Name("n"), receiver.Keys))
	s.WaitReady()
	r.cleanUp(clusters)
	lab.EventuallyWithin(r.b, patience, "the notification", func() bool { return len(receiver.Calls(http.StatusOK)) > 0 })
	defer s.Reload(config)
	return time.Since(started)
}

// fillLog writes the events of past cleanups straight into a stopped Sexton's store.
func fillLog(b *testing.B, dataDir string, count int) {
	store, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, JetStream: true, StoreDir: dataDir, JetStreamMaxStore: math.MaxInt64 / 4,
	})
	lab.Check(b, err)
	store.Start()
	defer store.WaitForShutdown()
	defer store.Shutdown()
	conn, err := nats.Connect("", nats.InProcessServer(store))
	lab.Check(b, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	lab.Check(b, err)
	kinds := []events.Type{
		events.TaskReceipts, events.ObjectDeleting, events.TaskPending, events.TaskReceipts,
		events.TaskWaiting, events.TaskReceipts, events.TaskDone, events.ObjectDeleted,
	}
	for i := range count {
		owner := events.Ref{Resource: lab.ManagedCluster.String(), Kind: lab.ManagedCluster.Kind, Name: fmt.Sprint("old-", i/len(kinds)), UID: strconv.Itoa(i / len(kinds))}
		event := events.New(kinds[i%len(kinds)], events.Data{
			Hub: "default", Object: &events.Object{Ref: owner}, Fence: time.Now(), Task: &events.Task{ID: owner.UID, Rule: "ocm"},
		}, strconv.Itoa(i))
		encoded, err := event.MarshalJSON()
		lab.Check(b, err)
		_, err = js.PublishAsync(event.Subject(), encoded, jetstream.WithStallWait(lab.Patience))
		lab.Check(b, err)
	}
	<-js.PublishAsyncComplete()
	stream, err := js.Stream(b.Context(), events.Stream)
	if lab.Check(b, err); stream.CachedInfo().State.Msgs < uint64(count) {
		b.Fatalf("the log holds only %d events", stream.CachedInfo().State.Msgs)
	}
}
