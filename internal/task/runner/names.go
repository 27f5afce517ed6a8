package runner

import (
	"cmp"
	"context"
	"log/slog"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/task"
)

// earlier is what was said of an owner's deletion under other names of its hub or its rule.
type earlier struct {
	orphaning bool
	// skippedTask is the ID of one that a person skipped.
	skippedTask string
}

// underOtherNames keeps a rename, or a second name for the cluster, from undoing a "keep it".
func (r *run) underOtherNames(ctx context.Context, entry *inventory.Entry) (found earlier, err error) {
	found.skippedTask, err = r.skippedUnder(ctx, r.hub.Name, r.state.Rules.Lacks(entry.Rules))
	if err != nil || !r.seen.Deleting {
		return found, err
	}
	for _, name := range r.otherNames(ctx) {
		row, err := r.inventory.Entries.Get(ctx, inventory.Key(name, entry.Object.Ref))
		if err != nil {
			return found, err
		}
		if row.Value == nil || row.Value.Object.UID != entry.Object.UID {
			continue
		}
		skipped, err := r.skippedUnder(ctx, name, append(r.state.Rules.Lacks(row.Value.Rules), r.rule.Name))
		if err != nil {
			return found, err
		}
		found.orphaning = found.orphaning || row.Value.Object.Orphaning
		found.skippedTask = cmp.Or(found.skippedTask, skipped)
	}
	return found, nil
}

// skippedUnder returns the ID of a task of this worker for the owner that a person skipped. A task
// of another rule counts only if that was before this one began, as it is after a rename.
func (r *run) skippedUnder(ctx context.Context, hubName string, rules []string) (string, error) {
	for _, name := range rules {
		row, err := r.tasks.Read(ctx, hubName, task.ID(hubName, events.Rule{Name: name}, r.seen.Owner.UID))
		if err != nil {
			return "", err
		}
		t := row.Value
		skipped := t != nil && t.SkippedBy != "" && t.Worker == r.worker
		if skipped && (name == r.rule.Name || t.UpdatedAt.Before(r.claimed.CreatedAt)) {
			return t.ID, nil
		}
	}
	return "", nil
}

// otherNames returns the other names that the hub's cluster has, or has had. A process whose
// permissions end at its own hubs knows only of theirs.
func (r *runner) otherNames(ctx context.Context) []string {
	r.readNames.Do(func() {
		if r.Manager.Limited() {
			return
		}
		var err error
		r.formerNames, err = r.inventory.OtherNames(context.WithoutCancel(ctx), r.hub.Name)
		if err != nil {
			slog.Warn("could not look for earlier names of a hub", "hub", r.hub.Name, "error", err)
		}
	})
	return sets.List(sets.New(r.formerNames...).Insert(r.Brakes.KnownTwins(r.hub.Name)...))
}

// remembered returns the latest owner of a name as the watcher last saw it, or nil.
func (r *runner) remembered(ctx context.Context, hubName string, name events.Ref) (*events.Object, error) {
	row, err := r.inventory.Entries.Get(ctx, inventory.Key(hubName, name))
	if row.Value == nil {
		return nil, err
	}
	return &row.Value.Object, nil
}

// goneOwners is the attempt's GoneOwners. What an earlier owner left, this one has taken over.
func (r *run) goneOwners(ctx context.Context, hubName, resource string, visit func(events.Object)) error {
	return r.inventory.Entries.Scan(ctx, inventory.KeysOf(hubName, resource), func(row bus.Row[inventory.Entry]) {
		// The watcher may have yet to record that an owner is gone.
		if gone := row.Value.Gone; gone == nil || !gone.Fence.Before(r.seen.Owner.CreatedAt) {
			visit(row.Value.Object)
		}
	})
}
