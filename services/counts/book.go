package counts

import (
	"cmp"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/mirror"
	"github.com/sexton-hq/sexton/internal/rule"
)

const (
	// A Cluster is written when its counts have stood still for one to two times
	// settle, or after maxDelay. The spread lets one replica see the other's write.
	settle   = 500 * time.Millisecond
	maxDelay = 5 * time.Second

	// A rollout reaches each Cluster's BundleDeployments seconds apart, which no
	// wait per Cluster would span. So burstRate changes in a second, on the whole
	// hub, put off all writes until burstLinger later, or for maxBurstDelay.
	burstRate     = 20
	burstLinger   = 2 * time.Second
	maxBurstDelay = 90 * time.Second

	// The status is left to Fleet once it has been overwritten maxOverwrites times.
	// Counts that have stood for forgiveAfter wipe that record.
	maxOverwrites = 3
	forgiveAfter  = 10 * time.Minute
	maxBackoff    = time.Hour
)

// cluster is what is remembered of a Fleet Cluster.
type cluster struct {
	uid types.UID
	// object is as much of it as a write rests on.
	object *hub.Object
	// namespace holds its BundleDeployments. It is empty if the Cluster is not counted.
	namespace string
	protected bool
	// stored is what it has in the place that the rule writes to.
	stored stored
}

// stored is counts, or with ok unset that there are none.
type stored struct {
	counts counts
	ok     bool
}

// entry is a Cluster, with the history that decides when it is written.
type entry struct {
	cluster
	// wrongSince is when its counts began to need a write, and settled when they will
	// have stood still long enough.
	wrongSince, settled time.Time
	// notBefore and failures pace the writes after an error.
	notBefore time.Time
	failures  int

	// sent is our latest write, until the watch has reported it.
	sent stored
	// agreed is the latest stored value that was right, and agreedSince from when the
	// stored value has been right without a break.
	agreed      stored
	agreedSince time.Time
	// replaced says that someone put other numbers in place of agreed. That counts
	// as an overwrite only if they are still wrong when a write is due, as another
	// replica may simply have heard of a change sooner.
	replaced   bool
	overwrites int
	// wait is the length of the latest back-off, which doubles.
	wait         time.Duration
	backoffUntil time.Time
}

// book holds one rule's counts on one hub, and decides what to write when. It does
// no I/O, reads no clock, and is not for concurrent use.
type book struct {
	spec *Spec
	// sums holds the counts of each namespace that has any.
	sums        map[string]counts
	entries     map[mirror.Key]*entry
	byNamespace map[string]sets.Set[mirror.Key]
	// wrong holds the Clusters whose stored counts are to be corrected.
	wrong sets.Set[mirror.Key]

	// changes counts those in the second from windowStart.
	changes                 int
	windowStart, burstUntil time.Time
}

func newBook(spec *Spec) *book {
	return &book{
		spec: spec, sums: map[string]counts{}, entries: map[mirror.Key]*entry{},
		byNamespace: map[string]sets.Set[mirror.Key]{}, wrong: sets.New[mirror.Key](),
	}
}

func (b *book) deploymentChanged(now time.Time, namespace string, before, after *counts) {
	sum := b.sums[namespace]
	if before != nil {
		sum.add(*before, -1)
	}
	if after != nil {
		sum.add(*after, 1)
	}
	if sum == b.sums[namespace] {
		return
	}
	b.sums[namespace] = sum
	if sum == (counts{}) {
		delete(b.sums, namespace)
	}

	if now.Sub(b.windowStart) > time.Second {
		b.windowStart, b.changes = now, 0
	}
	b.changes++
	if b.changes >= burstRate {
		b.burstUntil = now.Add(burstLinger)
	}
	for key := range b.byNamespace[namespace] {
		b.review(now, key)
	}
}

func (b *book) clusterChanged(now time.Time, key mirror.Key, after *cluster) {
	e := b.entries[key]
	if e != nil && (after == nil || after.uid != e.uid || after.namespace != e.namespace) {
		if b.byNamespace[e.namespace].Delete(key).Len() == 0 {
			delete(b.byNamespace, e.namespace)
		}
		delete(b.entries, key)
		b.wrong.Delete(key)
		e = nil
	}
	if after == nil || after.namespace == "" {
		return
	}
	if e == nil {
		e = &entry{}
		b.entries[key] = e
		b.byNamespace[after.namespace] = b.byNamespace[after.namespace].Union(sets.New(key))
	}
	if e.sent.ok && after.stored == e.sent {
		e.sent = stored{}
	} else if e.agreed.ok && e.stored == e.agreed && after.stored != e.stored {
		e.replaced = true
	}
	e.cluster = *after
	b.review(now, key)
}

// review compares a Cluster's stored counts with the right ones, after either changed.
func (b *book) review(now time.Time, key mirror.Key) {
	e := b.entries[key]
	right := e.stored == stored{b.sums[e.namespace], true}
	if !e.agreedSince.IsZero() && now.Sub(e.agreedSince) >= forgiveAfter {
		e.overwrites, e.wait, e.backoffUntil = 0, 0, time.Time{}
	}
	if !right {
		e.agreedSince = time.Time{}
	} else {
		e.agreed, e.agreedSince, e.replaced = e.stored, cmp.Or(e.agreedSince, now), false
	}

	if right || e.protected || b.spec.Write == writeNone {
		b.wrong.Delete(key)
		return
	}
	if !b.wrong.Has(key) {
		b.wrong.Insert(key)
		e.wrongSince = now
	}
	e.settled = now.Add(settle + rand.N(settle)) //nolint:gosec // It only spreads writes.
}

// due returns the Clusters to reconcile now, in no order, so that replicas differ.
func (b *book) due(now time.Time) (keys []mirror.Key) {
	for key := range b.wrong {
		e := b.entries[key]
		waited := now.Sub(e.wrongSince)
		calm := !now.Before(b.burstUntil) && (!now.Before(e.settled) || waited >= maxDelay)
		delayed := now.Before(e.notBefore) || now.Before(e.backoffUntil)
		if (calm || waited >= maxBurstDelay) && !delayed && !b.givenUp(e) {
			keys = append(keys, key)
		}
	}
	rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys
}

func (b *book) givenUp(e *entry) bool {
	return b.spec.Write == writeStatus && e.overwrites >= maxOverwrites
}

// contested reports whether a Cluster has wrong counts because of another writer.
func (b *book) contested(now time.Time, e *entry) bool {
	return e.agreedSince.IsZero() && (now.Before(e.backoffUntil) || b.givenUp(e))
}

// step is what to do about a Cluster that is due.
type step struct {
	cluster
	right counts
	// repeated says that the last step had the same counts, and never reached the hub.
	repeated bool
	// backOff says to write nothing, and to report that. wait is zero if it is for good.
	backOff bool
	wait    time.Duration
}

// take returns the next step for a Cluster, or false if it needs none any more.
func (b *book) take(now time.Time, key mirror.Key) (step, bool) {
	if !b.wrong.Has(key) {
		return step{}, false
	}
	e := b.entries[key]
	next := step{cluster: e.cluster, right: b.sums[e.namespace]}
	if e.replaced {
		e.replaced = false
		e.overwrites++
		// An annotation that is lost once is put back at once. The status is Fleet's.
		waits := e.overwrites
		if b.spec.Write == writeAnnotation {
			waits--
		}
		if waits > 0 {
			next.backOff = true
			e.wait = max(b.spec.Backoff.Duration, min(2*e.wait, maxBackoff))
			if !b.givenUp(e) {
				next.wait = e.wait
			}
			e.backoffUntil = now.Add(next.wait)
			return next, true
		}
	}
	b.wrong.Delete(key)
	sending := stored{next.right, true}
	next.repeated = e.sent == sending
	e.sent = sending
	return next, true
}

// written records a step's write. The watch may report it before or after.
func (b *book) written(key mirror.Key, made step) {
	if e := b.entries[key]; e != nil && e.uid == made.uid {
		e.agreed, e.failures = stored{made.right, true}, 0
	}
}

// failed records a write that failed, and returns how many have in a row.
func (b *book) failed(now time.Time, key mirror.Key, retry rule.Retry) (failures int) {
	e := b.entries[key]
	if e == nil {
		return 0
	}
	e.failures++
	e.notBefore = now.Add(retry.Delay(e.failures))
	b.review(now, key)
	return e.failures
}

// putOff has a write that was not made considered again.
func (b *book) putOff(now time.Time, key mirror.Key) {
	if b.entries[key] != nil {
		b.review(now, key)
	}
}
