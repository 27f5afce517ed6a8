package production

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/conf"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

// documented returns the permissions for the hub "eu" that docs/guides/bus.md prints.
func documented(t *testing.T) (publish, subscribe []string) {
	page, err := os.ReadFile(filepath.Join(lab.Root(), "docs", "guides", "bus.md"))
	lab.Check(t, err)
	_, block, _ := strings.Cut(string(page), "```conf\n")
	block, _, _ = strings.Cut(block, "```")
	parsed, err := conf.Parse(block)
	lab.Check(t, err)
	list := func(key string) (subjects []string) {
		for _, subject := range parsed["permissions"].(map[string]any)[key].([]any) {
			subjects = append(subjects, subject.(string))
		}
		return subjects
	}
	return list("publish"), list("subscribe")
}

func TestTheDocumentedPermissionsConfineAHubsParts(t *testing.T) {
	for name, program := range map[string]lab.NATSProgram{"oldest": lab.OldestNATS, "current": lab.CurrentNATS} {
		t.Run(name, func(t *testing.T) {
			h, bus := cluster.Use(t), lab.NewNATSCluster(t, program, 1)
			bus.Start()
			confined := bus.User(documented(t))
			// The other hub's kubeconfig does not exist here.
			hubs := fmt.Sprintf("hubs: [{name: eu, kubeconfig: %s}, {name: us, kubeconfig: elsewhere}]\n", h.Gateway.Kubeconfig)
			hubs += lab.NewKey(t).Config()
			api := lab.NewSexton(t, bus.Config(bus.Credentials)+rules+hubs, "api")
			parts := []*lab.Sexton{
				lab.NewSexton(t, bus.Config(confined)+rules+hubs, "watcher", "--hub", "eu"),
				lab.NewSexton(t, bus.Config(confined, "maxLogSize: 1Gi")+rules+hubs, "worker", "gc", "--hub", "eu"),
			}
			h.Grant(lab.Roles(t, "--config", api.ConfigFile, "--hub", "eu")...)
			parts[0].Launch()
			waitNotReady(t, parts[0], "first start a part that may create the streams")
			api.Start()
			parts[0].WaitReady()
			parts[1].Start()
			if !strings.Contains(parts[1].Log(), "may not change them") {
				t.Error("the worker did not warn that its settings are not the bus's")
			}

			owner, work := blocked(h)
			work.Release()
			owner.WaitGone()
			if undo := api.WaitTask(owner, apiv1.Done, "").Undo; undo == nil || undo.Extent != apiv1.UndoFull {
				t.Errorf("the confined worker has stored no copies: %+v", undo)
			}
			admin := bus.Connect(bus.Credentials)
			lab.Eventually(t, "the worker's acknowledgements", func() bool {
				queue, err := admin.Stream(t.Context(), "SEXTON_QUEUE")
				return err == nil && queue.CachedInfo().State.Msgs == 0
			})
			each(parts, (*lab.Sexton).Stop, func(s *lab.Sexton) {
				for line := range strings.Lines(s.Log()) {
					if strings.Contains(line, "Violation") && !strings.Contains(line, "STREAM.CREATE") && !strings.Contains(line, "STREAM.UPDATE") {
						t.Errorf("a permission is missing: %s", line)
					}
				}
			})
			checkOtherHubIsOutOfReach(t, admin, bus.Connect(confined, nats.CustomInboxPrefix("_INBOX.sexton.eu")))
		})
	}
}

func checkOtherHubIsOutOfReach(t *testing.T, admin, eu jetstream.JetStream) {
	conn := eu.Conn()
	// The server answers in order, so a refusal has arrived when the flush returns.
	wantRefused := func(subject string, err error) {
		lab.Check(t, err)
		if lab.Check(t, conn.Flush()); !strings.Contains(fmt.Sprint(conn.LastError()), fmt.Sprintf("%q", subject)) {
			t.Errorf("%s is not refused", subject)
		}
	}
	for subject := range strings.FieldsSeq(`
		sexton.log.us.owner.object_deleted.tenants.=.a
		sexton.queue.us.gc.id
		sexton.dead.us
		$KV.sexton-tasks.us.id
		$KV.sexton-snapshots.us.id.snapshot.0
		$KV.sexton-inventory.us.tenants.=.a
		$KV.sexton-state.us.brakes
		$JS.API.DIRECT.GET.KV_sexton-tasks.$KV.sexton-tasks.us.id
		$JS.API.DIRECT.GET.KV_sexton-tasks
		$JS.API.STREAM.MSG.GET.SEXTON_LOG
		$JS.API.CONSUMER.CREATE.KV_sexton-tasks.mine
		$JS.API.CONSUMER.CREATE.KV_sexton-tasks.mine.$KV.sexton-tasks.us.id
		$JS.API.CONSUMER.CREATE.KV_sexton-tasks.mine.$KV.sexton-tasks.*.id
		$JS.API.CONSUMER.CREATE.SEXTON_LOG.gc_eu.sexton.log.us.owner
		$JS.API.CONSUMER.CREATE.SEXTON_LOG.gc_us.sexton.log.eu.owner
		$JS.API.CONSUMER.NAMES.KV_sexton-tasks
		$JS.API.CONSUMER.LIST.KV_sexton-tasks
		$JS.API.CONSUMER.INFO.SEXTON_LOG.gc_us
		$JS.API.CONSUMER.MSG.NEXT.SEXTON_LOG.gc_us
		$JS.API.CONSUMER.MSG.NEXT.SEXTON_QUEUE.gc_us
		$JS.API.CONSUMER.DELETE.SEXTON_QUEUE.gc_us
		$JS.ACK.SEXTON_QUEUE.gc_us.1.1.1.1.0
		$JS.ACK._.account.SEXTON_QUEUE.gc_us.1.1.1.1.0
		$JS.API.STREAM.PURGE.SEXTON_QUEUE
		$JS.API.STREAM.DELETE.SEXTON_LOG
		$JS.API.STREAM.SNAPSHOT.SEXTON_LOG`) {
		wantRefused(subject, conn.Publish(subject, nil))
	}
	for _, subject := range []string{"sexton.log.us.>", "$KV.*.us.>", "_INBOX.>", "_INBOX.sexton.us.>", "_INBOX.sexton.eu=2Cus.>", "$JS.EVENT.>"} {
		_, err := conn.SubscribeSync(subject)
		wantRefused(subject, err)
	}

	// The page admits that names show. If they no longer do, it should say so.
	const theirs = "$KV.sexton-inventory.us.tenants.=.a"
	_, err := admin.Publish(t.Context(), theirs, nil)
	lab.Check(t, err)
	inventory, err := eu.Stream(t.Context(), "KV_sexton-inventory")
	lab.Check(t, err)
	info, err := inventory.Info(t.Context(), jetstream.WithSubjectFilter(theirs))
	if lab.Check(t, err); len(info.State.Subjects) != 1 {
		t.Error("another hub's names are hidden")
	}
}
