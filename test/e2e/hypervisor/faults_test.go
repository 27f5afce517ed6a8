package hypervisor

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

func (s *site) waitRetrying(owner lab.Object, cause string) {
	s.t.Helper()
	s.WaitTaskThat(owner, "retries for "+cause, func(t *apiv1.Task) bool { return t.State == apiv1.Retrying && strings.Contains(t.Message, cause) })
}

// rewrite has the answers to such requests replaced, keeping their headers.
func (s *site) rewrite(method, pathSuffix string, status int, body string) {
	s.cloud.Gateway.Intercept(func(r *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, pathSuffix) {
			return forward()
		}
		return cloudlab.Answer{Status: status, Body: []byte(body), Header: http.Header{"Openstack-Api-Version": {r.Header.Get("OpenStack-API-Version")}}}
	})
}

func TestAFaultIsNeverAbsence(t *testing.T) {
	s := newSite(t, "timeout: 3s")
	host, owner := s.stopped()
	s.cloud.StandIn.SetCellDown(true)
	owner.Patch(lab.Termination)
	owner.Delete()
	s.waitRetrying(owner, "the cell of host "+host.Name+" is down")
	expectText(t, owner.WaitCondition("Offboarded", "Offboarding").Message, "is down")

	for _, fault := range []struct {
		status      int
		body, cause string
	}{
		{401, "", "with a new token for cloud \"lab\""},
		{403, `{"forbidden": {"message": "Policy doesn't allow it."}}`, "Policy doesn't allow it."},
		{404, "no such page", "answered 404"},
		{503, "<html>", "Service Unavailable"},
		{200, "{}", "it has no services"},
		{200, `{"services": [`, "unexpected end"},
	} {
		s.rewrite(http.MethodGet, "/os-services", fault.status, fault.body)
		s.waitRetrying(owner, fault.cause)
	}
	s.cloud.Gateway.Intercept(func(_ *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
		answer := forward()
		answer.Header.Del("OpenStack-API-Version")
		return answer
	})
	s.waitRetrying(owner, "in version 2.87")
	s.cloud.Gateway.Intercept(func(r *http.Request, _ func() cloudlab.Answer) cloudlab.Answer {
		<-r.Context().Done()
		return cloudlab.Answer{Status: http.StatusGatewayTimeout}
	})
	s.waitRetrying(owner, "Timeout exceeded")
	s.expectNoChanges()
	owner.WaitFinalizer(lab.HypervisorFinalizer)

	s.cloud.StandIn.SetCellDown(false)
	s.cloud.Gateway.Intercept(nil)
	owner.WaitGone()
	host.Gone()
}

func TestACloudThatIsDownIsRetried(t *testing.T) {
	s := newSite(t)
	_, owner := s.drained()
	s.cloud.Gateway.Server.Close()
	s.waitRetrying(owner, "connection refused")
}

// Each request of a whole decommission fails in its turn, after it was carried out.
func TestAnyOneLostAnswerEndsInTheSameResult(t *testing.T) {
	s := newSite(t)
	s.Stop()
	s.Configure(strings.Replace(s.config("trimOrphans: true"), "preset: hypervisor", "preset: hypervisor, budget: none", 1))
	s.Start()
	for lost, reached := int32(1), true; reached; lost++ {
		host, owner := s.stopped()
		s.cloud.Join(lab.Name("zone"), host)
		s.cloud.Allocate(host.NodeID)
		var seen atomic.Int32
		s.cloud.Gateway.Intercept(func(_ *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
			if answer := forward(); seen.Add(1) != lost {
				return answer
			}
			return cloudlab.Answer{Status: http.StatusBadGateway}
		})
		owner.Patch(lab.Termination)
		s.WaitTask(owner, apiv1.Done, "Offboarded")
		host.Gone()
		if receipts := inCloud(s.Receipts(owner)); len(receipts) != 5 {
			t.Errorf("with answer %d lost, the receipts are %v", lost, receipts)
		}
		reached = seen.Load() >= lost
	}
}

func TestAnAnswerOfSuccessIsNotTrusted(t *testing.T) {
	s := newSite(t)
	host, owner := s.stopped()
	s.cloud.Join("zone", host)
	s.rewrite(http.MethodPost, "/action", http.StatusNotFound, `{"itemNotFound": {"message": "Cannot remove host."}}`)
	owner.Patch(lab.Termination)
	s.waitRetrying(owner, "Cannot remove host.")

	s.rewrite(http.MethodDelete, host.ServiceID, http.StatusNoContent, "")
	s.waitRetrying(owner, "still listed after its deletion")
	host.Kept("disabled", 0)

	s.Stop()
	orphan := s.cloud.Allocate(host.NodeID)
	s.rewrite(http.MethodDelete, host.NodeID, http.StatusNoContent, "")
	s.Start()
	s.WaitTask(owner, apiv1.Waiting, "OrphanAllocations")
	s.cloud.Do(cloudlab.Placement, http.MethodPut, "/allocations/"+orphan, `{"allocations": {}, "consumer_generation": 1}`, nil)
	s.WaitTask(owner, apiv1.Waiting, "ProviderRemaining")
}

func TestAServerThatNovaDoesNotListStillKeepsTheHost(t *testing.T) {
	s := newSite(t, "trimOrphans: true")
	host, owner := s.running()
	server := host.Boot("two\nlines")
	s.rewrite(http.MethodGet, "/servers", http.StatusOK, `{"servers": []}`)
	owner.Patch(lab.Termination)
	expectText(t, s.WaitTask(owner, apiv1.Waiting, "ServersRemaining").Message, server.ID, `two\nlines`)

	// With its allocation lost as well, only Nova's refusal is left.
	host.Stop()
	s.cloud.Do(cloudlab.Placement, http.MethodPut, "/allocations/"+server.ID, `{"allocations": {}, "consumer_generation": 1}`, nil)
	expectText(t, s.WaitTask(owner, apiv1.Waiting, "HostInUse").Message, "hosting instances")
	host.Kept("disabled", 0)
}

func TestAnOpenMigrationOnALaterPageIsFound(t *testing.T) {
	s := newSite(t)
	host, owner := s.stopped()
	s.cloud.Gateway.Intercept(func(r *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
		answer := forward()
		if strings.HasSuffix(r.URL.Path, "/os-migrations") {
			page := map[string]string{"": `{"uuid": "old", "status": "completed"}`, "old": `{"uuid": "incoming", "status": "running"}`}[r.FormValue("marker")]
			answer.Body = fmt.Appendf(nil, `{"migrations": [%s], "migrations_links": [{"rel": "next"}]}`, page)
		}
		return answer
	})
	owner.Patch(lab.Termination)
	expectText(t, s.WaitTask(owner, apiv1.Waiting, "MigrationsOpen").Message, "migration incoming")
	host.Kept("disabled", 0)
}

func TestBadCredentialsAreNamedAndCanBeMendedWithoutARestart(t *testing.T) {
	s := newSite(t)
	gateway := s.cloud.Gateway
	lab.Check(t, os.WriteFile(gateway.CloudsFile, []byte(gateway.Clouds("hunter2")), 0o600))
	host, owner := s.stopped()
	owner.Patch(lab.Termination)
	s.waitRetrying(owner, `logging in with cloud "lab" in `+gateway.CloudsFile)

	lab.Check(t, os.WriteFile(gateway.CloudsFile, []byte(gateway.Clouds(s.cloud.Password)), 0o600))
	s.WaitTask(owner, apiv1.Done, "Offboarded")
	host.Gone()
	if shown := s.Log() + s.CLI("events", "-o", "json"); strings.Contains(shown, "hunter2") || strings.Contains(shown, s.cloud.Password) {
		t.Errorf("a password is shown in:\n%s", shown)
	}
}
