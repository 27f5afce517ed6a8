package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/task"
)

// The two kinds of NodeMaintenance.
var (
	Medik8sMaintenance = Kind{Group: "nodemaintenance.medik8s.io", Version: "v1beta1", Plural: "nodemaintenances", Kind: "NodeMaintenance"}
	NvidiaMaintenance  = Kind{Group: "maintenance.nvidia.com", Version: "v1alpha1", Plural: "nodemaintenances", Kind: "NodeMaintenance", Namespaced: true}
)

// MaintenanceState returns a Hypervisor's spec.maintenance.
func (o Object) MaintenanceState() string {
	o.hub.t.Helper()
	state, _, _ := unstructured.NestedString(o.Get().Object, "spec", "maintenance")
	return state
}

// WaitMaintenanceState waits until a Hypervisor has this state.
func (o Object) WaitMaintenanceState(state string) {
	o.hub.t.Helper()
	Eventually(o.hub.t, o.String()+" to be in the state "+state, func() bool { return o.MaintenanceState() == state })
}

// WaitRequest waits until the task at a request's URL is in this state, for this reason.
func (s *Sexton) WaitRequest(url string, state task.State, reason string) (found *task.Task) {
	s.t.Helper()
	Eventually(s.t, url+" to be "+string(state)+" "+reason, func() bool {
		var err error
		found, err = apiv1.Get[*task.Task](context.Background(), s.API(), url, nil)
		return err == nil && found.State == state && found.Reason == reason
	})
	return found
}

// Answer is what the API said.
type Answer struct {
	Status int
	Header http.Header
	Body   string

	t T
}

// Call sends a request as an outside system would. headers are names and values in turn.
func (s *Sexton) Call(token, method, path, body string, headers ...string) Answer {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	Check(s.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	Check(s.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	Check(s.t, err)
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(content), t: s.t}
}

// Expect stops the test unless the answer has this status, and says all these things.
// A refusal must be a problem document.
func (a Answer) Expect(status int, says ...string) Answer {
	a.t.Helper()
	said := a.Body
	if a.Status >= http.StatusBadRequest {
		var problem struct{ Detail string }
		if json.Unmarshal([]byte(a.Body), &problem) != nil || a.Header.Get("Content-Type") != "application/problem+json" {
			a.t.Fatalf("%d is no problem document: %s", a.Status, a.Body)
		}
		said = problem.Detail
	}
	if a.Status != status || slices.ContainsFunc(says, func(part string) bool { return !strings.Contains(said, part) }) {
		a.t.Fatalf("got %d %s\nwant %d with %q", a.Status, a.Body, status, says)
	}
	return a
}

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
