//go:build chaos

package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/test/lab"
)

// roles are the parts. Each has two replicas.
var roles = []string{"watcher", "gc", "finalizer", "webhook", "maintenance", "api"}

// world is two hubs, a bus of three nodes, the parts, and an outside system.
type world struct {
	t        *testing.T
	fleets   []*fleet
	bus      *lab.NATSCluster
	js       jetstream.JetStream
	parts    []*part
	receiver *receiver
	key      lab.Key

	// settings is the configuration less its rules. editions counts the versions of those.
	configFile, settings string
	editions             int

	// intact is held for writing while the whole bus is being lost.
	intact sync.RWMutex
	// unmarked is that too. It is held for reading from before hot objects are deleted until their receipts have been read.
	unmarked sync.RWMutex
	losses   atomic.Int64

	cleaned, healed atomic.Int64
	healedByKind    map[string]*atomic.Int64
	openBreaker     atomic.Pointer[apiv1.Scope]
	journal         *log.Logger
	notes           *notes
	copies          copies
	facts           facts
	takeovers       takeovers
}

// part is one replica.
type part struct {
	*lab.Sexton
	role, name string
	// busy is held by the fault that has the process.
	busy sync.Mutex
	// client is that of an api's latest start.
	client atomic.Pointer[apiv1.Client]
}

func (p *part) launch() {
	p.Launch()
	if p.role == "api" {
		p.client.Store(&apiv1.Client{Server: p.URL, Token: adminToken})
	}
}

// kill also moves the process's log to the evidence.
func (p *part) kill() (err error) {
	if !p.Running() {
		err = fmt.Errorf("%s had exited by itself", p.name)
	}
	p.Kill()
	return errors.Join(err, p.keepLog())
}

func (p *part) keepLog() error {
	printed := p.MoveLog(filepath.Join(evidence, p.name+".log"))
	if strings.Contains(printed, "DATA RACE") || strings.Contains(printed, "panic") {
		return fmt.Errorf("%s raced or panicked", p.name)
	}
	return nil
}

const (
	adminToken = "chaos-0123456789abcdef"
	// retention has ended tasks and events expire during a run. Each start of a worker reads all
	// stored tasks, so with the default a long run would do little else.
	retention = 3 * time.Minute
)

func newWorld(t *testing.T) *world {
	w := &world{t: t, bus: lab.NewNATSCluster(t, lab.CurrentNATS, 3), key: lab.NewKey(t)}
	w.healedByKind = map[string]*atomic.Int64{}
	for _, f := range faults {
		w.healedByKind[f.name] = new(atomic.Int64)
	}
	w.bus.Start()
	w.journal = newLog(t, "faults.log")
	w.notes = newNotes(clusters[0].name, clusters[1].name)
	w.receiver = newReceiver(t, w.notes)
	w.configFile = filepath.Join(evidence, "sexton.yaml")
	w.settings = w.bus.Config(w.bus.Credentials, "retention: "+retention.String()) + w.key.Config() + "hubs:\n"
	for _, c := range clusters {
		f := newFleet(t, c, &w.cleaned)
		f.memory, w.fleets = w, append(w.fleets, f)
		w.settings += fmt.Sprintf("  - {name: %s, kubeconfig: %s}\n", c.name, f.Gateway.Kubeconfig)
	}
	lab.Check(t, w.configure(edition{}))
	for _, f := range w.fleets {
		f.Grant(lab.Roles(t, "--config", w.configFile, "--hub", f.name)...)
	}
	tokens := lab.WriteFile(t, "tokens.yaml", "tokens: [{name: operator, role: admin, token: "+adminToken+"}]")
	for _, role := range roles {
		args, own := map[string][]string{"watcher": {"watcher"}, "api": {"api", "--tokens-file", tokens}}[role]
		if !own {
			args = []string{"worker", role}
		}
		for replica := range 2 {
			p := &part{Sexton: lab.NewSexton(t, "", args...), role: role, name: fmt.Sprint(role, "-", replica)}
			p.ConfigFile, p.Env = w.configFile, append(p.Env, "GOGC="+os.Getenv("GOGC"))
			w.parts = append(w.parts, p)
			t.Cleanup(func() {
				p.Kill()
				lab.Check(t, p.keepLog())
			})
			p.launch()
		}
	}
	w.waitReady()

	w.js = w.bus.Connect(w.bus.Credentials)
	history := newLog(t, "events.log")
	_, err := w.js.Conn().Subscribe(events.Filter{}.Subject(), func(msg *nats.Msg) { history.Printf("%s", msg.Data) })
	lab.Check(t, err)
	_, err = w.js.Conn().Subscribe(events.Filter{Topic: events.TopicOwner}.Subject(), func(msg *nats.Msg) {
		if msg.Header.Get(jetstream.MsgIDHeader) != "" { // Our own repeats have none.
			w.facts.add(msg)
		}
	})
	lab.Check(t, err)
	return w
}

// newLog adds a file to the evidence.
func newLog(t *testing.T, name string) *log.Logger {
	file, err := os.Create(filepath.Join(evidence, name))
	lab.Check(t, err)
	t.Cleanup(func() { file.Close() })
	return log.New(file, "", log.Ltime|log.Lmicroseconds|log.LUTC)
}

func (w *world) waitReady() {
	for _, p := range w.parts {
		p.WaitReady()
	}
}

// api returns a client of either replica, as a load balancer would.
func (w *world) api() *apiv1.Client { return w.parts[len(w.parts)-1-rand.IntN(2)].client.Load() }

// lostSince returns a function that reports whether the whole bus has been lost since this call.
func (w *world) lostSince() func() bool {
	before := w.losses.Load()
	return func() bool { return w.losses.Load() > before }
}

func (w *world) whileKnown(ctx context.Context, hub string, owner object, do func() error) (lost func() bool, _ error) {
	w.intact.RLock()
	defer w.intact.RUnlock()
	key := inventory.Key(hub, events.Ref{Resource: owner.kind.String(), Name: owner.name})
	entry, err := w.js.Conn().Request("$JS.API.DIRECT.GET.KV_sexton-inventory.$KV.sexton-inventory."+key, nil, time.Second)
	if err != nil || !bytes.Contains(entry.Data, []byte(owner.uid)) {
		return nil, errors.Join(fmt.Errorf("%s is not in the inventory", owner), err, ctx.Err())
	}
	return w.lostSince(), do()
}
