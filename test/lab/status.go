package lab

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// Status returns the answer of /v1/status.
func (s *Sexton) Status() apiv1.Status {
	s.t.Helper()
	status, err := apiv1.Get[apiv1.Status](context.Background(), s.API(), "/v1/status", nil)
	Check(s.t, err)
	return status
}

// WaitHub waits until the status of the first hub passes, and returns it.
func (s *Sexton) WaitHub(what string, passes func(apiv1.HubStatus) bool) (hub apiv1.HubStatus) {
	s.t.Helper()
	passed := false
	defer func() {
		if !passed {
			s.t.Logf("the hub is %s, with the problems %q and the warnings %q", hub.Health, hub.Problems, hub.Warnings)
		}
	}()
	Eventually(s.t, "the hub "+what, func() bool {
		hub = s.Status().Hubs[0]
		passed = passes(hub)
		return passed
	})
	return hub
}

// WaitHealth waits until the first hub has this word for its health, and a problem that says each part.
func (s *Sexton) WaitHealth(word string, parts ...string) apiv1.HubStatus {
	s.t.Helper()
	return s.WaitHub(fmt.Sprintf("to be %s %q", word, parts), func(hub apiv1.HubStatus) bool {
		problems := strings.Join(hub.Problems, "\n")
		for _, part := range parts {
			if !strings.Contains(problems, part) {
				return false
			}
		}
		return hub.Health == word && hub.OK == (word == "ok")
	})
}

// WaitPauseCopied waits until the hub's copy of the brakes has a pause.
func (h *Hub) WaitPauseCopied() {
	h.t.Helper()
	h.Object(ConfigMap, "kube-system/sexton-brakes").WaitFor("to have a pause", func(copied *unstructured.Unstructured) bool {
		return strings.Contains(fmt.Sprint(copied.Object["data"]), `"pauses"`)
	})
}
