package task

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
)

// Row is a record with its revision in the store.
type Row = bus.Row[Record]

// Store holds the task records, and queues the tasks. It writes only what Apply returns.
type Store struct {
	bus   *bus.Bus
	table bus.Table[Record]
}

// NewStore returns the store on a bus.
func NewStore(b *bus.Bus) *Store { return &Store{bus: b, table: bus.NewTable[Record](b, bus.Tasks)} }

// Read reads a task. The row's value is nil if there is none.
func (s *Store) Read(ctx context.Context, hub, id string) (Row, error) {
	return s.table.Get(ctx, Key(hub, id))
}

// Get is Read for a task that should exist.
func (s *Store) Get(ctx context.Context, hub, id string) (*Record, error) {
	row, err := s.Read(ctx, hub, id)
	if err == nil && row.Value == nil {
		err = ErrNotFound
	}
	return row.Value, err
}

// Confirm proves that a row was current when it was read; see bus.Table.Confirm.
func (s *Store) Confirm(ctx context.Context, row Row) error {
	row.TTL = s.lifetime(row.Value)
	return s.table.Confirm(ctx, &row)
}

// Put applies an input to a row that was read before, and stores the result. It
// returns bus.ErrConflict if the task has changed since.
func (s *Store) Put(ctx context.Context, row Row, input Input, now time.Time) (Row, error) {
	changed, err := s.apply(&row, input, now)
	if changed {
		err = s.table.Put(ctx, &row)
	}
	return row, err
}

// Update applies an input to a task as it is stored now.
func (s *Store) Update(ctx context.Context, hub, id string, input Input, now time.Time) (Row, error) {
	return s.table.Update(ctx, Key(hub, id), func(row *Row) (bool, error) { return s.apply(row, input, now) })
}

func (s *Store) apply(row *Row, input Input, now time.Time) (changed bool, _ error) {
	after, err := Apply(row.Value, input, now)
	changed = after != row.Value
	row.Value, row.TTL = after, s.lifetime(after)
	return changed, err
}

// lifetime keeps an ended task as long as the log. Work that was done, or that a person
// skipped, is also remembered for as long as the owner lives, or the next complete list
// would start it afresh.
func (s *Store) lifetime(r *Record) time.Duration {
	if r == nil || r.Unfinished() {
		return 0
	}
	worked := r.State == apiv1.Done && r.Request == nil && !r.DryRun
	if r.Gone == nil && (worked || r.SkippedBy != "") {
		return 0
	}
	return s.bus.Retention
}

// Retain returns a task, and starts its time in the store afresh if it has ended.
func (s *Store) Retain(ctx context.Context, hub, id string) (*Record, error) {
	row, err := s.table.Update(ctx, Key(hub, id), func(row *Row) (bool, error) {
		row.TTL = s.lifetime(row.Value)
		return row.TTL > 0, nil
	})
	return row.Value, err
}

// Wake queues the task, replacing any delay.
func (s *Store) Wake(ctx context.Context, r *Record) error {
	return s.bus.Enqueue(ctx, r.Hub, r.Worker, r.ID)
}

// Open creates or reopens the task for a cause, and queues it.
func (s *Store) Open(ctx context.Context, cause Cause) error {
	var news bool
	cause.LostAt = s.bus.UnprovenAt()
	row, err := s.table.Update(ctx, Key(cause.Hub, cause.TaskID()), func(row *Row) (_ bool, err error) {
		news, err = s.apply(row, cause, time.Now())
		return news, err
	})
	if errors.Is(err, bus.ErrCorrupt) {
		row, err = s.Put(ctx, row, cause, time.Now()) // The cause holds all that is needed to start afresh.
	}
	if err != nil {
		return fmt.Errorf("opening the %s task for %s: %w", cause.Rule.Name, cause.Owner.Ref, err)
	}
	r := row.Value
	if r == nil || !r.Due() {
		return nil
	}
	if underWay := r.State != apiv1.Pending && r.Reopened == r.Handled; underWay && cause.Listed && !news {
		return nil
	}
	return s.Wake(ctx, r)
}

// Steer logs a person's command, applies it and queues the task. The log hears first,
// so that nothing is done in anyone's name without a record.
func (s *Store) Steer(ctx context.Context, hub, id string, command Command) (*apiv1.Task, error) {
	row, err := s.table.Update(ctx, Key(hub, id), func(row *Row) (bool, error) {
		before := row.Value
		if _, err := s.apply(row, command, time.Now()); err != nil {
			return false, err
		}
		return true, s.bus.Publish(ctx, command.event(before, row.Value))
	})
	if err != nil {
		return nil, err
	}
	return row.Value.View(), s.Wake(ctx, row.Value)
}

// DropAll deletes every task of a hub, and counts them. Their queued messages go
// when a worker finds no record behind them.
func (s *Store) DropAll(ctx context.Context, hub string) (int, error) {
	return s.table.DeleteAll(ctx, events.EncodeToken(hub)+".>")
}

// Keys returns the keys of all tasks.
func (s *Store) Keys(ctx context.Context) ([]string, error) { return s.table.Keys(ctx, ">") }

// ScanAll visits the tasks of every hub.
func (s *Store) ScanAll(ctx context.Context, visit func(Row)) error {
	return s.table.Scan(ctx, ">", visit)
}

// Scan visits every task of a hub.
func (s *Store) Scan(ctx context.Context, hub string, visit func(*Record)) error {
	return s.table.Scan(ctx, events.EncodeToken(hub)+".>", func(row Row) { visit(row.Value) })
}

// Follower is told of a hub's records, and then of every change. A row without a value
// is a removal. CaughtUp, if set, is called once all that was stored has been read.
type Follower struct {
	Read     func(id string, row Row)
	CaughtUp func()
}

// Follow passes tasks to a follower until ctx ends. After a gap it starts over with a new one.
// report is given nil once the follower has caught up.
func (s *Store) Follow(ctx context.Context, hub string, report func(error), newFollower func() Follower) {
	prefix := events.EncodeToken(hub) + "."
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		follower := newFollower()
		read := func(row Row) { follower.Read(strings.TrimPrefix(row.Key, prefix), row) }
		err := s.table.Follow(ctx, prefix+">", read, func() {
			if follower.CaughtUp != nil {
				follower.CaughtUp()
			}
			report(nil)
		})
		if ctx.Err() == nil {
			report(err)
		}
	}, 500*time.Millisecond)
}
