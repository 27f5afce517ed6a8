package cli

import (
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/text"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show each hub's health, brakes and task counts", Args: cobra.NoArgs}
	flags, output := addClientFlags(cmd), addFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := flags.connect()
		if err != nil {
			return err
		}
		status, err := apiv1.Get[apiv1.Status](cmd.Context(), client, "/v1/status", flags.query(nil))
		if err != nil {
			return err
		}
		status.Judge() // An older server has not.
		leftovers, err := apiv1.Get[apiv1.LeftoverList](cmd.Context(), client, "/v1/leftovers", nil)
		if err != nil {
			return err
		}
		return show(cmd, output, status, func(out io.Writer, status apiv1.Status) {
			printStatus(out, status)
			for _, left := range leftovers.Items {
				if flags.hub == "" || flags.hub == left.Hub {
					printLeftover(out, left, status)
				}
			}
		})
	}
	return cmd
}

func printLeftover(out io.Writer, left apiv1.Leftover, status apiv1.Status) {
	inForce := func(r apiv1.RuleStatus) bool { return r.Name == left.Rule && !r.Removed }
	what, flags := "the removed rule", "--rule "+left.Rule
	for _, hub := range status.Hubs {
		if hub.Name == left.Hub && slices.ContainsFunc(hub.Rules, inForce) {
			what, flags = "an earlier version of the rule", "--leftovers "+flags
		}
	}
	if len(status.Hubs) > 1 { // On the others, the rule may be in force.
		flags += " --hub " + left.Hub
	}
	say(out, `Hub %s: %s %s has left %s on %d %s%s; see "sexton uninstall %s".`, left.Hub, what, left.Rule,
		left.Finalizer, left.Owners, left.Resource, mark(left.Problem != "", "not counted: "+left.Problem), flags)
}

func printStatus(out io.Writer, status apiv1.Status) {
	table := newTable(out, "HUB", "HEALTH", "RULE",
		"PENDING", "WAITING", "RETRYING", "HELD", "DONE", "SKIPPED", "DEAD", "STUCK")
	for _, hub := range status.Hubs {
		count := strconv.Itoa
		if hub.Loading {
			count = func(int) string { return "?" }
		}
		for _, rule := range hub.Rules {
			name := rule.Name + mark(rule.DryRun, "dry run") + mark(rule.Removed, "removed") +
				mark(rule.Problem != "", "refused")
			cells := []string{hub.Name, hub.Health, name}
			for _, state := range apiv1.States {
				cells = append(cells, count(rule.Tasks[state]))
			}
			table.row(append(cells, count(rule.Stuck))...)
		}
	}
	table.end()
	for _, hub := range status.Hubs {
		if hub.Problem != "" {
			say(out, "Hub %s is away: %s", hub.Name, hub.Problem)
		}
		for _, fault := range hub.Faults {
			say(out, "Hub %s: %s.", hub.Name, fault)
		}
		for _, warning := range hub.Warnings {
			say(out, "Hub %s: warning: %s.", hub.Name, warning)
		}
		for _, watch := range hub.Watches {
			if watch.NotInstalled {
				say(out, "Hub %s: waiting for %s to be installed.", hub.Name, watch.Resource)
			}
		}
		for _, rule := range hub.Rules {
			if rule.Problem != "" {
				say(out, "Hub %s: rule %s is refused, and its tasks wait: %s", hub.Name, rule.Name, rule.Problem)
			}
		}
		if len(hub.Twins) > 0 {
			say(out, "Hub %s is the same cluster as %s, so their rules run twice; a pause of one holds both.",
				hub.Name, strings.Join(hub.Twins, " and "))
		}
		for _, grant := range hub.MissingGrants {
			say(out, "Hub %s: a safety rule is not checked. Sexton lacks the right to %s.", hub.Name, grant)
		}
		printBrakes(out, hub)
		printTroubledTasks(out, hub)
	}
	for _, removed := range status.RemovedHubs {
		say(out, "Hub %s was removed with %s. Put it back in the configuration to finish or skip its work.",
			removed.Name, text.Count(removed.Unfinished, "unfinished task"))
	}
	if status.SnapshotsOff != "" {
		say(out, "Snapshots are off, so no cleanup can be undone: %s.", status.SnapshotsOff)
	}
	for _, problem := range status.Config {
		if problem.Error != "" {
			say(out, `"sexton %s" cannot load its configuration, so the last good one stays in force:`, problem.Process)
		}
		for line := range strings.Lines(problem.Error) {
			say(out, "  %s", strings.TrimSpace(line))
		}
		if len(problem.Restart) > 0 {
			say(out, `"sexton %s" needs a restart to take up %s.`, problem.Process, strings.Join(problem.Restart, ", "))
		}
	}
}

// printTroubledTasks says where to read about the tasks that need a person.
func printTroubledTasks(out io.Writer, hub apiv1.HubStatus) {
	counts := map[string]int{}
	for _, rule := range hub.Rules {
		if !rule.DryRun {
			counts["dead"] += rule.Tasks[apiv1.Dead]
			counts["held"] += rule.Tasks[apiv1.Held]
			counts["stuck"] += rule.Stuck
		}
	}
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		if counts[state] > 0 {
			say(out, `Hub %s has %s; see "sexton tasks --state %s".`,
				hub.Name, text.Count(counts[state], state+" task"), state)
		}
	}
}
