//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/test/chaos/audit"
	"github.com/sexton-hq/sexton/test/lab"
)

// receiver is the outside system that the webhooks call. It takes its time over one call in eight.
type receiver struct {
	// keys are those of an endpoint that names it.
	keys    string
	failing atomic.Bool
}

func newReceiver(t *testing.T, n *notes) *receiver {
	const secret = "whsec_c2V4dG9uLWNoYW9zLXNpZ25pbmctc2VjcmV0"
	verifier, err := standardwebhooks.NewWebhook(secret)
	lab.Check(t, err)
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var event events.Event
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // Its sender was killed.
		}
		if err := json.Unmarshal(body, &event); err != nil || event.Data.Object == nil {
			t.Errorf("a webhook's body is no event about an object: %s", body)
			return
		}
		status := http.StatusOK
		if r.failing.Load() {
			status = http.StatusInternalServerError
		} else if rand.IntN(8) == 0 {
			status = http.StatusAccepted
		}
		call := audit.Call{
			Owner: event.Data.Object.UID, ID: request.Header.Get("webhook-id"),
			Signed: verifier.Verify(body, request.Header) == nil, Confirmed: status == http.StatusOK,
		}
		if event.Data.Maintenance != nil {
			call.State = event.Data.Maintenance.State
		}
		n.on(event.Data.Hub, func(run *audit.Run) {
			call.At = time.Now()
			run.Calls = append(run.Calls, call)
		})
		if status == http.StatusInternalServerError && rand.IntN(2) == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	r.keys = fmt.Sprintf("url: %q, secretFile: %q", server.URL, lab.WriteFile(t, "secret", secret))
	return r
}

func failReceiver(ctx context.Context, w *world, _ int, random *rand.Rand) error {
	w.receiver.failing.Store(true)
	sleep(ctx, upTo(random, 3*time.Second))
	w.receiver.failing.Store(false)
	return nil
}
