package webhook

import (
	"slices"
	"strings"

	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
)

func notificationDuties(state *manager.State, hubName string) (duties []process.Duty) {
	for _, n := range manager.Section[[]Notification](state.Spec, section) {
		if n.covers(hubName) {
			duties = append(duties, process.Duty{Name: "notification " + n.Name, Worker: "webhook", Consumer: n.consumer()})
		}
	}
	return duties
}

func (n Notification) covers(hubName string) bool {
	return len(n.Hubs) == 0 || slices.Contains(n.Hubs, hubName)
}

// consumer is the name under which it reads the log. That can hold no dot, and a "_" in it comes before the hub.
func (n Notification) consumer() string { return "notify-" + strings.ReplaceAll(n.Name, ".", "=") }
