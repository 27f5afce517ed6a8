package safety

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task/action"
	"github.com/sexton-hq/sexton/test/lab"
)

const hotRule = `
rules:
  - name: hot
    watch: {resources: [tenants.example.com]}
    finalizer: sexton.dev/hot
    gc:
      targets:
        - resource: configmaps
          namespace: "${owner.name}"
          matchLabels: {team: "${owner.annotations.team}"}
          where: 'object.data.tier != "keep"'
`

// hot is an owner with a dependent that is written just before each delete reaches it.
type hot struct {
	*lab.Hub
	s                *lab.Sexton
	owner, dependent lab.Object
	deletes          atomic.Int32
}

func newHot(t *testing.T) *hot {
	t.Helper()
	h := &hot{Hub: cluster.Use(t)}
	h.s = h.Run(hotRule)
	h.owner = h.Create(lab.Tenant, lab.Name("hot"), lab.Annotation("team", "a"))
	h.dependent = h.Create(lab.ConfigMap, h.owner.Name+"/hot", lab.Label("team", "a"), "data: {tier: web}")
	h.owner.WaitFinalizer("sexton.dev/hot")
	return h
}

// race deletes the owner. format is what is written, and before is told of every request.
func (h *hot) race(format string, before func(lab.Request)) {
	h.Gateway.Intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
		if r.Is(http.MethodDelete, "/hot") {
			h.dependent.Touch(fmt.Sprintf(format, h.deletes.Add(1)))
		}
		before(r)
		forward()
	})
	h.owner.Delete()
}

func (h *hot) deleteReceipts() (found []events.Receipt) {
	for _, receipt := range h.s.Receipts(h.owner) {
		if receipt.Action == "delete" {
			found = append(found, receipt)
		}
	}
	return found
}

const heartbeat = `data: {beat: "%d"}`

func isLastRead(r lab.Request) bool {
	return r.Method == http.MethodGet && r.Query.Get("fieldSelector") == "metadata.name=hot"
}

func TestRule18AHotDependentGoesByUIDWithACopyAndAMark(t *testing.T) {
	h := newHot(t)
	h.race(heartbeat, func(lab.Request) {})
	h.s.WaitTask(h.owner, apiv1.Done, "")
	lab.Gone(h.owner, h.dependent)
	if got := h.deleteReceipts(); len(got) != 1 || !got[0].ByUID || h.deletes.Load() != 4 {
		t.Errorf("%d deletes left the receipts %+v", h.deletes.Load(), got)
	}
	// The fourth write came after the last read.
	lab.Says(t, h.s.CLI("undo", "tenant/"+h.owner.Name, "-o", "yaml"), `beat: "3"`)
}

func TestRule6AHotDependentIsCheckedOnceMore(t *testing.T) {
	for name, change := range map[string]string{
		"protected": protect, "another owner's": lab.Label("team", "b"), "left out by where": "data: {tier: keep}",
	} {
		t.Run(name, func(t *testing.T) {
			h := newHot(t)
			h.race(heartbeat, func(r lab.Request) {
				if isLastRead(r) {
					h.dependent.Touch(change)
				}
			})
			h.s.WaitTask(h.owner, apiv1.Done, "")
			lab.Untouched(h.dependent)
		})
	}
}

func TestRule6AHotFieldThatTheRuleReadsKeepsThePrecondition(t *testing.T) {
	h := newHot(t)
	h.race(`data: {tier: "%d"}`, func(lab.Request) {})
	tried := h.s.WaitTaskThat(h.owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending })
	lab.Untouched(h.dependent)
	lab.Says(t, tried.Reason+": "+tried.Message, action.KeepsChanging, h.dependent.String(), "data.tier")

	h.Gateway.Intercept(nil)
	h.s.WaitTask(h.owner, apiv1.Done, "")
	if got := h.deleteReceipts(); len(got) != 1 || got[0].ByUID {
		t.Errorf("the receipts: %+v", got)
	}
}

func TestRule2AHotObjectsNamesakeIsSpared(t *testing.T) {
	h := newHot(t)
	replaced := make(chan struct{})
	h.race(heartbeat, func(r lab.Request) {
		if r.Method == http.MethodDelete && h.deletes.Load() == 4 {
			select {
			case <-replaced:
			case <-t.Context().Done():
			}
		}
	})
	lab.Eventually(t, "the delete by UID", func() bool { return h.deletes.Load() == 4 })
	h.dependent.Delete()
	namesake := h.Create(lab.ConfigMap, h.owner.Name+"/hot")
	close(replaced)
	h.s.WaitTask(h.owner, apiv1.Done, "")
	lab.Untouched(namesake)
}

func TestRule6WhatTheDecisionReadGuardsTheFinalizer(t *testing.T) {
	h := newHot(t)
	arrived, release := h.Gateway.Hold(lab.Match(http.MethodPatch, h.owner.Name))
	h.owner.Delete()
	arrived()
	h.owner.Patch(protect)
	release()
	tried := h.s.WaitTaskThat(h.owner, "has been tried", func(t *apiv1.Task) bool { return t.State != apiv1.Pending })
	if tried.Reason != policy.Protected || h.owner.Get() == nil {
		t.Errorf("the task: %+v", tried.TaskStatus)
	}
}

func TestRule6AHotOwnerStopsAnAttemptOnlyByWhatTheRuleReads(t *testing.T) {
	h := newHot(t)
	other := h.Create(lab.ConfigMap, h.owner.Name+"/other", lab.Label("team", "b"), "data: {tier: web}")
	var requests atomic.Int64
	h.Gateway.Intercept(func(_ http.ResponseWriter, r lab.Request, forward func()) {
		h.owner.Touch(lab.Annotation("beat", strconv.FormatInt(requests.Add(1), 10)))
		if r.Is(http.MethodGet, h.owner.Name+"/configmaps") {
			h.owner.Touch(lab.Annotation("team", "b"))
		}
		forward()
	})
	h.owner.Delete()
	h.s.WaitTask(h.owner, apiv1.Done, "")
	lab.Gone(h.owner, other)
	lab.Untouched(h.dependent)
}
