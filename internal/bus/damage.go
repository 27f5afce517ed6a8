package bus

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
)

// Damage says, by stream, how the embedded bus was found to have lost something.
type Damage map[string]Harm

// Harm is one finding. A doubtful one may as well be the server's own work just before a crash.
type Harm struct {
	What     string `json:"what"`
	Doubtful bool   `json:"doubtful,omitempty"`
}

func (d Damage) add(stream string, harm Harm) {
	if !d.Hit(stream) || d[stream].Doubtful {
		d[stream] = harm
	}
}

// Doubtful reports whether all of it may be no damage at all.
func (d Damage) Doubtful() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(d)), func(harm Harm) bool { return !harm.Doubtful })
}

// The streams that are no buckets, as Damage names them.
const (
	Log    = events.Stream
	Queue  = queueStream
	Copies = snapshotStream
)

// Hit reports whether a stream is damaged.
func (d Damage) Hit(stream string) bool { return d[stream].What != "" }

// HitBucket reports whether a bucket is damaged.
func (d Damage) HitBucket(bucket Bucket) bool { return d.Hit(bucket.stream()) }

// Damage returns what has yet to be mended. An outside bus relies on its replicas, and has none.
func (b *Bus) Damage() Damage {
	if !b.IsEmbedded() {
		return nil
	}
	return b.embedded.folder.read().Damage
}

// Suspect notes that a bucket lacks a record which it should have, although its files look sound.
func (b *Bus) Suspect(bucket Bucket, what string) error {
	return b.embedded.folder.note(Damage{bucket.stream(): {What: what, Doubtful: true}})
}

// LoseProof notes that tasks may be lost of which nothing is left at all.
func (b *Bus) LoseProof() error {
	return b.embedded.folder.change(func(l *ledger) { l.UnprovenAt = time.Now().UTC() })
}

// UnprovenAt returns when LoseProof was last called, or the zero time.
func (b *Bus) UnprovenAt() time.Time {
	if !b.IsEmbedded() {
		return time.Time{}
	}
	return b.embedded.folder.read().UnprovenAt
}

// reportedFor outlasts a weekend.
const reportedFor = 3 * 24 * time.Hour

// Mended forgets the damage. A report of it, if there is one, is kept for a few days.
func (b *Bus) Mended(report string) error {
	return b.embedded.folder.change(func(l *ledger) {
		l.Damage = nil
		if report != "" {
			l.Report, l.ReportedAt = report, time.Now().UTC()
		}
	})
}

// DamageReport returns the report of recent damage, or "".
func (b *Bus) DamageReport() string {
	if !b.IsEmbedded() {
		return ""
	}
	if l := b.embedded.folder.read(); time.Since(l.ReportedAt) < reportedFor {
		return l.Report
	}
	return ""
}

// LogWholeSince returns the time from which the embedded bus's log lacks no event. It is zero if
// the log has all that there ever were.
func (b *Bus) LogWholeSince(ctx context.Context) (time.Time, error) {
	log, err := b.openStream(ctx, Log)
	if err != nil {
		return time.Time{}, err
	}
	deferred, err := NewTable[events.Event](b, State).Keys(ctx, allDeferred)
	since, state := b.embedded.folder.read().LogDamagedAt, log.CachedInfo().State
	switch expired := state.FirstSeq > 1; {
	case len(deferred) > 0, !b.usageOf(Log).holds(storedOverhead), expired && state.Msgs == 0:
		return time.Now(), err
	case expired && state.FirstTime.After(since):
		return state.FirstTime, err
	}
	return since, err
}
