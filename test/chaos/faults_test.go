//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"syscall"
	"time"

	"github.com/sexton-hq/sexton/test/lab"
)

// fault is one kind of failure. Each heals before it returns.
type fault struct {
	name string
	// weight is its share of a thousand faults. Those that stop all work are rare.
	weight int
	// Faults with the same target take turns, and all others overlap.
	target target
	inject func(ctx context.Context, w *world, which int, random *rand.Rand) error
}

// target is a kind of thing to break, with how many of them there are.
type target struct {
	name  string
	count int
}

var (
	aPart    = target{"part", 6}
	aGateway = target{"gateway", 2}
	aServer  = target{"API server", 2}
	theLog   = target{"log", 1}
	// Raft promises nothing if a node loses its disk while another is away or behind.
	theBus = target{"bus", 1}
)

var faults = []fault{
	{"kill -9 of a part", 170, aPart, killPart},
	{"SIGSTOP of a part", 170, aPart, freezePart(0, 2*time.Second)},
	{"SIGSTOP of a part beyond its leases", 16, aPart, freezePart(11*time.Second, 3*time.Second)},
	{"kill -9 of a NATS node", 4, theBus, loseNode((*lab.NATSNode).Kill)},
	{"SIGSTOP of a NATS node", 2, theBus, freezeNode},
	{"loss of a NATS node's disk", 2, theBus, loseNode((*lab.NATSNode).Wipe)},
	{"kill -9 of all NATS nodes", 2, theBus, killBus},
	{"loss of all NATS disks", 2, theBus, wipeBus},
	{"API server restart", 4, aServer, restartServer},
	{"429s", 90, aGateway, refuse(http.StatusTooManyRequests)},
	{"500s", 90, aGateway, refuse(http.StatusInternalServerError)},
	{"expired watches", 40, aGateway, expireWatches},
	{"cut connections", 88, aGateway, cut},
	{"duplicate events", 160, theLog, repeatFacts(10)},
	{"late events", 160, theLog, repeatFacts(1 << 30)},
}

// planned is one fault of a run.
type planned struct {
	fault
	number, which int
}

// plan draws the faults. Every kind is among them, if there are enough.
func plan(random *rand.Rand, count int) []planned {
	var pool []fault
	for _, f := range faults {
		for range f.weight {
			pool = append(pool, f)
		}
	}
	drawn := append([]fault{}, faults...)
	for len(drawn) < count {
		drawn = append(drawn, pool[random.IntN(len(pool))])
	}
	random.Shuffle(len(drawn), func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
	all := make([]planned, count)
	for i := range all {
		all[i] = planned{drawn[i], i, random.IntN(drawn[i].target.count)}
	}
	return all
}

func killPart(ctx context.Context, w *world, which int, random *rand.Rand) error {
	p := w.parts[which]
	if !p.Running() {
		return fmt.Errorf("%s had exited by itself", p.name)
	}
	p.Kill()
	sleep(ctx, upTo(random, time.Second))
	p.Launch()
	w.introduce(p)
	return nil
}

func freezePart(least, spread time.Duration) func(context.Context, *world, int, *rand.Rand) error {
	return func(ctx context.Context, w *world, which int, random *rand.Rand) error {
		w.parts[which].Signal(syscall.SIGSTOP)
		sleep(ctx, least+upTo(random, spread))
		w.parts[which].Signal(syscall.SIGCONT)
		return nil
	}
}

func loseNode(lose func(*lab.NATSNode)) func(context.Context, *world, int, *rand.Rand) error {
	return func(ctx context.Context, w *world, _ int, random *rand.Rand) error {
		node := w.bus.Nodes[random.IntN(len(w.bus.Nodes))]
		lose(node)
		sleep(ctx, upTo(random, 3*time.Second))
		node.Start()
		return w.waitReplicated(ctx)
	}
}

func freezeNode(ctx context.Context, w *world, _ int, random *rand.Rand) error {
	node := w.bus.Nodes[random.IntN(len(w.bus.Nodes))]
	node.Signal(syscall.SIGSTOP)
	sleep(ctx, upTo(random, 8*time.Second))
	node.Signal(syscall.SIGCONT)
	return w.waitReplicated(ctx)
}

func killBus(ctx context.Context, w *world, _ int, random *rand.Rand) error {
	w.bus.Kill()
	sleep(ctx, upTo(random, 2*time.Second))
	w.bus.Start()
	return w.waitReplicated(ctx)
}

func wipeBus(ctx context.Context, w *world, _ int, random *rand.Rand) error {
	read, err := w.readCopies(ctx)
	if err != nil {
		return err
	}
	w.lastRead = append(w.lastRead, read)
	w.intact.Lock()
	w.bus.Kill()
	w.losses = append(w.losses, time.Now())
	w.intact.Unlock()
	for _, node := range w.bus.Nodes {
		node.Wipe()
	}
	sleep(ctx, upTo(random, 2*time.Second))
	w.bus.Start()
	return w.waitReplicated(ctx)
}

// waitReplicated pauses first, as a leader counts a node as current for a while
// after it has last heard from it.
func (w *world) waitReplicated(ctx context.Context) error {
	sleep(ctx, 2*time.Second)
	return until(ctx, func() error {
		if !w.bus.Replicated(w.js, lab.SnapshotStream) {
			return fmt.Errorf("the streams are not on all %d nodes again", len(w.bus.Nodes))
		}
		return nil
	})
}

// restartServer is graceful, as a killed API server leaves writes out of its log.
// What a crash looks like to a client is the fault "cut connections".
func restartServer(_ context.Context, w *world, which int, _ *rand.Rand) error {
	return w.fleets[which].RestartAPIServer()
}

func refuse(status int) func(context.Context, *world, int, *rand.Rand) error {
	return func(ctx context.Context, w *world, which int, random *rand.Rand) error {
		gateway, share := w.fleets[which].Gateway, random.Float64()
		gateway.Fail(status, func(lab.Request) bool { return rand.Float64() < share })
		sleep(ctx, upTo(random, time.Second))
		gateway.Intercept(nil)
		return nil
	}
}

// expireWatches ends the watches, and answers those that resume as a server does
// which no longer has their resourceVersion.
func expireWatches(ctx context.Context, w *world, which int, _ *rand.Rand) error {
	gateway := w.fleets[which].Gateway
	gateway.Intercept(func(out http.ResponseWriter, r lab.Request, forward func()) {
		if r.Method != "WATCH" {
			forward()
			return
		}
		out.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(out, `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure",`+
			` "code": 410, "reason": "Expired", "message": "too old resource version"}}`+"\n")
	})
	gateway.Cut()
	sleep(ctx, time.Second)
	gateway.Intercept(nil)
	return nil
}

func cut(_ context.Context, w *world, which int, _ *rand.Rand) error {
	w.fleets[which].Gateway.Cut()
	return nil
}

// repeatFacts publishes some of the latest facts again, past the de-duplication.
func repeatFacts(latest int) func(context.Context, *world, int, *rand.Rand) error {
	return func(ctx context.Context, w *world, _ int, random *rand.Rand) error {
		for range 5 {
			err := until(ctx, func() error {
				w.mu.Lock()
				facts := w.facts[max(0, len(w.facts)-latest):]
				w.mu.Unlock()
				if len(facts) == 0 {
					return errors.New("no fact has been logged")
				}
				fact := facts[random.IntN(len(facts))]
				sending, cancel := context.WithTimeout(ctx, 3*time.Second)
				defer cancel()
				_, err := w.js.Publish(sending, fact.Subject, fact.Data)
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
}
