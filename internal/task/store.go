package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
)

// ErrNotFound says that there is no such task.
var ErrNotFound = errors.New("there is no such task")

// Store holds the task records, and queues the tasks.
type Store struct {
	bus    *bus.Bus
	table  bus.Table[Record]
	newest bus.Table[newestRequest]
}

// NewStore returns the store on a bus.
func NewStore(b *bus.Bus) *Store {
	return &Store{bus: b, table: bus.NewTable[Record](b, bus.Tasks), newest: bus.NewTable[newestRequest](b, bus.State)}
}

// Get reads a task.
func (s *Store) Get(ctx context.Context, hub, id string) (*Record, error) {
	row, err := s.table.Get(ctx, Key(hub, id))
	if err == nil && row.Value == nil {
		err = ErrNotFound
	}
	return row.Value, err
}

// Update changes a task by compare-and-set; see bus.Table.Update.
func (s *Store) Update(ctx context.Context, hub, id string, change func(*Record) (store bool, err error)) (bus.Row[Record], error) {
	return s.table.Update(ctx, Key(hub, id), func(row *bus.Row[Record]) (bool, error) {
		if row.Value == nil {
			return false, ErrNotFound
		}
		store, err := change(row.Value)
		row.TTL = s.lifetime(row.Value)
		return store, err
	})
}

// Put stores a row that was read before, or returns bus.ErrConflict.
func (s *Store) Put(ctx context.Context, row *bus.Row[Record]) error {
	row.TTL = s.lifetime(row.Value)
	return s.table.Put(ctx, row)
}

// lifetime keeps an ended task as long as the log. A person's skip also lasts as
// long as the owner, or the next complete list would start the work after all.
func (s *Store) lifetime(r *Record) time.Duration {
	if !r.State.Ended() || r.Due() || r.SkippedBy != "" && r.Gone == nil {
		return 0
	}
	return s.bus.Retention
}

// Wake queues the task, replacing any delay.
func (s *Store) Wake(ctx context.Context, t *Task) error {
	return s.bus.Enqueue(ctx, t.Hub, t.Worker, t.ID)
}

// Cause is a reason to look at an owner.
type Cause struct {
	Hub   string
	Rule  events.Rule
	Owner events.Object
	// Starts is false for a cause that only concerns a task which exists already.
	Starts bool
	// Standing says that the owner matches the rule and calls for its work right now.
	// That is no news to a task which is under way, and which the workers wake.
	Standing bool
	// Finalized says that the owner is terminating and carries the rule's finalizer.
	Finalized bool
	// Change identifies a change of the maintenance state.
	Change string
	// Request is the maintenance request that set the state, if one did.
	Request *Task
	Gone    *inventory.Gone
	// LateArrivals has Gone reopen a task that is done.
	LateArrivals bool
	// Gate has a task that this cause creates wait for approval.
	Gate *Gate
}

// Open creates or reopens the task for a cause, and queues it. Causes may come
// twice and in any order.
func (s *Store) Open(ctx context.Context, cause Cause) error {
	id, news := ID(cause.Hub, cause.Rule, cause.Owner.UID), false
	change := func(row *bus.Row[Record]) (bool, error) {
		if row.Value == nil && !cause.Starts {
			return false, nil
		}
		created := row.Value == nil
		if created {
			row.Value = newRecord(id, cause)
		}
		news = row.Value.note(cause) || created
		row.TTL = s.lifetime(row.Value)
		return news, nil
	}
	row, err := s.table.Update(ctx, Key(cause.Hub, id), change)
	if errors.Is(err, bus.ErrCorrupt) {
		// The cause holds all that is needed to start afresh.
		if _, err = change(&row); err == nil {
			err = s.table.Put(ctx, &row)
		}
	}
	if err != nil {
		return fmt.Errorf("opening the %s task for %s: %w", cause.Rule.Name, cause.Owner.Ref, err)
	}
	if row.Value == nil || !row.Value.Due() || cause.Standing && !news && row.Value.State != Pending && row.Value.Reopened == row.Value.Handled {
		return nil
	}
	return s.Wake(ctx, &row.Value.Task)
}

func newRecord(id string, cause Cause) *Record {
	now := time.Now().UTC()
	return &Record{Gate: cause.Gate, Task: Task{
		ID: id, Hub: cause.Hub, Rule: cause.Rule.Name, Worker: cause.Rule.Worker, DryRun: cause.Rule.DryRun,
		Owner: cause.Owner, CreatedAt: now, Status: Status{State: Pending, Blockers: []events.Blocker{}, UpdatedAt: now},
	}}
}

// ConfirmMissing returns nil only if the task certainly does not exist.
func (s *Store) ConfirmMissing(ctx context.Context, hub, id string) error {
	_, err := s.table.Update(ctx, Key(hub, id), func(row *bus.Row[Record]) (bool, error) {
		if row.Value != nil {
			return false, bus.ErrConflict
		}
		return true, nil
	})
	return err
}

// DropAll deletes every task of a hub, and counts them. Their queued messages go
// when a worker finds no record behind them.
func (s *Store) DropAll(ctx context.Context, hub string) (int, error) {
	return s.table.DeleteAll(ctx, events.EncodeToken(hub)+".>")
}
