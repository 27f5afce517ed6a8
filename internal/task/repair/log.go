package repair

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/task"
)

// reading is what the log says.
type reading struct {
	// wholeSince is the time from which it lacks no event.
	wholeSince time.Time
	// tasks are by their keys in the store.
	tasks map[string]*history
	// owners holds the entries that the log implies, if the inventory needs them.
	owners map[name]*inventory.Entry
}

// name is an entry's hub and key.
type name struct{ hub, key string }

// history is what the log says of one task.
type history struct {
	hub, id string
	owner   events.Ref
	// worker is set if an event about the owner has called for the task.
	worker string
	// calledAt is when the latest such event began new work, and change names the latest about maintenance.
	calledAt time.Time
	change   string
	// firstAt is when the log first heard of it, and pendingAt when it last started afresh.
	firstAt, pendingAt time.Time

	status    *events.Task
	statusAt  time.Time
	stop      *task.Stop
	stopAt    time.Time
	gate      *policy.Gate
	gateAt    time.Time
	changes   int
	otherHubs []string
}

func (r *repair) readLog(ctx context.Context) (err error) {
	r.log = &reading{tasks: map[string]*history{}}
	if r.damage.HitBucket(bus.Inventory) {
		r.log.owners = map[name]*inventory.Entry{}
	}
	if r.log.wholeSince, err = r.bus.LogWholeSince(ctx); err != nil {
		return err
	}
	return r.bus.Read(ctx, bus.Reading{}, func(event events.Event) error {
		r.log.take(event)
		return nil
	})
}

func (l *reading) take(event events.Event) {
	data := event.Data
	switch {
	case event.Type == events.OperatorRebind:
		maps.DeleteFunc(l.tasks, func(_ string, h *history) bool { return h.hub == data.Hub })
		maps.DeleteFunc(l.owners, func(n name, _ *inventory.Entry) bool { return n.hub == data.Hub })
	case data.Object == nil:
	case data.Task != nil && data.Task.ID != "":
		l.historyOf(event, data.Task.ID).take(event)
	case slices.Contains([]events.Type{events.ObjectDeleting, events.ObjectDeleted, events.MaintenanceChanged}, event.Type):
		l.takeCauses(event)
		l.takeOwner(event)
	}
}

func (l *reading) historyOf(event events.Event, id string) *history {
	key := task.Key(event.Data.Hub, id)
	if l.tasks[key] == nil {
		l.tasks[key] = &history{hub: event.Data.Hub, id: id, owner: event.Data.Object.Ref, firstAt: event.Time}
	}
	return l.tasks[key]
}

func (l *reading) takeCauses(event events.Event) {
	for _, named := range event.Data.Rules {
		h := l.historyOf(event, task.ID(event.Data.Hub, named, event.Data.Object.UID))
		h.worker = named.Worker
		if event.Type == events.MaintenanceChanged {
			h.change = event.ID
		}
		// The end of a deletion is no new work. Where it is also the beginning, the entry has its time.
		if event.Type != events.ObjectDeleted {
			h.calledAt = event.Time
		}
	}
}

func (h *history) take(event events.Event) {
	about, actor := event.Data.Task, event.Data.Actor
	h.otherHubs = about.OtherHubs
	switch event.Type {
	case events.TaskReceipts:
		h.changes += len(event.Data.Receipts)
	case events.OperatorSkip:
		h.stop, h.stopAt = &task.Stop{SkippedBy: actor, UndoneBy: h.stopped().UndoneBy}, event.Time
	case events.OperatorUndo:
		stop := h.stopped()
		if stop.SkippedBy == "" {
			stop = task.Stop{SkippedBy: actor, KeepsOwner: true}
		}
		stop.UndoneBy = actor
		h.stop, h.stopAt = &stop, event.Time
	case events.OperatorRetry:
		h.stop, h.stopAt, h.status = &task.Stop{}, event.Time, nil
	case events.OperatorApprove:
		h.gate = nil
	case events.OperatorScan, events.OperatorReplay:
		h.status, h.gate, h.gateAt = nil, policy.RebuiltGate(), event.Time // The event does not say what gate it set.
	case events.TaskPending, events.TaskWaiting, events.TaskRetrying, events.TaskHeld,
		events.TaskDone, events.TaskSkipped, events.TaskDead:
		h.takeStatus(*about, event.Time)
	}
}

func (h *history) takeStatus(status events.Task, at time.Time) {
	status.Blockers = nil
	h.status, h.statusAt = &status, at
	if apiv1.State(status.State) == apiv1.Pending {
		h.pendingAt = at
	}
	if policy.IsGate(status.Reason) {
		h.gate, h.gateAt = &policy.Gate{Reason: status.Reason, Message: status.Message}, at
	}
}

func (h *history) stopped() task.Stop {
	if h.stop == nil {
		return task.Stop{}
	}
	return *h.stop
}

// rests reports whether the task's last known state is one in which it does not run by itself.
func (h *history) rests() bool {
	return h.status != nil && (apiv1.State(h.status.State).Ended() || apiv1.State(h.status.State) == apiv1.Dead)
}
