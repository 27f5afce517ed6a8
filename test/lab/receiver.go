package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sexton-hq/sexton/events"
)

// SecretPath is the path of a Receiver's URL, which nothing may show.
const SecretPath = "/hooks/T0P-5ECRET"

const receiverSecret = "whsec_c2V4dG9uLWxhYi1zaWduaW5nLXNlY3JldA=="

// Receiver is an outside system that takes webhooks.
type Receiver struct {
	// Keys are those of an endpoint that names it, for a YAML map in braces.
	Keys string

	mu     sync.Mutex
	status int
	calls  []Delivery
}

// Delivery is one call to a Receiver.
type Delivery struct {
	Path, ID, Body string
	// Event is set if the body is one, and is correctly signed.
	Event  events.Event
	Status int
}

// NewReceiver starts a receiver that answers with this status, until the test ends.
func NewReceiver(t T, status int) *Receiver {
	verifier, err := standardwebhooks.NewWebhook(receiverSecret)
	Check(t, err)
	r := &Receiver{status: status}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		call := Delivery{Path: request.URL.Path, ID: request.Header.Get("webhook-id"), Body: string(body), Status: r.status}
		if verifier.Verify(body, request.Header) == nil {
			_ = json.Unmarshal(body, &call.Event) // It stays unset.
		}
		if r.calls = append(r.calls, call); r.status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/elsewhere")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(r.status)
	}))
	t.Cleanup(server.Close)
	r.Keys = fmt.Sprintf("url: %q, secretFile: %q", server.URL+SecretPath, WriteFile(t, "secret", receiverSecret+"\n"))
	return r
}

// Answer sets the status from now on. With 0 the receiver is down, and hangs up.
func (r *Receiver) Answer(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

// Calls returns the calls that got this status.
func (r *Receiver) Calls(status int) []Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(call Delivery) bool { return call.Status != status })
}

// WaitEvent waits until a signed event of this type, from this rule, has got a 200.
func (r *Receiver) WaitEvent(t T, kind events.Type, rule string) (found events.Event) {
	t.Helper()
	Eventually(t, "a signed "+kind.Short()+" of "+rule, func() bool {
		return slices.ContainsFunc(r.Calls(http.StatusOK), func(call Delivery) bool {
			found = call.Event
			return found.Type == kind && found.Data.Task.Rule == rule
		})
	})
	return found
}
