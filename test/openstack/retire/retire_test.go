//go:build openstack

// Package retire tests a host's retirement from the request to the callback, on
// the real OpenStack.
package retire

import (
	"net/http"
	"os/exec"
	"slices"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

func TestOneCurlRetiresAHostAndASignedCallbackReportsIt(t *testing.T) {
	const token = "dcim-0123456789abcdef"
	cloud, h, receiver := cloudlab.Real(t), lab.NewCluster(t, lab.Hypervisor).Use(t), lab.NewReceiver(t, 0)
	host := cloud.AddHost(cloudlab.Name("node"))
	cloud.Join(cloudlab.Name("zone"), host)
	h.Create(lab.Hypervisor, host.Name)
	s := h.Prepare("rules: [{preset: hypervisor, "+cloud.Gateway.Section()+"}]\n"+
		"notifications: [{name: dcim, reasons: [Drained], "+receiver.Keys+"}]",
		"--tokens-file", lab.WriteFile(t, "tokens.yaml", "tokens: [{name: dcim, role: maintenance, token: "+token+"}]"))
	h.Grant(lab.Roles(t, "--config", s.ConfigFile)...)
	s.Start()

	url, err := exec.CommandContext(t.Context(), "curl", "--silent", "--fail", "--noproxy", "*", "--output", "/dev/null", "--write-out", "%header{location}",
		"-H", "Authorization: Bearer "+token, s.URL+"/v1/maintenance",
		"-d", `{"resource": "hv", "name": "`+host.Name+`", "state": "termination", "reason": "end of life", "batch": "CHG-42"}`).Output()
	lab.Check(t, err)
	lab.EventuallyWithin(t, cloudlab.Patience, "a callback to fail", func() bool { return len(receiver.Calls(0)) > 0 })
	s.Kill()
	s.Start()

	// The outside system comes back, hears that the host is empty, and powers it off.
	receiver.Answer(http.StatusOK)
	if drained := receiver.WaitEvent(t, events.TaskWaiting, "hypervisor"); drained.Data.Task.Reason != "Drained" {
		t.Fatalf("the first callback is %+v", drained.Data.Task)
	}
	host.Stop()
	lab.EventuallyWithin(t, cloudlab.Patience, "the request to end", func() bool {
		return slices.ContainsFunc(s.Tasks("batch=CHG-42"), func(t *apiv1.Task) bool { return t.Request != nil && t.State.Ended() })
	})
	request := s.WaitRequest(string(url), apiv1.Done, "Completed")
	host.Gone()
	for _, rule := range []string{"hypervisor", "hypervisor.request"} {
		if data := receiver.WaitEvent(t, events.TaskDone, rule).Data; data.Actor != "dcim" || *data.Request != (events.Request{ID: request.ID, Batch: "CHG-42"}) {
			t.Errorf("the callback for %s is %+v", rule, data)
		}
	}
}
