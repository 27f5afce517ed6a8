package promises

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/test/lab"
)

// task is the part of the API's task that an upgrade must not change by itself.
type task struct {
	ID, Hub, Rule, Worker string
	Owner                 struct{ Resource, Name, UID string }
	Gone                  struct {
		Fence    string
		Inferred bool
	}
	State, Reason         string
	Changes, PlanCount    int
	Request               struct{ State, Reason, Digest string }
	Origin                struct{ ID, Batch, Actor string }
	SkippedBy, ApprovedBy string
	CreatedAt             string
}

func adminToken(t *testing.T, s *lab.Sexton) string {
	t.Helper()
	token, err := os.ReadFile(filepath.Join(s.DataDir, "admin.token"))
	lab.Check(t, err)
	return strings.TrimSpace(string(token))
}

func get(t *testing.T, s *lab.Sexton, path string) []byte {
	t.Helper()
	return []byte(s.Call(adminToken(t, s), http.MethodGet, path, "").Expect(http.StatusOK).Body)
}

func getTask(t *testing.T, s *lab.Sexton, id string) task {
	t.Helper()
	return decode[task](t, get(t, s, "/v1/tasks/"+id))
}

func listTasks(t *testing.T, s *lab.Sexton, query string) []task {
	t.Helper()
	return decode[struct{ Items []task }](t, get(t, s, "/v1/tasks?"+query)).Items
}

// waitTask waits until the owner's task is in a state. An empty reason is any. If the owner is gone
// it also waits until the task has taken that in, after which a finished task no longer changes.
func waitTask(t *testing.T, s *lab.Sexton, owner lab.Object, state, reason string) (found task) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the task of %s to be %s %s", owner, state, reason), func() bool {
		for _, listed := range listTasks(t, s, "name="+owner.Name) {
			if listed.Owner.UID == owner.UID && listed.Request.Digest == "" {
				found = getTask(t, s, listed.ID)
			}
		}
		if found.State != state || reason != "" && found.Reason != reason {
			return false
		}
		return found.Gone.Fence != "" || owner.Get() != nil
	})
	return found
}

// accepted is the answer to a maintenance request.
type accepted struct {
	ID     string
	Repeat bool
}

// requestState asks for a Hypervisor's maintenance state, with the host's name as the key.
func requestState(t *testing.T, s *lab.Sexton, host lab.Object, state string) lab.Answer {
	t.Helper()
	body := fmt.Sprintf(`{"resource": "hypervisor", "name": %q, "state": %q, "reason": "old", "batch": "CHG-42"}`,
		host.Name, state)
	return s.Call(adminToken(t, s), http.MethodPost, "/v1/maintenance", body, "Idempotency-Key", host.Name)
}

func requestTermination(t *testing.T, s *lab.Sexton, host lab.Object) accepted {
	t.Helper()
	return decode[accepted](t, []byte(requestState(t, s, host, "termination").Expect(http.StatusAccepted).Body))
}

func waitRequest(t *testing.T, s *lab.Sexton, request accepted, state, reason string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("the request to be %s %s", state, reason), func() bool {
		found := getTask(t, s, request.ID)
		return found.State == state && found.Reason == reason
	})
}
