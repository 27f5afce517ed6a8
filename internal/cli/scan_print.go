package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/inspect"
	"github.com/sexton-hq/sexton/internal/inspect/explain"
	"github.com/sexton-hq/sexton/internal/inspect/scan"
	"github.com/sexton-hq/sexton/internal/text"
)

// maxGroupsShown bounds the causes, the obstacles and the strays that people are shown. -o json has all.
const maxGroupsShown = 30

// showProgress returns a function that keeps one line up to date, and one that wipes it.
// They print only to a terminal.
func showProgress(out io.Writer, hubName string) (update func(listed, types, objects int), wipe func()) {
	if !isTerminal(out) {
		return nil, func() {}
	}
	update = func(listed, types, objects int) {
		fmt.Fprintf(out, "%sScanning hub %s: %d of %d types, %s", freshLine, text.Printable(hubName), listed, types,
			text.Count(objects, "object"))
	}
	return update, func() { fmt.Fprint(out, freshLine) }
}

func printReport(out io.Writer, report scan.Report, to addressing, applying bool) {
	if report.Time.IsZero() {
		return // It could not be reached, which the error says.
	}
	say(out, "Hub %s%s: %s of %s", report.Hub, mark(report.Namespace != "", "namespace "+report.Namespace),
		text.Count(report.Objects, "object"), text.Count(report.Types, "type"))
	printFits(out, report.Presets)
	heading := func(needed bool, title string) {
		if needed {
			fmt.Fprintln(out)
			say(out, "%s", title)
		}
	}
	heading(true, "Stuck terminating: "+text.Count(report.StuckCount, "object"))
	printFirst(out, report.Causes, func(cause scan.Cause) { printCause(out, cause, to) })

	heading(len(report.Obstacles) > 0, "In the way of the next deletion:")
	printFirst(out, report.Obstacles, func(obstacle explain.Obstacle) {
		say(out, "  %s", obstacle.Text)
		say(out, "    It blocks %s.", obstacle.Blocks)
	})
	heading(len(report.WithoutNamespace) > 0,
		"In a Namespace that is gone; creating and deleting it again removes them:")
	printFirst(out, report.WithoutNamespace, func(stray scan.Stray) { printStray(out, stray) })
	heading(len(report.WithoutOwner) > 0, "With an owner that is gone, and not collected by Kubernetes:")
	printFirst(out, report.WithoutOwner, func(stray scan.Stray) { printStray(out, stray) })

	heading(len(report.Orphans) > 0, "Orphans: the dependents of "+text.Count(len(report.Orphans), "missing owner"))
	for _, orphan := range report.Orphans {
		printOrphan(out, orphan)
	}
	if len(report.Orphans) > 0 && !applying {
		say(out, "  With a server running, add --apply to this command to open held tasks for them.")
	}
	heading(len(report.Unread) > 0, "Not read:")
	for _, line := range report.Unread {
		say(out, "  %s", line)
	}
	if len(report.Notes) > 0 {
		fmt.Fprintln(out)
	}
	for _, note := range report.Notes {
		say(out, "Note: %s.", note)
	}
}

func printFirst[T any](out io.Writer, items []T, printOne func(T)) {
	for _, item := range items[:min(len(items), maxGroupsShown)] {
		printOne(item)
	}
	if len(items) > maxGroupsShown {
		say(out, "  and %d more; -o json lists all", len(items)-maxGroupsShown)
	}
}

func printCause(out io.Writer, cause scan.Cause, to addressing) {
	subject, verb := text.Count(cause.Count, "object"), "wait"
	if cause.Count == 1 {
		verb = "waits"
	}
	if cause.Namespaces > 1 {
		subject += " in " + text.Count(cause.Namespaces, "namespace")
	}
	say(out, "  %s %s for %s", subject, verb, cause.WaitsFor)
	table := newTable(out)
	for _, object := range cause.Objects {
		table.row("    "+text.Age(object.Since), object.String(), strings.Join(object.Finalizers, ", "))
	}
	table.end()
	if more := cause.Count - len(cause.Objects); more > 0 {
		say(out, "    and %d more", more)
	}
	if cause.HeldUpCount > 0 {
		say(out, "    That holds up %s.", listRefs(cause.HeldUp, cause.HeldUpCount))
	}
	why := append([]string{"sexton", "why"}, explain.Naming(cause.Objects[0].Ref)...)
	say(out, "    $ %s", to.command(explain.Command(why...)))
}

// listRefs names the first few of total objects.
func listRefs(refs []events.Ref, total int) string {
	const shown = 3
	names := make([]string, total)
	for i, ref := range refs[:min(len(refs), shown)] {
		names[i] = ref.String()
	}
	return text.List(names, shown)
}

func printStray(out io.Writer, stray scan.Stray) {
	say(out, "  %s%s: %s", stray.Missing, mark(stray.Missing.Resource == "", "its type is not served any more"),
		listRefs(stray.Objects, stray.Count))
}

func printOrphan(out io.Writer, orphan scan.Orphan) {
	const shown = 10
	say(out, "  %s [%s]: %s, the oldest %s old, the newest %s%s",
		orphan, orphan.Rule, text.Count(len(orphan.Dependents), "object"),
		text.Age(orphan.Oldest), text.Age(orphan.Newest), mark(orphan.Doubt != "", "in doubt: "+orphan.Doubt))
	for _, dependent := range orphan.Dependents[:min(len(orphan.Dependents), shown)] {
		say(out, "    %s", inspect.Blocker(dependent))
	}
	if more := len(orphan.Dependents) - shown; more > 0 {
		say(out, "    and %d more", more)
	}
}

func printFits(out io.Writer, fits []scan.Fit) {
	var fitting []string
	for _, fit := range fits {
		if fit.Fits {
			fitting = append(fitting, fit.Preset+mark(fit.Needs != "", "needs settings"))
		}
	}
	if len(fits) > 0 {
		list := cmp.Or(strings.Join(fitting, ", "), "none; a rule of your own can watch any type")
		say(out, "Presets that fit: %s", list)
	}
}
