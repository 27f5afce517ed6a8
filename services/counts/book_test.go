package counts

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sexton-hq/sexton/internal/config/yamlfile"
	"github.com/sexton-hq/sexton/internal/hub/mirror"
)

// world plays a hub to a book, on a clock of its own.
type world struct {
	*book
	now    time.Time
	writes map[string]int
	waits  []time.Duration
	// afterWrite, if set, is another writer's answer to ours.
	afterWrite func(name string)
}

func newWorld(write string, clusters int) *world {
	w := &world{
		book: newBook(&Spec{Write: write, Backoff: yamlfile.Duration{Duration: time.Minute}}),
		now:  time.Unix(1e9, 0), writes: map[string]int{},
	}
	for i := range clusters {
		w.store(fmt.Sprint(i), 0)
	}
	return w
}

func (w *world) store(name string, objects int64) {
	w.clusterChanged(w.now, mirror.Key{Name: name}, &cluster{uid: "u", namespace: name, stored: stored{counts{ready: objects}, true}})
}

func (w *world) deploy(name string) { w.deploymentChanged(w.now, name, nil, &counts{ready: 1}) }

func (w *world) stored(name string) int64 {
	return w.entries[mirror.Key{Name: name}].stored.counts[ready]
}

func (w *world) pass(period time.Duration) {
	for end := w.now.Add(period); w.now.Before(end); w.now = w.now.Add(tick) {
		for _, key := range w.due(w.now) {
			next, _ := w.take(w.now, key)
			if next.backOff {
				w.waits = append(w.waits, next.wait)
				continue
			}
			w.writes[key.Name]++
			w.written(key, next)
			w.store(key.Name, next.right[ready])
			if w.afterWrite != nil {
				w.afterWrite(key.Name)
			}
		}
	}
}

func TestARolloutCoalescesAtAnyPace(t *testing.T) {
	for _, perTick := range []int{10, 50, 1000} {
		w := newWorld(writeAnnotation, 1000)
		for i := range 20_000 {
			w.deploy(fmt.Sprint(i % 1000))
			if i%perTick == 0 {
				w.pass(tick)
			}
		}
		w.pass(burstLinger + tick)
		for key := range w.entries {
			if w.writes[key.Name] > 3 || w.stored(key.Name) != 20 {
				t.Fatalf("at %d changes a tick, a Cluster has %d after %d writes", perTick, w.stored(key.Name), w.writes[key.Name])
			}
		}
	}
}

func TestCountsThatNeverRestAreStillWritten(t *testing.T) {
	for perTick, limit := range map[int]time.Duration{1: maxDelay, burstRate: maxBurstDelay} {
		w := newWorld(writeAnnotation, 1)
		for range limit/tick + 1 {
			for range perTick {
				w.deploy("0")
			}
			w.pass(tick)
		}
		if w.writes["0"] != 1 {
			t.Errorf("at %d changes a tick, there were %d writes in %s", perTick, w.writes["0"], limit)
		}
	}
}

func TestARivalIsNeverFoughtForLong(t *testing.T) {
	minutes := func(each ...time.Duration) []time.Duration {
		for i := range each {
			each[i] *= time.Minute
		}
		return each
	}
	for write, want := range map[string][]time.Duration{writeStatus: minutes(1, 2, 0), writeAnnotation: minutes(1, 2, 4, 8, 16, 32, 60, 60)} {
		w := newWorld(write, 1)
		w.afterWrite = func(name string) { w.store(name, 99) }
		for range 150 {
			w.deploy("0")
			w.pass(time.Minute)
		}
		if !slices.Equal(w.waits, want) || w.writes["0"] > len(want)+1 || !w.contested(w.now, w.entries[mirror.Key{Name: "0"}]) {
			t.Errorf("%s: %d writes, with the waits %v", write, w.writes["0"], w.waits)
		}

		w.afterWrite = nil
		w.store("0", 150)
		w.pass(forgiveAfter)
		w.deploy("0")
		w.pass(2*settle + tick)
		if w.stored("0") != 151 {
			t.Errorf("%s: it is not written again after the rival has come round", write)
		}
	}
}

func TestAReplicaThatHearsSoonerIsNoRival(t *testing.T) {
	w := newWorld(writeStatus, 1)
	w.store("0", 1)
	w.deploy("0")
	w.deploy("0")
	w.pass(maxDelay)
	if len(w.waits) > 0 || w.stored("0") != 2 {
		t.Errorf("it has %d, after the waits %v", w.stored("0"), w.waits)
	}
}

func TestNothingIsKeptOfWhatIsGone(t *testing.T) {
	w := newWorld(writeAnnotation, 1)
	w.deploy("0")
	w.clusterChanged(w.now, mirror.Key{Name: "0"}, nil)
	w.deploymentChanged(w.now, "0", &counts{ready: 1}, nil)
	if len(w.sums)+len(w.entries)+len(w.byNamespace)+len(w.wrong) > 0 {
		t.Errorf("the book still holds %+v", *w.book)
	}
}
