package production

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func removeStreams(t *testing.T, js jetstream.JetStream) {
	for _, name := range lab.Streams {
		lab.Check(t, js.DeleteStream(t.Context(), name))
	}
}

// snapshot is what "nats stream backup" keeps of one stream.
type snapshot struct {
	// description holds the stream's config and state.
	description []byte
	chunks      [][]byte
}

// request makes a request of JetStream's API, and returns the answer's body.
func request(t *testing.T, js jetstream.JetStream, subject string, body []byte) []byte {
	t.Helper()
	var reply *nats.Msg
	var err error
	// A subject that one node has just opened takes a moment to reach the others.
	lab.Eventually(t, "a responder for "+subject, func() bool {
		reply, err = js.Conn().Request(subject, body, lab.Patience)
		return !errors.Is(err, nats.ErrNoResponders)
	})
	lab.Check(t, err)
	var answer struct{ Error *jetstream.APIError }
	if json.Unmarshal(reply.Data, &answer) == nil && answer.Error != nil {
		t.Fatalf("%s: %v", subject, answer.Error)
	}
	return reply.Data
}

func backUp(t *testing.T, js jetstream.JetStream) map[string]snapshot {
	backup := map[string]snapshot{}
	for _, name := range lab.Streams {
		inbox, err := js.Conn().SubscribeSync(nats.NewInbox())
		lab.Check(t, err)
		var described struct {
			Config json.RawMessage `json:"config"`
			State  json.RawMessage `json:"state"`
		}
		lab.Check(t, json.Unmarshal(request(t, js, "$JS.API.STREAM.SNAPSHOT."+name, []byte(`{"deliver_subject": "`+inbox.Subject+`"}`)), &described))
		var taken snapshot
		taken.description, err = json.Marshal(described)
		lab.Check(t, err)
		for {
			chunk, err := inbox.NextMsg(lab.Patience)
			if lab.Check(t, err); len(chunk.Data) == 0 {
				break
			}
			if taken.chunks = append(taken.chunks, chunk.Data); chunk.Reply != "" {
				lab.Check(t, chunk.Respond(nil))
			}
		}
		backup[name] = taken
	}
	return backup
}

func restore(t *testing.T, js jetstream.JetStream, backup map[string]snapshot) {
	for name, taken := range backup {
		var accepted struct {
			Subject string `json:"deliver_subject"`
		}
		lab.Check(t, json.Unmarshal(request(t, js, "$JS.API.STREAM.RESTORE."+name, taken.description), &accepted))
		for _, chunk := range append(taken.chunks, nil) {
			request(t, js, accepted.Subject, chunk)
		}
	}
}

func TestRunningPartsRefillABusThatLostSomething(t *testing.T) {
	h, bus := cluster.Use(t), lab.NewNATSCluster(t, lab.CurrentNATS, 1)
	bus.Start()
	js, node := bus.Connect(bus.Credentials), bus.Nodes[0]
	parts := prepare(t, h, bus.Config(bus.Credentials), "run", "api")
	s, other := parts[0], parts[1]
	s.Start()
	backup, files := backUp(t, js), t.TempDir()
	asleep := func(during func()) func() {
		return func() {
			s.Signal(syscall.SIGSTOP)
			defer s.Signal(syscall.SIGCONT)
			during()
		}
	}
	for _, loss := range []struct {
		name   string
		happen func()
	}{
		{"an older backup", asleep(func() {
			node.Signal(syscall.SIGSTOP)
			lab.Check(t, os.CopyFS(files, os.DirFS(node.Store)))
			node.Signal(syscall.SIGCONT)
			removeStreams(t, js)
			restore(t, js, backup)
		})},
		{"removed streams", asleep(func() { removeStreams(t, js) })},
		{"streams that another part created anew", asleep(func() {
			removeStreams(t, js)
			other.Start()
			other.Stop()
		})},
		{"older files", func() {
			node.Wipe()
			js.Conn().Close()
			node.TurnAway()
			lab.Check(t, os.CopyFS(node.Store, os.DirFS(files)))
			node.Start()
		}},
	} {
		owner, work := blocked(h)
		s.WaitTask(owner, apiv1.Waiting, "")
		before := len(s.Log())
		loss.happen()
		// Which of its checks notices first is a race.
		lab.Eventually(t, "a fresh start after "+loss.name, func() bool { return strings.Contains(s.Log()[before:], "starting afresh from Kubernetes") })
		s.WaitReady()
		s.WaitTask(owner, apiv1.Waiting, "")
		work.Release()
		owner.WaitGone()
	}
	s.Stop()
}

func TestRestoreOfABackupOnAnotherCluster(t *testing.T) {
	h, first, second := cluster.Use(t), lab.NewNATSCluster(t, lab.CurrentNATS, 3), lab.NewNATSCluster(t, lab.CurrentNATS, 3)
	first.Start()
	second.Start()
	s := prepare(t, h, first.Config(first.Credentials), "run")[0]
	s.Start()
	tenant := h.Create(lab.Tenant, lab.Name("tenant"))
	settings := h.Create(lab.ConfigMap, tenant.Name+"/settings")
	s.WaitInventory(h, lab.Tenant)
	owner, work := blocked(h)
	waiting := s.WaitTask(owner, apiv1.Waiting, "")
	s.Stop() // JetStream's snapshot can lose a record that is rewritten meanwhile.
	backup := backUp(t, first.Connect(first.Credentials))
	s.Start()

	s.CLI("pause")
	h.WaitPauseCopied()
	s.Stop()
	first.Kill()
	tenant.Delete()
	h.Gateway.LoseHistory()
	js := second.Connect(second.Credentials)
	// A new cluster can place three replicas only when it has heard from each node.
	lab.Eventually(t, "the new cluster to form", func() bool {
		_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "probe", Replicas: 3})
		return err == nil
	})
	restore(t, js, backup)
	s = prepare(t, h, second.Config(second.Credentials), "run")[0]
	s.Start()

	if !s.WaitEvent(tenant, events.ObjectDeleted).Data.Inferred {
		t.Error("the deletion since the backup is not marked as inferred")
	}
	s.WaitTask(tenant, apiv1.Held, "Paused")
	lab.Untouched(settings)
	restored := s.WaitTaskThat(owner, "exists", func(*apiv1.Task) bool { return true })
	if !restored.CreatedAt.Equal(waiting.CreatedAt) {
		t.Errorf("the task of %s was not restored, but created anew at %s", waiting.CreatedAt, restored.CreatedAt)
	}
	if receipts := s.Receipts(owner); len(receipts) != 1 {
		t.Errorf("the restored receipts: %+v", receipts)
	}
	s.CLI("resume")
	work.Release()
	owner.WaitGone()
	settings.WaitGone()
}
