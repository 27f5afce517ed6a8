package recipes

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func testBackupBeforeWipe(t *testing.T, h *lab.Hub, r recipe) {
	service := lab.NewReceiver(t, http.StatusForbidden)
	url, secretFile, _ := strings.Cut(strings.TrimPrefix(service.Keys, "url: "), ", secretFile: ")
	s := r.with(t, "url", url).with(t, "secretFile", secretFile).run(h)
	deleteTenant := func(name string) (tenant, data lab.Object) {
		tenant = h.Create(lab.Tenant, name)
		data = h.Create(lab.Namespace, lab.Name("data"), lab.Label("example.com/tenant", name))
		tenant.WaitFinalizer("sexton.dev/backup")
		tenant.WaitFinalizer("sexton.dev/wipe")
		tenant.Delete()
		return tenant, data
	}

	prefix := lab.Name("acme")

	// Neither a backup that fails nor one that a person skips lets the wipe begin.
	refused, refusedData := deleteTenant(prefix + "-eu")
	failed := s.WaitTask(refused, apiv1.Dead, "")
	s.WaitTask(refused, apiv1.Waiting, "After")
	s.CLI("skip", failed.ID, "--yes")
	s.WaitTask(refused, apiv1.Held, "PredecessorSkipped")

	service.Answer(http.StatusAccepted)
	acme, data := deleteTenant(prefix)
	s.WaitTask(acme, apiv1.Waiting, "Accepted")
	s.WaitTask(acme, apiv1.Waiting, "After")
	lab.Untouched(data)

	service.Answer(http.StatusOK)
	data.WaitTerminating()
	if calls := service.Calls(http.StatusOK); len(calls) == 0 || calls[0].Event.Data.Object.UID != acme.UID {
		t.Fatalf("the wipe began without a signed call for the Tenant: %v", calls)
	}
	stillHeld(t, []string{"sexton.dev/wipe"}, acme)
	lab.Untouched(refusedData)
}
