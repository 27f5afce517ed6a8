package lifecycle

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

var record = flag.String("record", "", "write the data folder of this release to testdata/NAME.zip")

// The retention keeps the recorded events and ended tasks from ever expiring.
const fixtureConfig = "bus: {retention: 20000d}\nrules:\n" + tenantsRule + "    retry: {initial: 1ms, giveUpAfter: 1ms}\n"

// fixtureHub answers for the identity of a recorded folder's hub, which is long gone.
func fixtureHub(t *testing.T) *lab.Hub {
	h := cluster.Use(t)
	h.Gateway.Intercept(func(w http.ResponseWriter, r lab.Request, forward func()) {
		switch {
		case r.Is(http.MethodGet, "/namespaces/kube-system"):
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(`{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{"name":"kube-system","uid":"fixture"}}`))
		case r.Is(http.MethodDelete, "/undeletable"):
			http.Error(w, "injected fault", http.StatusInternalServerError)
		default:
			forward()
		}
	})
	return h
}

// TestRecordDataFolder is run by hand, once for each new format:
//
//	go test ./test/e2e/lifecycle -run RecordDataFolder -record format-2
func TestRecordDataFolder(t *testing.T) {
	if *record == "" {
		t.Skip("only with -record")
	}
	h := fixtureHub(t)
	s := h.Run(fixtureConfig)
	h.Create(lab.Tenant, "live").WaitFinalizer(ours)
	for _, c := range []struct {
		state     apiv1.State
		dependent string
		parts     []string
	}{{apiv1.Done, "c", nil}, {apiv1.Waiting, "c", []string{lab.Held}}, {apiv1.Dead, "undeletable", nil}} {
		h.Create(lab.ConfigMap, string(c.state)+"/"+c.dependent, c.parts...)
		owner := h.Create(lab.Tenant, string(c.state))
		owner.WaitFinalizer(ours)
		owner.Remove()
		s.WaitTaskThat(owner, "has settled", func(t *apiv1.Task) bool { return t.State == c.state && t.Gone != nil && t.Reason != "AwaitingWatcher" })
	}
	s.CLI("pause", "--reason", "recorded")
	s.Stop()
	s.Start()
	saved := map[string]string{"tasks.json": s.CLI("tasks", "-o", "json"), "events.jsonl": s.CLI("events", "-o", "jsonl")}
	s.Stop()

	for name, content := range saved {
		lab.Check(t, os.WriteFile(filepath.Join(s.DataDir, name), []byte(content), 0o600))
	}
	for _, name := range []string{"admin.token", "server.url", "lock"} {
		lab.Check(t, os.Remove(filepath.Join(s.DataDir, name)))
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	lab.Check(t, archive.AddFS(os.DirFS(s.DataDir)))
	lab.Check(t, archive.Close())
	lab.Check(t, os.WriteFile(filepath.Join("testdata", *record+".zip"), packed.Bytes(), 0o600))
}

func TestEveryReleasedDataFolderOpensWhole(t *testing.T) {
	fixtures, _ := filepath.Glob("testdata/*.zip")
	if len(fixtures) == 0 {
		t.Fatal("there is no recorded data folder")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) { testDataFolder(t, fixture) })
	}
}

func testDataFolder(t *testing.T, fixture string) {
	h := fixtureHub(t)
	s := h.Prepare(fixtureConfig)
	archive, err := zip.OpenReader(fixture)
	lab.Check(t, err)
	defer archive.Close()
	lab.Check(t, os.CopyFS(s.DataDir, archive))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()

	logged, err := os.ReadFile(filepath.Join(s.DataDir, "events.jsonl"))
	if lab.Check(t, err); !strings.HasPrefix(s.CLI("events", "-o", "jsonl"), string(logged)) {
		t.Error("the log does not start with what was recorded")
	}
	if status := s.CLI("status"); !strings.Contains(status, "(recorded)") {
		t.Errorf("the pause is lost:\n%s", status)
	}
	var recorded struct{ Items []apiv1.Task }
	listed, err := os.ReadFile(filepath.Join(s.DataDir, "tasks.json"))
	lab.Check(t, err)
	lab.Check(t, json.Unmarshal(listed, &recorded))
	if len(recorded.Items) != 3 {
		t.Fatalf("%d tasks were recorded", len(recorded.Items))
	}
	for _, before := range recorded.Items {
		owner := h.Object(lab.Tenant, before.Owner.Name)
		owner.UID = before.Owner.UID
		want := before.State
		if want == apiv1.Waiting {
			want = apiv1.Done // Its blocker is not on this cluster, so the task goes on to its end.
		}
		if after := s.WaitTask(owner, want, ""); after.ID != before.ID || after.Changes != before.Changes || !after.Gone.Fence.Equal(before.Gone.Fence) {
			t.Errorf("recorded: %+v\nnow: %+v", before, after)
		}
	}
	lab.Eventually(t, "the inventory to miss the owner that was live", func() bool {
		missed := s.Events("name=live&type=" + events.ObjectDeleted.Short())
		return len(missed) == 1 && missed[0].Data.Inferred
	})
}
