package gc

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

var admissionWebhook = lab.Kind{
	Group: "admissionregistration.k8s.io", Version: "v1", Plural: "validatingwebhookconfigurations",
	Kind: "ValidatingWebhookConfiguration",
}

// tarpit is a server that answers nothing.
type tarpit struct {
	*httptest.Server
	open atomic.Int32
}

func newTarpit(b *testing.B) *tarpit {
	pit := &tarpit{}
	pit.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		pit.open.Add(1)
		defer pit.open.Add(-1)
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice a caller that gives up.
		select {
		case <-r.Context().Done():
		case <-b.Context().Done():
		}
	}))
	pit.Config.ErrorLog = log.New(io.Discard, "", 0)
	b.Cleanup(pit.Close)
	return pit
}

// compare times healthy cleanups one at a time: first as usual, and then once start has made something hang.
// The second series outlasts a timeout of 10 s, so it also meets the failures and their retries.
func (r *rig) compare(healthy []cluster, pit *tarpit, start func()) {
	const warmUp, usually = 3, 15
	median(healthy[:warmUp], r.cleanUp)
	usual := median(healthy[warmUp:warmUp+usually], r.cleanUp)
	start()
	lab.Eventually(r.b, "calls to hang", func() bool { return pit.open.Load() >= inFlight/2 })
	var slowest time.Duration
	var most int32
	beside := median(healthy[warmUp+usually:], func(one []cluster) time.Duration {
		took := r.cleanUp(one)
		slowest, most = max(slowest, took), max(most, pit.open.Load())
		return took
	})
	report(r.b, map[string]float64{
		"ms": beside.Seconds() * 1000, "usual-ms": usual.Seconds() * 1000, "x-usual": beside.Seconds() / usual.Seconds(),
		"slowest-ms": slowest.Seconds() * 1000, "hanging-calls": float64(most),
	})
}

// healthyCleanups leaves 45 for the series beside what hangs.
const healthyCleanups = 63

// BenchmarkHangingReceiver has one rule's webhook hang for 100 owners, beside another rule of the same worker.
func BenchmarkHangingReceiver(b *testing.B) {
	r, pit := newRig(b), newTarpit(b)
	pit.Start()
	rule := func(name, keys string) string {
		return fmt.Sprintf("  - {name: %s, watch: {resources: [%s], selector: rule=%[1]s}, finalizer: sexton.dev/%[1]s, "+
			"webhook: {%[3]s}}\n", name, lab.ManagedCluster, keys)
	}
	owners := func(rule string, count int) (clusters []cluster) {
		for _, owner := range r.CreateMany(lab.ManagedCluster, count, func(int) (string, []string) {
			return lab.Name(rule), []string{lab.Label("rule", rule)}
		}) {
			owner.WaitFinalizer("sexton.dev/" + rule)
			clusters = append(clusters, cluster{owner: owner})
		}
		return clusters
	}
	answers := lab.NewReceiver(b, http.StatusOK)
	r.startWith("rules:\n" + rule("answers", answers.Keys) +
		rule("hangs", fmt.Sprintf("url: %q, secretFile: %q", pit.URL, lab.WriteFile(b, "secret", "c2VjcmV0"))))
	stalled := owners("hangs", 100)
	r.compare(owners("answers", healthyCleanups), pit, func() {
		lab.Check(b, lab.Parallel(len(stalled), func(i int) error { return remove(stalled[i].owner) }))
	})
	if calls := len(answers.Calls(http.StatusOK)); calls != healthyCleanups || r.revision(stalled[0].owner) > 0 {
		b.Errorf("%d calls were confirmed, or an owner went without", calls)
	}
}

// BenchmarkHangingAdmission has the hub's admission hang on one cluster's 200 works, beside other clusters.
func BenchmarkHangingAdmission(b *testing.B) {
	r, pit := newRig(b), newTarpit(b)
	pit.StartTLS()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pit.Certificate().Raw})
	r.Create(admissionWebhook, "hangs", fmt.Sprintf(`webhooks: [{name: hangs.example.com, sideEffects: None,
  admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}, objectSelector: {matchLabels: {hangs: "true"}},
  rules: [{apiGroups: [%s], apiVersions: ["*"], resources: [%s], operations: [DELETE]}]}]`,
		pit.URL, base64.StdEncoding.EncodeToString(authority), lab.Work.Group, lab.Work.Plural))
	r.start()
	stalled := r.held(1, shape{works: 200, priorities: 1, parts: []string{lab.Label("hangs", "true")}})[0]
	r.compare(r.held(healthyCleanups, usual), pit, func() { lab.Check(b, remove(stalled.owner)) })
	lab.Untouched(stalled.waves[1]...)
}
