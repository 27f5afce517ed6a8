package main

import (
	"fmt"
	"net/http"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
)

func init() {
	register(scene{order: 60, name: "maintenance", title: "An outside system retires a host, and is told when that is done", kinds: []lab.Kind{lab.Hypervisor}, play: playMaintenance})
}

func playMaintenance(s *stage) {
	cmdb, tickets := lab.NewReceiver(s, http.StatusAccepted), lab.NewReceiver(s, http.StatusOK)
	s.say("A rule has a CMDB strike off each host in termination. A ticket system wants to hear the result.")
	sexton := s.hub.Run(fmt.Sprintf(`
rules:
  - name: cmdb
    watch: {resources: [hypervisors.kvm.cloud.sap], maintenance: {field: spec.maintenance}}
    trigger: {delete: false, maintenance: [termination]}
    webhook: {%s}
notifications: [{name: tickets, rules: [cmdb.request], %s}]
`, cmdb.Keys, tickets.Keys))
	host := s.hub.Create(lab.Hypervisor, "node-17")

	const request = `{"resource": "hv", "name": "node-17", "state": "termination", "reason": "end of life", "batch": "CHG-42"}`
	s.say("POST /v1/maintenance %s", request)
	stop := s.follow(sexton, "hypervisor/node-17")
	url := sexton.Call(sexton.API().Token, http.MethodPost, "/v1/maintenance", request).Expect(http.StatusAccepted).Header.Get("Location")
	sexton.WaitTask(host, apiv1.Waiting, "Accepted")
	cmdb.Answer(http.StatusOK)
	sexton.WaitRequest(url, apiv1.Done, "Completed")
	stop()

	s.say("The ticket system got a signed callback: %s", tickets.WaitEvent(s, events.TaskDone, "cmdb.request").Data.Task.Message)
	s.command(sexton, "tasks", "--batch", "CHG-42")
}
