package undo

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/nats-io/nats.go"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/test/lab"
)

// noise returns text that cannot be compressed by much.
func noise(size int) string {
	random := make([]byte, size*3/4)
	_, _ = rand.Read(random) // It never fails.
	return base64.StdEncoding.EncodeToString(random)
}

// byName matches the lists that copy one object.
func byName(pathSuffix string) func(lab.Request) bool {
	return func(r lab.Request) bool { return r.Is(http.MethodGet, pathSuffix) && r.Query.Has("fieldSelector") }
}

func TestAPlantedSecretIsNowhereInPlainText(t *testing.T) {
	s := newSite(t)
	s.Sexton = s.hub.Prepare(s.rule(lab.Secret), "--log-level", "debug")
	s.hub.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()
	planted := rand.Text() + rand.Text()
	encoded := base64.StdEncoding.EncodeToString([]byte(planted))
	owner := s.tenant("spec: {password: " + planted + "}")
	secret := s.hub.Create(lab.Secret, owner.Name+"/secret", "data: {password: "+encoded+"}",
		lab.Annotation("kubectl.kubernetes.io/last-applied-configuration", planted))
	done := s.cleanUp(owner)

	places := map[string]string{"the command's output": s.undo(done.ID), "the log": s.Log()}
	if field(secret, "data", "password") != encoded || field(owner, "spec", "password") != planted {
		t.Fatal("the secret has not come back")
	}
	for _, path := range []string{
		"/v1/tasks", "/v1/tasks/" + done.ID, "/v1/events", "/v1/status", "/v1/why?task=" + done.ID, "/v1/snapshots?task=" + done.ID, "/metrics",
	} {
		places[path] = s.Call(s.API().Token, http.MethodGet, path, "").Expect(http.StatusOK).Body
	}
	lab.Check(t, apiv1.GetEach(t.Context(), s.API(), "/v1/snapshots", url.Values{"task": {done.ID}}, func(item apiv1.SnapshotItem) error {
		if item.Part != nil {
			places["the parts"] += string(item.Part.Data)
			// Compression alone would hide the secret from a search too.
			_, err := age.Decrypt(bytes.NewReader(item.Part.Data), lab.NewKey(t))
			if _, locked := errors.AsType[*age.NoIdentityMatchError](err); !locked {
				t.Errorf("a part is not encrypted: %v", err)
			}
		}
		return nil
	}))
	expectText(t, places["the parts"], "age-encryption.org/v1")
	expectText(t, places["/metrics"], "\nsexton_snapshots_reach_seconds ", "\nsexton_snapshots_bytes ")
	key := s.CLI("snapshots", "key")
	expectText(t, key, "# public key: age1", "AGE-SECRET-KEY-1")
	s.Stop()
	lab.Check(t, filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, err := os.ReadFile(path)
			places[path] = string(content)
			return err
		}
		return err
	}))
	for place, content := range places {
		if strings.Contains(content, planted[:16]) || strings.Contains(content, encoded[:16]) {
			t.Errorf("the secret is in %s", place)
		}
		if strings.Contains(content, "AGE-SECRET-KEY-") != strings.HasSuffix(place, "snapshots.key") {
			t.Errorf("the key is in %s, or missing there", place)
		}
	}

	// The key is moved off the server, which goes on with its public half.
	s.CLI("snapshots", "key", "--delete", "--yes")
	s.Configure("snapshots: {recipients: [" + strings.Fields(key)[3] + "]}\n" + s.rule(lab.Secret))
	s.Start()
	again := s.cleanUp(owner.Again())
	expectText(t, s.undoFails(again.ID), "there is no key in", "--identity")
	expectText(t, s.undo(again.ID, "--identity", lab.WriteFile(t, "key", key)), "Restored 2,")
}

func TestAWrongKeyAndADamagedCopyAndAnExpiredOne(t *testing.T) {
	s, bus, key := newSite(t), lab.StartNATS(t), lab.NewKey(t)
	rule := s.rule(lab.ConfigMap, lab.Secret)
	s.start(bus.Config() + rule)
	expectText(t, s.CLI("status"), "Snapshots are off", "snapshots.recipients")
	expectText(t, s.undoFails(s.cleanUp(s.tenant()).ID), "cannot be undone: snapshots are off")
	s.Reload(bus.Config() + key.Config() + rule)
	lab.Eventually(t, "status to ask for a restart", func() bool { return strings.Contains(s.CLI("status"), "restart to take up snapshots") })
	s.Stop()
	s.Start()

	owner := s.tenant()
	lost, fine := s.hub.Create(lab.ConfigMap, owner.Name+"/lost"), s.hub.Create(lab.Secret, owner.Name+"/fine")
	done := s.cleanUp(owner)
	expectText(t, s.undoFails(done.ID, "--identity", lab.NewKey(t).File), "is the wrong one for these copies")
	expectText(t, s.undoFails(done.ID, "--identity", s.ConfigFile), "is not a file of age private keys")
	lab.Gone(owner)

	parts, err := lab.StoredParts(t.Context(), bus.JS, 1)
	lab.Check(t, err)
	first := parts[0].Msg
	first.Data[len(first.Data)/2] ^= 1
	_, err = bus.JS.PublishMsg(t.Context(), &nats.Msg{Subject: first.Subject, Header: first.Header, Data: first.Data})
	lab.Check(t, err)
	expectText(t, s.undoFails(done.ID, "--identity", key.File), "it is damaged", "Restored 2,")
	lab.Gone(lost)
	fine.Again()

	s.Stop()
	s.Configure(bus.Config() + key.Config("retention: 1s") + rule)
	s.Start()
	s.WaitTaskThat(owner, "has lost its copies", func(t *apiv1.Task) bool { return t.Undo != nil && t.Undo.Extent == apiv1.UndoNone })
	expectText(t, s.undoFails(done.ID, "--identity", key.File), "cannot be undone: its copies have expired")
}

func TestLargeObjectsAndAFullStore(t *testing.T) {
	s, bus, key := newSite(t), lab.StartNATS(t), lab.NewKey(t) // It takes messages of 1 MiB.
	s.start(bus.Config() + key.Config("maxSize: 16Mi") + s.rule(lab.App))
	fill := func(count int) (owner lab.Object, apps []lab.Object, content string) {
		owner, content = s.tenant(), noise(1_500_000)
		return owner, s.hub.CreateMany(lab.App, count, func(i int) (string, []string) {
			return fmt.Sprint(owner.Name, "/app-", i), []string{`{"spec": {"text": "` + content + `"}}`}
		}), content
	}
	older, _, _ := fill(4)
	olderTask := s.cleanUp(older)

	// These are more than a list keeps, so each is read by itself.
	owner, apps, content := fill(12)
	s.cleanUp(owner)
	if reads := s.hub.Gateway.Requests(byName("/apps")); len(reads) != len(apps) {
		t.Errorf("%d objects were read by name", len(reads))
	}
	expectText(t, s.undo("tenant/"+owner.Name, "--identity", key.File), "Restored 13, present 0, failed 0.")
	if field(apps[11], "spec", "text") != content {
		t.Error("the content has changed")
	}
	expectText(t, s.undoFails(olderTask.ID, "--identity", key.File), "the oldest copies of task "+olderTask.ID+" have expired")
}

func TestADeleteThatIsRefusedAgainAndAgainStoresNoMore(t *testing.T) {
	s, bus := newSite(t), lab.StartNATS(t)
	s.start(bus.Config() + lab.NewKey(t).Config() + s.rule(lab.ConfigMap))
	owner := s.tenant()
	s.hub.Create(lab.ConfigMap, owner.Name+"/data")
	s.hub.Gateway.Fail(http.StatusForbidden, lab.Match(http.MethodDelete, "/data"))
	owner.Delete()
	s.WaitTaskThat(owner, "has failed often", func(t *apiv1.Task) bool { return t.Attempts > 5 })
	// The first one also holds the owner.
	if parts, err := lab.StoredParts(t.Context(), bus.JS, 1); err != nil || len(parts) > 3 {
		t.Errorf("%d parts, %v", len(parts), err)
	}
}

func TestCopiesAreOfTheStoredVersion(t *testing.T) {
	s := newSite(t)
	s.hub = lab.NewCluster(t, lab.Tenant).Use(t) // Kubernetes' own controllers would fail on this type.
	kind := lab.Kind{Group: "converted.example.com", Version: "v1", Plural: "widgets", Kind: "Widget", Namespaced: true}
	crd := kind.StandIn()
	preferred := crd.Spec.Versions[0]
	preferred.Name, preferred.Storage = "v2", false
	crd.Spec.Versions = append(crd.Spec.Versions, preferred)
	broken := httptest.NewUnstartedServer(http.NotFoundHandler())
	broken.Config.ErrorLog = log.New(io.Discard, "", 0)
	broken.StartTLS()
	t.Cleanup(broken.Close)
	installed := s.hub.Install(crd)

	// This rule reads the preferred version, so the copy takes another read. While that fails, nothing is deleted.
	s.start(strings.Replace(s.rule(kind), "{resource:", "{where: object.spec.size == 3, resource:", 1))
	owner := s.tenant()
	widget := s.hub.Create(kind, owner.Name+"/widget", "spec: {size: 3}")
	s.hub.Gateway.Fail(http.StatusForbidden, byName("/v1/namespaces/"+owner.Name+"/widgets"))
	owner.Delete()
	expectText(t, s.WaitTask(owner, apiv1.Held, policy.NoSnapshot).Message, "no copy of "+widget.String()+" could be read", "injected fault")
	lab.Untouched(widget)
	s.hub.Gateway.Intercept(nil)
	owner.WaitGone()
	expectText(t, s.undo("tenant/"+owner.Name), "Restored 2,")

	// A rule that reads only metadata works, and is undone, while the conversion webhook is down.
	s.Reload(s.rule(kind))
	owner = owner.Again()
	owner.WaitFinalizer(s.finalizer)
	installed.Patch(fmt.Sprintf("spec: {conversion: {strategy: %s, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q}}}}",
		apiextensionsv1.WebhookConverter, broken.URL))
	defer installed.Patch("spec: {conversion: {strategy: None, webhook: null}}")
	kind.Version = "v2"
	lab.Eventually(t, "conversions to fail", func() bool {
		_, err := s.hub.Object(kind, owner.Name+"/widget").Client().Get(t.Context(), "widget", metav1.GetOptions{})
		return err != nil
	})
	expectText(t, s.undo(s.cleanUp(owner).ID), "Restored 2, present 0, failed 0.")
	if field(widget, "spec", "size") != "3" {
		t.Errorf("got %v", widget.Get())
	}
}
