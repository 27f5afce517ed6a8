// Package repair makes the tasks and the inventory whole again after the embedded bus has lost
// some of its files. It runs before any part starts, since a watcher would take a lost skip for new work.
package repair

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/bus"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

type repair struct {
	bus       *bus.Bus
	damage    bus.Damage
	rules     rule.Set
	tasks     *task.Store
	inventory *inventory.Inventory
	snapshots *bus.Snapshots
	log       *reading
	// mended holds the keys of the tasks that an owner has called for.
	mended sets.Set[string]

	// What was put right: owners and tasks that came back from the log, tasks that are
	// held for want of proof, and unfinished ones that nothing is left to rebuild from.
	owners, restored, held, lost int
	unproven                     bool
}

// Run mends what the bus has found damaged, if anything. It can be repeated after an interruption.
func Run(ctx context.Context, b *bus.Bus, rules rule.Set) error {
	r := &repair{bus: b, rules: rules, tasks: task.NewStore(b), inventory: inventory.New(b), mended: sets.New[string]()}
	if !b.IsEmbedded() {
		return nil
	}
	if err := r.crossCheck(ctx); err != nil {
		return fmt.Errorf("comparing the inventory with the tasks: %w", err)
	}
	if r.damage = b.Damage(); len(r.damage) == 0 {
		return nil
	}
	for _, step := range []func(context.Context) error{r.readLog, r.mendInventory, r.mendTasks, r.mendOthers, r.countLost} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("rebuilding what the data folder has lost: %w", err)
		}
	}
	if r.damage.Doubtful() && r.owners+r.restored+r.held+r.lost == 0 {
		return b.Mended("")
	}
	// An owner that is in neither the inventory nor the log is found again on its hub, as if it were new.
	if r.damage.HitBucket(bus.Tasks) && r.damage.HitBucket(bus.Inventory) && !r.log.wholeSince.IsZero() {
		if err := b.LoseProof(); err != nil {
			return err
		}
		r.unproven = true
	}
	report := r.report()
	slog.Error("rebuilt what could be", "report", report)
	return b.Mended(report)
}

// report names no owner, as a token for any hub is shown it. The process's log has them.
func (r *repair) report() string {
	said := []string{fmt.Sprintf("the data folder was found damaged at %s, in %s",
		time.Now().UTC().Format(time.RFC3339), strings.Join(slices.Sorted(maps.Keys(r.damage)), ", "))}
	say := func(applies bool, what string) {
		if applies {
			said = append(said, what)
		}
	}
	say(r.restored > 0, text.Count(r.restored, "task")+" restored from the log")
	say(r.held > 0, text.Count(r.held, "task")+" rebuilt, to be approved or skipped")
	say(r.lost > 0, text.Count(r.lost, "task")+" lost, from requests, scans or replays, which must be made again")
	say(r.unproven, "tasks for deletions and maintenance from before this are held as they are found")
	say(r.owners > 0, text.Count(r.owners, "owner")+" restored from the log")
	say(r.damage.HitBucket(bus.Tasks), "approvals and what tasks had saved may be lost")
	say(r.damage.HitBucket(bus.Inventory), `deletions may have been missed, which "sexton scan" finds`)
	say(r.damage.Hit(bus.Log), "events and receipts may be lost")
	say(r.damage.Hit(bus.Copies), "copies for undo may be lost")
	say(r.damage.HitBucket(bus.State), "budgets, and which cluster each hub was, may be lost")
	say(len(said) == 1, "no cleanup is lost")
	return strings.Join(said, "; ")
}
