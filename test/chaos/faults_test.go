//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/test/chaos/audit"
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
	aPart = target{"part", 2 * len(roles)}
	// aRole is both replicas of a part. It is never the api, which has to tell of it.
	aRole       = target{"role", len(roles) - 1}
	aGateway    = target{"gateway", 2}
	aServer     = target{"API server", 2}
	aHub        = target{"hub", 2}
	theLog      = target{"log", 1}
	theFile     = target{"file", 1}
	theReceiver = target{"receiver", 1}
	// Raft promises nothing if a node loses its disk while another is away or behind.
	theBus = target{"bus", 1}
	// A restore is a person's careful work, so no other fault overlaps it.
	anEtcd = target{"etcd", 2}
)

var faults = []fault{
	{"kill -9 of a part", 180, aPart, killPart},
	{"SIGSTOP of a part", 170, aPart, freezePart(0, 2*time.Second)},
	{"SIGSTOP of a part beyond its leases", 20, aPart, freezePart(bus.AckWait+time.Second, 3*time.Second)},
	{"outage of both replicas of a part", 1, aRole, killRole},
	{"kill -9 of a NATS node", 4, theBus, loseNode((*lab.NATSNode).Kill)},
	{"SIGSTOP of a NATS node", 2, theBus, freezeNode},
	{"loss of a NATS node's disk", 2, theBus, loseNode((*lab.NATSNode).Wipe)},
	{"kill -9 of all NATS nodes", 1, theBus, killBus},
	{"loss of all NATS disks", 1, theBus, wipeBus},
	{"API server restart", 3, aServer, restartServer},
	{"restore of etcd", 1, anEtcd, restoreEtcd},
	{"429s", 70, aGateway, refuse(http.StatusTooManyRequests)},
	{"500s", 70, aGateway, refuse(http.StatusInternalServerError)},
	{"expired watches", 30, aGateway, expireWatches},
	{"cut connections", 70, aGateway, cut},
	{"stalled watches", 25, aGateway, stallWatches},
	{"watches stalled until that is noticed", 2, aGateway, forgetWatches},
	{"watches stalled beyond the fence", 1, aGateway, stallBeyondFence},
	{"hot objects", 12, aGateway, heat},
	{"duplicate events", 130, theLog, repeatFacts(10)},
	{"late events", 130, theLog, repeatFacts(math.MaxInt)},
	{"reload", 20, theFile, reload},
	{"reload without a rule", 5, theFile, removeRule},
	{"reload that opens a breaker", 5, theFile, tripBreaker},
	{"pause", 15, aHub, pauseHub},
	{"failing webhooks", 30, theReceiver, failReceiver},
}

// planned is one fault of a run.
type planned struct {
	fault
	number, which int
}

// plan draws the faults from the kinds whose names match. Each is among them, if there are enough.
func plan(random *rand.Rand, count int, names *regexp.Regexp) []planned {
	drawn := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !names.MatchString(f.name) })
	if len(drawn) == 0 {
		return nil
	}
	var pool []fault
	for _, f := range drawn {
		for range f.weight {
			pool = append(pool, f)
		}
	}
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
	p.busy.Lock()
	defer p.busy.Unlock()
	w.takeovers.strike(p.role)
	err := p.kill()
	sleep(ctx, upTo(random, time.Second))
	p.launch()
	return err
}

func freezePart(least, spread time.Duration) func(context.Context, *world, int, *rand.Rand) error {
	return func(ctx context.Context, w *world, which int, random *rand.Rand) error {
		p := w.parts[which]
		p.busy.Lock()
		defer p.busy.Unlock()
		if p.role != "api" {
			defer w.notes.begin(everyHub, lags)()
		}
		if least > bus.AckWait {
			w.takeovers.strike(p.role)
		}
		p.Signal(syscall.SIGSTOP)
		sleep(ctx, least+upTo(random, spread))
		p.Signal(syscall.SIGCONT)
		return nil
	}
}

// killRole leaves some work without anyone to do it, for longer than the status may stay green.
func killRole(ctx context.Context, w *world, which int, _ *rand.Rand) (err error) {
	replicas := w.parts[2*which : 2*which+2]
	for _, p := range replicas {
		p.busy.Lock()
		defer p.busy.Unlock()
	}
	w.takeovers.forget(roles[which])
	for _, p := range replicas {
		err = errors.Join(err, p.kill())
	}
	end := w.notes.begin(everyHub, stops)
	sleep(ctx, audit.Notice+5*time.Second)
	end()
	for _, p := range replicas {
		p.launch()
	}
	return err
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
	// For a while the hubs keep the brakes of the bus that was lost, and another loss would bring those back.
	if before := w.notes.of(w.fleets[0].name).Losses; len(before) > 0 {
		sleep(ctx, time.Until(before[len(before)-1].Add(2*time.Minute)))
	}
	if err := w.loseBus(ctx); err != nil {
		return err
	}
	sleep(ctx, upTo(random, 2*time.Second))
	w.bus.Start()
	return w.waitReplicated(ctx)
}

func (w *world) loseBus(ctx context.Context) error {
	w.unmarked.Lock()
	defer w.unmarked.Unlock()
	w.intact.Lock()
	defer w.intact.Unlock()
	w.copies.Lock()
	defer w.copies.Unlock()
	read, err := w.readCopies(ctx)
	if err != nil {
		return err
	}
	w.bus.Kill()
	w.notes.on(everyHub, func(run *audit.Run) {
		run.LastRead, run.Losses = append(run.LastRead, read), append(run.Losses, time.Now())
	})
	w.losses.Add(1)
	w.copies.next = 0
	for _, node := range w.bus.Nodes {
		node.Wipe()
	}
	return nil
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

// facts holds the events about owners that are well within the log's retention. The bus may have lost them.
type facts struct {
	mu  sync.Mutex
	all []fact
}

type fact struct {
	*nats.Msg
	at time.Time
}

func (f *facts) add(msg *nats.Msg) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all = append(f.all, fact{msg, time.Now()})
}

// pick returns one of the latest so many, or nil.
func (f *facts) pick(latest int, random *rand.Rand) *nats.Msg {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all = slices.DeleteFunc(f.all, func(old fact) bool { return time.Since(old.at) > retention*2/3 })
	if len(f.all) == 0 {
		return nil
	}
	return f.all[len(f.all)-1-random.IntN(min(latest, len(f.all)))].Msg
}

// repeatFacts publishes some of the latest facts again, past the de-duplication.
func repeatFacts(latest int) func(context.Context, *world, int, *rand.Rand) error {
	return func(ctx context.Context, w *world, _ int, random *rand.Rand) error {
		for range 5 {
			err := until(ctx, func() error {
				fact := w.facts.pick(latest, random)
				if fact == nil {
					return errors.New("no fact has been logged")
				}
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
