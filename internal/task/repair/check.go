package repair

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/task"
)

type owner struct {
	hub string
	*inventory.Entry
}

// eachCalling visits the owners that are gone, terminating or in maintenance.
func (r *repair) eachCalling(ctx context.Context, visit func(owner)) error {
	return r.inventory.Entries.Scan(ctx, ">", func(row bus.Row[inventory.Entry]) {
		token, _, _ := strings.Cut(row.Key, ".")
		hubName, err := events.DecodeToken(token)
		if entry := row.Value; err == nil && (len(entry.States) > 0 || entry.Gone != nil || !entry.Object.DeletingAt.IsZero()) {
			visit(owner{hubName, entry})
		}
	})
}

// crossCheck looks for an owner without its task, which shows a loss that the files do not.
func (r *repair) crossCheck(ctx context.Context) error {
	stored, err := r.tasks.Keys(ctx)
	if err != nil {
		return err
	}
	keys, lacking := sets.New(stored...), ""
	err = r.eachCalling(ctx, func(o owner) {
		has := func(named events.Rule) bool { return keys.Has(task.Key(o.hub, task.ID(o.hub, named, o.Object.UID))) }
		for _, name := range o.Rules {
			inForce := r.rules.Get(name)
			called := inForce != nil && inForce.TriggeredBy(o.Gone != nil || !o.Object.DeletingAt.IsZero(), o.States)
			if called && len(o.Unpublished) == 0 && !has(events.Rule{Name: name}) && !has(events.Rule{Name: name, DryRun: true}) {
				lacking = o.Object.String()
			}
		}
	})
	if err != nil || lacking == "" {
		return err
	}
	return r.bus.Suspect(bus.Tasks, "there is no task for "+lacking)
}
