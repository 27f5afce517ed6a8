package cleanuprules

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/guard"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

// grace is how long nothing must depend on a deleted object, so that the last events have become tasks.
const grace = 2 * time.Second

// dependents says what keeps a deleted object. A hub that has been removed keeps none.
func (k *Keeper) dependents(ctx context.Context, known *facts, verdict manager.RuleObject) (waitsFor []string) {
	rules := known.state.Rules
	r := rules.Objects().Get(verdict.Name)
	// The tasks under its name may be those of a rule in the file.
	ownsName := r != nil || rules.Get(verdict.Name) == nil
	if ownsName {
		waitsFor = appendTasks(waitsFor, k.counts.unfinished(verdict.Name, everyHub), verdict.Name)
	}
	if r != nil {
		for _, follower := range rules.Following(r.Name) {
			waitsFor = append(waitsFor, "the rule "+follower.Name+", which has it in after")
		}
	}
	for _, name := range known.state.HubNames() {
		here := r
		if r != nil && !r.AppliesTo(name) {
			here = nil
		}
		if here != nil {
			waitsFor = append(waitsFor, known.behind(known.hub(ctx, name), r, name)...)
		}
		waitsFor = append(waitsFor, k.finalizersOn(ctx, known, name, verdict.UID, here)...)
	}
	if len(waitsFor) > 0 || !ownsName {
		return slices.Compact(waitsFor)
	}
	names := []string{verdict.Name}
	if r != nil {
		names = rules.WithImplied(r).Names()
	}
	// The counts may trail, and leave out the hubs that this process does not serve.
	for _, name := range known.state.HubNames() {
		unfinished := 0
		err := k.tasks.Scan(ctx, name, func(t *task.Record) {
			if slices.Contains(names, t.Rule) && !t.DryRun && !t.State.Ended() {
				unfinished++
			}
		})
		waitsFor = appendTasks(waitsFor, unfinished, verdict.Name)
		if err != nil {
			waitsFor = append(waitsFor, "the tasks of hub "+name+" to be read: "+err.Error())
		}
	}
	return waitsFor
}

func appendTasks(waitsFor []string, unfinished int, ruleName string) []string {
	if unfinished == 0 {
		return waitsFor
	}
	return append(waitsFor, fmt.Sprintf("%s to be approved or skipped, which \"sexton tasks --rule %s\" lists",
		text.Count(unfinished, "task"), ruleName))
}

// finalizersOn says which of an object's finalizers have yet to come off a hub. r is nil unless it is in force there.
func (k *Keeper) finalizersOn(ctx context.Context, known *facts, hubName, uid string, r *rule.Rule) (waitsFor []string) {
	holds, err := known.holds(ctx, hubName)
	if err != nil {
		return []string{"the finalizers of hub " + hubName + " to be read: " + err.Error()}
	}
	if r != nil && r.Object.Holds != "" && r.Action.Run != nil {
		for _, resource := range r.Watch.Resources {
			hold := inventory.Hold{Hub: hubName, Resource: resource, Finalizer: r.Object.Holds, Object: uid}
			if !slices.ContainsFunc(holds, func(stored inventory.Hold) bool { return stored.Key() == hold.Key() }) {
				holds = append(slices.Clip(holds), hold)
			}
		}
	}
	for _, hold := range holds {
		where := fmt.Sprintf("%s to come off the %s of hub %s", hold.Finalizer, hold.Resource, hubName)
		switch {
		case hold.Object != uid:
		case hold.Problem != "":
			waitsFor = append(waitsFor, where+": "+hold.Problem)
		case hold.Guarding > 0:
			waitsFor = append(waitsFor, fmt.Sprintf("%s, where %d still have it", where, hold.Guarding))
		case !hold.Deleted && hub.Named(known.state.Hubs, hubName).Refused != "":
			waitsFor = append(waitsFor, where+": "+hub.Named(known.state.Hubs, hubName).Refused)
		case !hold.Deleted:
			waitsFor = append(waitsFor, where)
		}
	}
	return waitsFor
}

func (f *facts) holds(ctx context.Context, hubName string) (holds []inventory.Hold, err error) {
	holds, known := f.holdsByHub[hubName]
	if known {
		return holds, nil
	}
	err = f.inventory.Holds.Scan(ctx, inventory.HoldsOf(hubName), func(row bus.Row[inventory.Hold]) {
		holds = append(holds, *row.Value)
	})
	if err == nil {
		slices.SortFunc(holds, func(a, b inventory.Hold) int { return cmp.Compare(a.Key(), b.Key()) })
		f.holdsByHub[hubName] = holds
	}
	return holds, err
}

// letGo takes the finalizer off a deleted object. It first leaves word for the hubs that have been
// removed, so that the rule's finalizer comes off there too if they return.
func (k *Keeper) letGo(ctx context.Context, state *manager.State, object *hub.Object) error {
	var away []bus.Row[inventory.Hold]
	if !k.Manager.Limited() { // Otherwise it may not read those hubs' keys.
		err := k.inventory.Holds.Scan(ctx, inventory.AllHolds, func(row bus.Row[inventory.Hold]) {
			if row.Value.Object == string(object.UID) && hub.Named(state.Hubs, row.Value.Hub) == nil {
				away = append(away, row)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, row := range away {
		row.Value.Deleted = true
		if err := k.inventory.Holds.Put(ctx, &row); err != nil {
			return err
		}
	}
	return new(guard.Guard).Report(ctx, guard.RemoveFinalizer(object, discover.Finalizer).Do)
}
