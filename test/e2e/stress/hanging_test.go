package stress

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func webhookRule(name, keys string) string {
	return fmt.Sprintf("  - {name: %s, watch: {resources: [tenants.example.com], selector: rule=%[1]s}, "+
		"finalizer: sexton.dev/%[1]s, webhook: {%s}}\n", name, keys)
}

// deletedTenants returns terminating owners of a rule.
func deletedTenants(h *lab.Hub, rule string, count int) []lab.Object {
	owners := h.CreateMany(lab.Tenant, count, func(int) (string, []string) {
		return lab.Name(rule), []string{lab.Label("rule", rule), lab.Finalizers("sexton.dev/" + rule)}
	})
	for _, owner := range owners {
		owner.Delete()
	}
	return owners
}

// serveEndpoint returns the keys of an endpoint that this handler answers.
func serveEndpoint(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return fmt.Sprintf("url: %q, secretFile: %q", server.URL, lab.WriteFile(t, "secret", "c2VjcmV0"))
}

func TestAReceiverThatHangsKeepsNoOtherRuleWaiting(t *testing.T) {
	const moreThanTheSlots = 40
	var hanging atomic.Int32
	back := make(chan struct{})
	keys := serveEndpoint(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		hanging.Add(1)
		select {
		case <-back:
		case <-r.Context().Done():
		}
	})
	h, healthy := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	h.Run("rules:\n" + webhookRule("hangs", keys+", timeout: 10m") + webhookRule("answers", healthy.Keys))
	stalled := deletedTenants(h, "hangs", moreThanTheSlots)
	lab.Eventually(t, "every call to hang", func() bool { return hanging.Load() == moreThanTheSlots })
	deletedTenants(h, "answers", 1)[0].WaitGone()
	close(back)
	for _, owner := range stalled {
		owner.WaitGone()
	}
}

func TestDeletesThatHangKeepNoOtherOwnerWaiting(t *testing.T) {
	h := cluster.Use(t)
	s := h.Run(signedInRule)
	stalled, _ := signedInTenant(h)
	healthy, dependent := signedInTenant(h)
	h.CreateMany(lab.ConfigMap, 64, func(i int) (string, []string) { return fmt.Sprint(stalled.Name, "/c-", i), nil })
	hangs := func(r lab.Request) bool {
		return r.Method == http.MethodDelete && strings.Contains(r.Path, "/"+stalled.Name+"/")
	}
	_, release := h.Gateway.Hold(hangs)
	stalled.Delete()
	lab.Eventually(t, "the deletes to hang", func() bool { return len(h.Gateway.Requests(hangs)) >= 16 })
	healthy.Delete()
	healthy.WaitGone()
	lab.Gone(dependent)
	// Had one of them timed out and so made room, another would have been sent.
	if sent := len(h.Gateway.Requests(hangs)); sent != 16 {
		t.Errorf("%d deletes hang, where half of the 32 slots may", sent)
	}
	release()
	s.WaitTask(stalled, apiv1.Done, "")
}

// scriptedReceiver is a receiver that gives these answers, and then 200. Each asks for a wait of 2 s.
type scriptedReceiver struct {
	mu      sync.Mutex
	answers []int
	calls   []time.Time
	taken   map[string]bool
}

func (s *scriptedReceiver) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls = append(s.calls, time.Now()); len(s.calls) > len(s.answers) {
		s.taken[string(body)] = true
		return
	}
	w.Header().Set("Retry-After", "2")
	w.WriteHeader(s.answers[len(s.calls)-1])
}

// expect waits until so many different calls are taken. The gaps between the first calls must be at least these.
func (s *scriptedReceiver) expect(t *testing.T, taken int, gaps ...time.Duration) {
	t.Helper()
	lab.Eventually(t, "the calls", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.taken) == taken
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, least := range gaps {
		if gap := s.calls[i+1].Sub(s.calls[i]); gap < least {
			t.Errorf("call %d came %s after the one before, and not %s", i+2, gap, least)
		}
	}
}

func TestReceiversAreCalledAtTheirPaceAndA404LosesNothing(t *testing.T) {
	busy := &scriptedReceiver{answers: []int{http.StatusServiceUnavailable}, taken: map[string]bool{}}
	chat := &scriptedReceiver{answers: []int{http.StatusTooManyRequests, http.StatusNotFound}, taken: map[string]bool{}}
	h, healthy := cluster.Use(t), lab.NewReceiver(t, http.StatusOK)
	h.Run("retry: {initial: 10ms, max: 10ms}\n" +
		"notifications: [{name: chat, format: slack, states: [done], rules: [prompt], " + serveEndpoint(t, chat.serve) + "}]\n" +
		"rules:\n" + webhookRule("busy", serveEndpoint(t, busy.serve)) + webhookRule("prompt", healthy.Keys))
	owner := deletedTenants(h, "busy", 1)[0]
	deletedTenants(h, "prompt", 2)
	busy.expect(t, 1, 2*time.Second)
	chat.expect(t, 2, 2*time.Second, time.Second, time.Second)
	owner.WaitGone()
}
