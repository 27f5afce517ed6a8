package openstack

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/test/lab"
	"github.com/sexton-hq/sexton/test/openstack/cloudlab"
)

var cluster *lab.Cluster

func TestMain(m *testing.M) {
	// These tests mostly wait, for heartbeats to stop and for leases to run out.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	// The client under test would heed the user's own region, CA and cloud.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OS_") {
			_ = os.Unsetenv(name) // It fails for no name that is set.
		}
	}
	lab.Main(m, &cluster, lab.Hypervisor)
}

// ordeal is one host's decommission by a sexton that is killed with -9 after
// every change that it makes to the cloud, before it hears the answer.
type ordeal struct {
	*cloudlab.Cloud
	t      *testing.T
	host   *cloudlab.Host
	owner  lab.Object
	sexton *lab.Sexton
	// changed has each change once it is made. onChange sees it before the restart.
	changed  chan string
	onChange func(change string)
	kills    int
}

// newOrdeal starts a host, and a sexton with more keys in its decommission section.
func newOrdeal(t *testing.T, more ...string) *ordeal {
	t.Parallel()
	o := &ordeal{Cloud: newCloud(t), t: t, changed: make(chan string, 16), onChange: func(string) {}}
	name, h := cloudlab.Name("node"), cluster.Use(t)
	o.host = o.AddHost(name)
	o.Gateway.Intercept(func(r *http.Request, forward func() cloudlab.Answer) cloudlab.Answer {
		answer := forward()
		if cloudlab.IsChange(r) {
			o.changed <- r.Method + " " + r.URL.Path
			<-r.Context().Done()
		}
		return answer
	})
	o.sexton = h.Run(o.config(more...))
	o.owner = h.Create(lab.Hypervisor, name, lab.Label("test", name))
	o.owner.WaitFinalizer("sexton.dev/" + name)
	return o
}

// config gives each test a label and a finalizer of its own, as they share a hub.
func (o *ordeal) config(more ...string) string {
	return fmt.Sprintf("rules: [{preset: hypervisor, watch: {selector: test=%s}, finalizer: sexton.dev/%[1]s, %s}]", o.host.Name, o.Gateway.Section(more...))
}

// until plays the killer until the task has this state and reason.
func (o *ordeal) until(state apiv1.State, reason string) *apiv1.Task {
	o.t.Helper()
	lab.EventuallyWithin(o.t, cloudlab.Patience, fmt.Sprint("the task to be ", state, " ", reason), func() bool {
		select {
		case change := <-o.changed:
			o.sexton.Kill()
			o.kills++
			o.onChange(change)
			o.sexton.Start()
		default:
		}
		return slices.ContainsFunc(o.sexton.Tasks(""), func(t *apiv1.Task) bool { return t.State == state && t.Reason == reason })
	})
	return o.sexton.WaitTask(o.owner, state, reason)
}

// powerOffWhenDrained does what an outside system would.
func (o *ordeal) powerOffWhenDrained() {
	o.t.Helper()
	o.until(apiv1.Waiting, "Drained")
	o.host.Stop()
}

// finishes expects the host to go, by exactly these changes, each made once.
func (o *ordeal) finishes(changes ...string) {
	o.t.Helper()
	o.until(apiv1.Done, "Offboarded")
	o.host.Gone()
	made := o.Gateway.Changes()
	if !slices.EqualFunc(made, changes, strings.HasPrefix) || o.kills != len(made) {
		o.t.Fatalf("with %d kills, the changes were\n%s\nand should be\n%s", o.kills, strings.Join(made, "\n"), strings.Join(changes, "\n"))
	}
}

const leaveAggregate = "POST /compute/os-aggregates/"

func disable(h *cloudlab.Host) string       { return "PUT /compute/os-services/" + h.ServiceID }
func deleteService(h *cloudlab.Host) string { return "DELETE /compute/os-services/" + h.ServiceID }
func deleteProvider(id string) string       { return "DELETE /placement/resource_providers/" + id }

func expectBlocker(t *testing.T, blocked *apiv1.Task, kind, id string) {
	t.Helper()
	if len(blocked.Blockers) != 1 || blocked.Blockers[0].Kind != kind || !strings.Contains(blocked.Message, id) {
		t.Fatalf("the task should wait for the %s of %s alone; it says %q, with %+v", kind, id, blocked.Message, blocked.Blockers)
	}
}
