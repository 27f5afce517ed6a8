package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
	"github.com/sexton-hq/sexton/internal/undo"
)

// maxNamed is how many objects an undo names in one list.
const maxNamed = 100

const undoLimits = "An undo does not bring back data on disks, what Kubernetes deleted along with a Namespace " +
	"or another object, or anything outside Kubernetes."

// itemName names an object, and its hub if that is not its task's.
func itemName(item *undo.Item) string {
	return item.Ref.String() + mark(item.Hub != item.Task.Hub, "on hub "+item.Hub)
}

func printItems(out io.Writer, title string, items []*undo.Item, describe func(*undo.Item) string) {
	printList(out, title, items[:min(len(items), maxNamed)], len(items), describe)
}

func printUndoPlan(out io.Writer, plan *undo.Plan) {
	for _, t := range plan.Tasks {
		printTaskLine(out, &t.Task, undoMessage(&t.Task))
		if t.Cause != nil {
			say(out, "  It is undone too, as task %s deleted its owner.", t.Cause.ID)
		}
		if len(t.Unfinished) > 0 {
			say(out, "  Its owner's other tasks go on: %s. Name the owner to stop them too.",
				text.List(t.Unfinished, 5))
		}
	}
	missing := plan.With(undo.Missing)
	printItems(out, "To create, in this order", missing, itemName)
	if len(missing) > maxNamed {
		say(out, "  In all: %s. -o yaml prints each.", countKinds(missing))
	}
	printItems(out, "Present, and left as they are", plan.With(undo.Present), itemName)
	printNotes(out, "Not as it was", slices.Concat(missing, plan.With(undo.LeftOut)))
	for _, t := range plan.Tasks {
		for _, err := range t.Unopened {
			say(out, "Not restored: %v.", err)
		}
	}
	if terminating := terminatingOwners(plan); len(terminating) > 0 {
		say(out, "Still terminating, so not restored yet: %s.", text.List(terminating, 10))
	}
	say(out, "%s", undoLimits)
}

func undoMessage(t *apiv1.Task) string {
	if t.Undo == nil {
		return "has deleted nothing"
	}
	return t.Undo.Message
}

func countKinds(items []*undo.Item) string {
	counts := map[string]int{}
	for _, item := range items {
		counts[item.Resource]++
	}
	var parts []string
	for _, resource := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[resource], " ", resource))
	}
	return strings.Join(parts, ", ")
}

// printNotes prints each note only once, however often it is called.
func printNotes(out io.Writer, title string, items []*undo.Item) {
	noted := slices.DeleteFunc(slices.Clone(items), func(item *undo.Item) bool { return len(item.Notes) == 0 })
	printItems(out, title, noted, func(item *undo.Item) string {
		return itemName(item) + " " + strings.Join(item.Notes, "; ")
	})
	for _, item := range noted {
		item.Notes = nil
	}
}

func terminatingOwners(plan *undo.Plan) (names []string) {
	for _, t := range plan.Tasks {
		if t.Terminating && !slices.Contains(names, t.Owner.String()) {
			names = append(names, t.Owner.String())
		}
	}
	return names
}

// reportUndo ends an undo with its counts, and returns an error unless it is complete.
func reportUndo(out io.Writer, plan *undo.Plan, dryRun bool) error {
	restored, failed := plan.With(undo.Restored), plan.With(undo.Failed)
	printNotes(out, "Also not as it was", restored)
	unexplained := slices.DeleteFunc(slices.Clone(failed), func(item *undo.Item) bool {
		return errors.Is(item.Err, undo.ErrOwnerTerminating)
	})
	printItems(out, "Failed", unexplained, func(item *undo.Item) string {
		return itemName(item) + ": " + item.Err.Error()
	})
	printWayForward(out, plan, dryRun)
	printKept(out, plan)
	printSteps(out, plan)
	verb := "Restored"
	if dryRun {
		verb = "Dry run: would restore"
	}
	counts := fmt.Sprintf("%d, present %d, failed %d", len(restored), len(plan.With(undo.Present)), len(unexplained))
	if untried := len(failed) - len(unexplained); untried > 0 {
		counts += fmt.Sprintf(", not tried yet %d", untried)
	}
	say(out, "%s %s.", verb, counts)
	problems := unrestorable(plan)
	if terminating := terminatingOwners(plan); len(terminating) > 0 {
		problems = append(problems, fmt.Errorf("still terminating: %s", text.List(terminating, 3)))
	}
	if len(unexplained) > 0 {
		problems = append(problems, fmt.Errorf("%s could not be restored; running this again finishes the rest",
			text.Count(len(unexplained), "object")))
	}
	return errors.Join(problems...)
}

// unrestorable returns what has kept copies from being read.
func unrestorable(plan *undo.Plan) (problems []error) {
	for _, t := range plan.Tasks {
		problems = append(problems, t.Unopened...)
		if len(t.Unfollowed) > 0 {
			problems = append(problems, fmt.Errorf("the chain of cleanups goes on after task %s; undo these next: %s",
				t.ID, text.List(t.Unfollowed, 10)))
		}
		switch {
		case t.Undo == nil:
		case t.Undo.Extent == apiv1.UndoNone && t.Changes > 0:
			problems = append(problems, fmt.Errorf("task %s %s", t.ID, t.Undo.Message))
		case t.Undo.Expired:
			problems = append(problems, fmt.Errorf("the oldest copies of task %s have expired", t.ID))
		}
	}
	return problems
}

func printWayForward(out io.Writer, plan *undo.Plan, dryRun bool) {
	var unfinished []string
	for _, t := range plan.Tasks {
		if t.Terminating && !t.State.Ended() {
			unfinished = append(unfinished, t.ID)
		}
	}
	terminating := terminatingOwners(plan)
	if len(terminating) == 0 {
		return
	}
	say(out, "Kubernetes cannot take a deletion back, so %s must go before it can be created again.",
		text.List(terminating, 3))
	if !dryRun {
		say(out, "Until then, these tasks delete nothing more for it.")
	}
	say(out, "  1. Take its ownerReference off whatever should stay. Kubernetes deletes those objects with it, "+
		"and they have no copy.")
	if len(unfinished) > 0 {
		say(out, `  2. Let it go with "sexton skip %s".`, strings.Join(unfinished, " "))
	} else {
		say(out, `  2. Let it go. "sexton why" says what holds it.`)
	}
	say(out, "  3. Run this command again.")
}

// printKept names what the tasks left alone, and so have no copy of. Another owner's cleanup may have taken it since.
func printKept(out io.Writer, plan *undo.Plan) {
	for _, t := range plan.Tasks {
		kept := slices.DeleteFunc(slices.Clone(t.Kept), func(b events.Blocker) bool { return plan.Has(b.UID) })
		title := "Task " + t.ID + " kept these, and has no copy. If one has gone since, undo the task that deleted it"
		printList(out, title, kept, len(kept)+t.KeptCount-len(t.Kept), func(b events.Blocker) string {
			return b.Ref.String() + ": " + b.Detail
		})
	}
}

func printSteps(out io.Writer, plan *undo.Plan) {
	for _, t := range plan.Tasks {
		if t.Undo != nil {
			title := "To take back what was done for " + t.Owner.String() + " outside Kubernetes"
			printList(out, title, t.Undo.Steps, len(t.Undo.Steps), func(step string) string { return "- " + step })
		}
	}
}

// printManifests contacts no hub and stops no task.
func printManifests(cmd *cobra.Command, plan *undo.Plan) error {
	aside, items := cmd.ErrOrStderr(), plan.Copied()
	severalHubs := len(plan.Clusters()) > 1
	for _, item := range items {
		encoded, err := text.YAML(item.Manifest.Object)
		if err != nil {
			return fmt.Errorf("printing %s: %w", item.Ref, err)
		}
		heading := "---\n"
		if severalHubs {
			heading += "# hub " + text.Printable(item.Hub) + "\n"
		}
		if _, err := cmd.OutOrStdout().Write(append([]byte(heading), encoded...)); err != nil {
			return err
		}
	}
	printNotes(aside, "Not as it was", slices.Concat(items, plan.With(undo.LeftOut)))
	for _, t := range plan.Tasks {
		if t.UndoneBy == "" && (!t.State.Ended() || t.Gone == nil) {
			say(aside, `Task %s may delete these again. "sexton undo %[1]s" stops it first.`, t.ID)
		}
	}
	printKept(aside, plan)
	printSteps(aside, plan)
	say(aside, `Create these with "kubectl create -f -". "kubectl apply" would overwrite an object `+
		"that has been created again since.")
	say(aside, "The manifests have no ownerReferences, and Secrets in them are not encrypted. %s", undoLimits)
	return errors.Join(unrestorable(plan)...)
}
